"""Stores a campaign's delivery receipts, one file per destination."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from tillwise.runtime.errors import UserError
from tillwise.schemas.delivery import DeliveryReceipt
from tillwise.storage.atomic import write_atomically
from tillwise.storage.directories import create_private_directory, restrict_new_files

DELIVERIES_DIRECTORY = "deliveries"


def read_receipt(campaign_directory: Path, destination: str) -> DeliveryReceipt | None:
    """Return the receipt, or None if nothing has been sent to `destination`."""
    path = _get_receipt_path(campaign_directory, destination)
    try:
        return DeliveryReceipt.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise UserError(f"{path} is damaged, so what was sent is unknown. Restore it from a backup.") from None


def write_receipt(campaign_directory: Path, receipt: DeliveryReceipt) -> None:
    """Replace a receipt. Call it under `lock_delivery`."""
    with write_atomically(_get_receipt_path(campaign_directory, receipt.destination)) as temporary_path:
        temporary_path.write_text(receipt.model_dump_json(indent=2) + "\n", encoding="utf-8")


@contextmanager
def lock_delivery(campaign_directory: Path, destination: str, group: str | None) -> Iterator[None]:
    """Wait until no other process delivers the campaign to `destination`. `group` is the `share_with` setting."""
    with restrict_new_files(group):
        directory = create_private_directory(campaign_directory / DELIVERIES_DIRECTORY, group)
        with FileLock(directory / f".{destination}.lock"):
            yield


def _get_receipt_path(campaign_directory: Path, destination: str) -> Path:
    return campaign_directory / DELIVERIES_DIRECTORY / f"{destination}.json"
