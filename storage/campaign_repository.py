"""Reads and writes the campaigns directory, which has one subdirectory per campaign.

campaign.json       the dates, counts and terms, the run's settings, and the audit trail
groups.parquet      both groups as assigned, with the run's forecasts
mailing.csv         ids, actions and offers: the only file for the sender
control.csv         the ids to exclude from other mailings
coupons.parquet     each member's coupons
coupon-use.parquet  each coupon's terms
redeemed.json       the discount totals that were passed to `measure`
measurement.json    the latest measurement of the finished campaign
bounces.parquet     the contacts that were not delivered
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError
from pydantic_core import to_json

from tillwise.analysis.campaign.members import (
    build_member_table,
    is_same_assignment,
)
from tillwise.config.settings import Settings
from tillwise.config.version import FORMAT_VERSION
from tillwise.runtime.errors import UserError
from tillwise.schemas.bounces import Bounce
from tillwise.schemas.campaign_records import Campaign, Redeemed
from tillwise.schemas.lifecycle import Transition
from tillwise.storage.atomic import write_atomically
from tillwise.storage.directories import add_directory_atomically, create_private_directory, restrict_new_files
from tillwise.storage.migrations import migrate_campaign_record, migrate_groups, migrate_offers, migrate_text_marks
from tillwise.storage.relocation import relocate_settings, relocate_settings_file
from tillwise.storage.spreadsheet import write_exact_csv

RECORD_FILE = "campaign.json"
GROUPS_FILE = "groups.parquet"
MAILING_FILE = "mailing.csv"
CONTROL_FILE = "control.csv"
REDEEMED_FILE = "redeemed.json"
MEASUREMENT_FILE = "measurement.json"
BOUNCES_FILE = "bounces.parquet"
COUPONS_FILE = "coupons.parquet"
COUPON_USE_FILE = "coupon-use.parquet"
COUPON_FILES = (COUPONS_FILE, COUPON_USE_FILE)

TRAIL_KEY = "trail"  # in campaign.json
ERASED_COUNTS_KEY = b"erased"  # in the metadata of groups.parquet: [erased contacts, erased controls]
REQUIRED_GROUP_COLUMNS = {"customer", "contacted", "expected_spend", "expected_gain"}
CAMPAIGN_NAME = re.compile(r"\w([\w .-]{0,58}\w)?")

type CampaignEntry = tuple[Path, Campaign]
"""A campaign's directory and its record."""


def iterate_campaign_directories(campaigns_directory: Path) -> Iterator[Path]:
    """Yield each campaign's directory, including copies. The user's other files and directories are skipped."""
    if not campaigns_directory.is_dir():
        return
    for path in campaigns_directory.iterdir():
        if not path.name.startswith(".") and _is_campaign_directory(path):
            yield path


def list_campaigns(campaigns_directory: Path, *, include_withdrawn: bool = False) -> list[CampaignEntry]:
    """List the campaigns, oldest first. A campaign whose directory has been copied is listed once.

    Args:
        campaigns_directory: It may be missing.
        include_withdrawn: Also list the campaigns that were never sent, which must not affect a list or a result.

    Raises:
        UserError: A campaign is unreadable. Skipping it could contact its control group.
    """
    entries_by_key: dict[object, list[CampaignEntry]] = defaultdict(list)
    for directory in iterate_campaign_directories(campaigns_directory):
        campaign = read_campaign(directory)
        entries_by_key[_get_origin(campaign)].append((directory, campaign))
    entries = [entry for candidates in entries_by_key.values() for entry in _drop_copies(candidates)]
    if not include_withdrawn:
        entries = [(directory, campaign) for directory, campaign in entries if not campaign.is_withdrawn]
    return sorted(entries, key=lambda entry: (entry[1].start, entry[1].name))


def read_campaign(directory: Path) -> Campaign:
    """Read a campaign's record, of any format. Its counts exclude erased members, and its name is the directory's."""
    if not _is_campaign_directory(directory):
        raise UserError(f"{directory} is not a campaign. Give a directory that `tillwise launch` created.")
    try:
        record = _read_record(directory)
        if record["format_version"] > FORMAT_VERSION:
            raise UserError(f"{directory} was launched by a newer Tillwise. Upgrade this one.")
        record = _subtract_erased_members(record, directory)
        record = migrate_campaign_record(record, lambda: _read_groups_table(directory))
        return Campaign.model_validate(record | {"name": directory.resolve().name})
    except OSError, ValueError, KeyError, TypeError:
        raise _build_damaged_file_error(directory / RECORD_FILE) from None


