"""Stores the audit trail. Each transition replaces one file atomically, so it is recorded completely or not at all.

A campaign's events are in its `campaign.json`, with the fields that they change. Decisions on drafts are in the
campaigns directory's `decisions.json`, since a run directory never changes and may be pruned. Hold `lock_campaigns`
to write either.
"""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tillwise.runtime.errors import UserError
from tillwise.schemas.lifecycle import AuditEvent
from tillwise.storage.atomic import write_atomically
from tillwise.storage.campaign_repository import RECORD_FILE, TRAIL_KEY, dump_record
from tillwise.storage.directories import restrict_new_files

DECISIONS_FILE = "decisions.json"

type Decisions = dict[datetime, list[AuditEvent]]
"""The events of each draft, oldest first. The key is the run's publication time, which a move does not change."""


def append_campaign_event(directory: Path, event: AuditEvent, group: str | None, **updates: Any) -> None:
    """Append `event` to a campaign's trail, and set the fields in `updates`. `group` is the `share_with` setting."""
    path = directory / RECORD_FILE
    record = json.loads(path.read_bytes())
    trail = [*record.get(TRAIL_KEY, []), event]
    _write_json(path, record | updates | {TRAIL_KEY: trail}, group)


def read_decisions(campaigns_directory: Path) -> Decisions:
    """Read the decisions on all drafts."""
    path = campaigns_directory / DECISIONS_FILE
    try:
        return TypeAdapter(Decisions).validate_json(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValidationError:
        raise UserError(
            f"{path} is damaged, so the approvals and rejections are unknown. Restore it from a backup, or delete it "
            "to decide on the newest drafts again."
        ) from None


def append_decision(campaigns_directory: Path, published: datetime, event: AuditEvent, group: str | None) -> None:
    """Append `event` to the trail of the draft whose run was published at `published`."""
    decisions = read_decisions(campaigns_directory)
    decisions.setdefault(published, []).append(event)
    _write_json(campaigns_directory / DECISIONS_FILE, decisions, group)


def _write_json(path: Path, content: dict[Any, Any], group: str | None) -> None:
    with restrict_new_files(group), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(dump_record(content))