def read_groups(directory: Path, campaign: Campaign) -> pd.DataFrame:
    """Read a campaign's `Member` table, of any format."""
    groups = _read_groups_table(directory)
    if groups.contacted.sum() != campaign.contacted or len(groups) != campaign.contacted + campaign.control:
        raise _build_damaged_file_error(directory / GROUPS_FILE)
    migrated_groups = migrate_text_marks(migrate_groups(groups))
    return groups if migrated_groups is groups else build_member_table(migrated_groups)


def read_offers(directory: Path, campaign: Campaign) -> pd.DataFrame:
    """Read a campaign's `LastOffer` table, in which a control has the offers that they would have received."""
    groups = migrate_offers(read_groups(directory, campaign), directory / MAILING_FILE)
    offers = groups.filter(regex=r"^(customer|offer_\d+)$").melt("customer", value_name="product")
    return offers[["customer", "product"]].dropna().astype("str")


def read_coupons(directory: Path) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Read a campaign's `GivenCoupon` and `CouponUse` tables, or return None if it had no coupons."""
    if not any((directory / name).exists() for name in COUPON_FILES):
        return None
    try:
        return pd.read_parquet(directory / COUPONS_FILE), pd.read_parquet(directory / COUPON_USE_FILE)
    except OSError, pa.ArrowException:
        raise UserError(
            f"The coupon files in {directory} are missing or damaged. Restore them from a backup."
        ) from None


def read_settings(directory: Path, campaign: Campaign) -> tuple[Settings, Path]:
    """Return the run's settings and its settings file, with their paths relocated if the project has moved."""
    try:
        settings = Settings.model_validate(campaign.settings)
    except ValidationError:
        raise _build_damaged_file_error(directory / RECORD_FILE) from None
    settings_file = relocate_settings_file(campaign.settings_file, settings.campaigns, directory.resolve().parent)
    return relocate_settings(settings, campaign.settings_file, settings_file), settings_file


def read_redeemed(directory: Path) -> Redeemed:
    """Read the discount totals that were passed to `measure`."""
    try:
        return Redeemed.model_validate_json((directory / REDEEMED_FILE).read_bytes())
    except FileNotFoundError:
        return Redeemed()
    except ValidationError:
        raise UserError(
            f"{directory / REDEEMED_FILE} is damaged. Delete it, and measure with --discounts again."
        ) from None


def write_redeemed(directory: Path, redeemed: Redeemed, group: str | None) -> None:
    """Store a campaign's discount totals. `group` is the `share_with` setting."""
    with restrict_new_files(group), write_atomically(directory / REDEEMED_FILE) as temporary_path:
        temporary_path.write_text(redeemed.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read_bounces(directory: Path) -> pd.DataFrame:
    """Read a campaign's `Bounce` table, which is empty if no bounce has been recorded."""
    try:
        return pd.read_parquet(directory / BOUNCES_FILE, columns=["customer", "channel"]).astype("str")
    except FileNotFoundError:
        return pd.DataFrame(columns=["customer", "channel"], dtype="str")
    except OSError, pa.ArrowException:
        raise UserError(f"{directory / BOUNCES_FILE} is damaged. Delete it, and import the bounces again.") from None


def write_bounces(directory: Path, bounces: pd.DataFrame, group: str | None) -> None:
    """Replace a campaign's `Bounce` table. `group` is the `share_with` setting."""
    with restrict_new_files(group), write_atomically(directory / BOUNCES_FILE) as temporary_path:
        Bounce.validate(bounces).to_parquet(temporary_path, index=False)


def validate_campaign_name(name: str) -> None:
    """Raise a `UserError` unless `name` is valid as a campaign's directory name."""
    if not CAMPAIGN_NAME.fullmatch(name):
        raise UserError(
            'Name the campaign with up to 60 letters, digits, spaces, "-", "_" or ".", such as "2025-spring".'
        )


def validate_name_unused(campaigns_directory: Path, name: str) -> None:
    """Raise a `UserError` if the directory has an entry called `name`, in any letter case."""
    for path in campaigns_directory.iterdir():
        if path.name.casefold() == name.casefold():
            raise UserError(f"{path} is already there, and a campaign is never replaced. Choose another --name.")


def add_campaign(
    settings: Settings, campaign: Campaign, members: pd.DataFrame, write_extra_files: Callable[[Path], None]
) -> Path:
    """Add a campaign atomically, and return its directory. An existing campaign is never replaced.

    Args:
        settings: Gives the campaigns directory and `share_with`.
        campaign: The record.
        members: Has at least the required columns of `Member`.
        write_extra_files: Called with the temporary directory, under the lock. It may raise to abort the campaign.
    """

    def write_files(temporary_directory: Path) -> str:
        validate_name_unused(settings.campaigns, campaign.name)
        create_private_directory(temporary_directory, settings.share_with)
        build_member_table(members).to_parquet(temporary_directory / GROUPS_FILE, index=False)
        write_exact_csv(members.loc[~members.contacted, ["customer"]], temporary_directory / CONTROL_FILE)
        record = campaign.model_dump(mode="json") | {TRAIL_KEY: campaign.trail}
        (temporary_directory / RECORD_FILE).write_bytes(dump_record(record))
        write_extra_files(temporary_directory)
        return campaign.name

    try:
        with restrict_new_files(settings.share_with):
            return add_directory_atomically(
                create_private_directory(settings.campaigns, settings.share_with), write_files
            )
    except OSError as error:
        raise UserError(f"{settings.campaigns} cannot be written: {error.strerror}. No campaign was added.") from None


def dump_record(record: dict[Any, Any]) -> bytes:
    """Serialize a file of the campaigns directory as JSON. An `AuditEvent` omits the fields that do not apply."""
    return to_json(record, indent=2, exclude_none=True) + b"\n"


def record_erased_counts(remaining: pa.Table, erased: pa.Table) -> pa.Table:
    """Add the counts of the `erased` members to the metadata of `remaining`, so that one rename updates both."""
    contact_count, control_count = _get_erased_counts(remaining.schema)
    new_contact_count = sum(erased["contacted"].to_pylist())
    counts = [contact_count + new_contact_count, control_count + len(erased) - new_contact_count]
    return remaining.replace_schema_metadata({ERASED_COUNTS_KEY: json.dumps(counts)})


def _is_campaign_directory(path: Path) -> bool:
    return (path / RECORD_FILE).exists() or (path / GROUPS_FILE).exists()


def _get_origin(campaign: Campaign) -> tuple[object, ...]:
    """Return what a campaign shares with a copy of its directory, whichever transitions have followed."""
    creation = campaign.find_event(Transition.LAUNCHED) or campaign.find_event(Transition.IMPORTED)
    channels = frozenset(action.channel for action in campaign.actions.values())
    return creation.time if creation else None, campaign.launched_dates, campaign.run_dir, channels


def _drop_copies(candidates: list[CampaignEntry]) -> list[CampaignEntry]:
    """Keep one of the `candidates` per assignment: preferably the one whose directory still has its recorded name."""
    if len(candidates) == 1:
        return candidates

    def get_priority(entry: CampaignEntry) -> tuple[bool, str]:
        directory, campaign = entry
        is_renamed = _read_record(directory).get("name") != campaign.name
        return is_renamed, campaign.name

    originals = []
    original_groups: list[pd.DataFrame] = []
    for directory, campaign in sorted(candidates, key=get_priority):
        groups = read_groups(directory, campaign)
        if not any(is_same_assignment(groups, other_groups) for other_groups in original_groups):
            originals.append((directory, campaign))
            original_groups.append(groups)
    return originals


def _read_record(directory: Path) -> dict[str, Any]:
    return json.loads((directory / RECORD_FILE).read_bytes())


def _subtract_erased_members(record: dict[str, Any], directory: Path) -> dict[str, Any]:
    try:
        contact_count, control_count = _get_erased_counts(pq.read_schema(directory / GROUPS_FILE))
    except OSError, pa.ArrowException:  # `read_groups` reports the damage
        return record
    updates = {
        "contacted": record["contacted"] - contact_count,
        "control": record["control"] - control_count,
        "erased": contact_count,
        "erased_control": control_count,
    }
    if record.get("promised") and contact_count:
        updates["promised"] = record["promised"] * (1 - contact_count / record["contacted"])
    return record | updates


def _get_erased_counts(schema: pa.Schema) -> list[int]:
    metadata = schema.metadata or {}
    return json.loads(metadata.get(ERASED_COUNTS_KEY, "[0, 0]"))


def _read_groups_table(directory: Path) -> pd.DataFrame:
    try:
        groups = pd.read_parquet(directory / GROUPS_FILE)
    except OSError, pa.ArrowException:
        raise _build_damaged_file_error(directory / GROUPS_FILE) from None
    if not REQUIRED_GROUP_COLUMNS.issubset(groups.columns):
        raise _build_damaged_file_error(directory / GROUPS_FILE)
    return groups


def _build_damaged_file_error(path: Path) -> UserError:
    return UserError(
        f"{path} is missing or damaged, so that campaign's groups and dates are unknown. "
        f"Restore it from a backup, or move {path.parent.name} out of {path.parent.parent} to abandon the campaign."
    )
