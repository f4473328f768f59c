"""Reads the draft of a campaign from a run directory, and verifies that it is current and unmodified."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd
from pydantic import ValidationError

from tillwise.analysis.campaign.members import list_propensity_columns
from tillwise.config.campaign_settings import Action
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.lifecycle_errors import DraftRejectedError
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.lifecycle import AuditEvent, Transition
from tillwise.schemas.summary import SUMMARY_FILE_NAME, RunSummary
from tillwise.storage import store
from tillwise.storage.audit_trail import Decisions
from tillwise.storage.csv_edits import find_edit
from tillwise.storage.migrations import migrate_groups
from tillwise.storage.relocation import relocate_settings_file
from tillwise.storage.run_repository import is_latest, list_run_directories, read_run, resolve_run_directory

PIPELINE_ACTOR = "Tillwise"


@dataclass(frozen=True)
class Draft:
    """A published run that selected at least one contact."""

    directory: Path
    summary: RunSummary
    plan: CampaignSummary

    @property
    def actions(self) -> dict[str, Action]:
        """The actions, with the terms that the selection used."""
        return {action.name: action.terms for action in self.plan.actions} or self.summary.settings.every_action

    def read_table(self, file_name: str) -> pd.DataFrame:
        """Read one of the run's Parquet files, after verifying its hash."""
        path = self.directory / file_name
        if not path.is_file() or not self._is_unmodified(path):
            raise UserError(f"{path} is missing, or has changed since the run. Run again, and launch that.")
        return pd.read_parquet(path)

    def read_members(self, csv_directory: Path) -> pd.DataFrame:
        """Read both groups into one table with the column `contacted`.

        Args:
            csv_directory: Holds the CSV files that the user saw. It differs from `directory` if `latest` is a copy.

        Raises:
            UserError: `targets.csv` or `control.csv` was edited. The edit would otherwise be discarded.
        """
        targets = self.read_table("targets.parquet")
        control = self.read_table("control.parquet")
        listed_targets = targets.drop(columns=["chance", *list_propensity_columns(targets)], errors="ignore")
        for directory in {self.directory, csv_directory.resolve()}:
            self._validate_unedited(directory / "targets.csv", listed_targets)
            self._validate_unedited(directory / "control.csv", control[["customer"]])
        members = pd.concat([targets.assign(contacted=True), control.assign(contacted=False)], ignore_index=True)
        return migrate_groups(members)

    def _is_unmodified(self, path: Path) -> bool:
        return store.hash_file(path) == self.summary.files.get(path.name)

    def _validate_unedited(self, path: Path, original: pd.DataFrame) -> None:
        if not path.is_file() or self._is_unmodified(path):
            return
        edit = find_edit(path, original)
        if edit is None:
            return
        if edit.column is None:
            cause = f"Rows or columns were added to or removed from {path}"
        else:
            cause = f'The column "{edit.column}" of {path} was edited'
        raise UserError(
            f"{cause}, but only the list that the run drew at random can be launched. To leave customers out, add them "
            "to the do_not_contact file; for other changes, change the settings. Then run again, or undo the edit."
        )


def locate_draft(path: Path, settings_file: Path | None) -> tuple[Path, Path]:
    """Return the absolute run directory and current settings file. The arguments are as for `find_run_directory`."""
    draft = read_draft(find_run_directory(path, settings_file))
    if settings_file is None:
        settings_file = relocate_settings_file(draft.summary.settings_file, draft.summary.run_dir, draft.directory)
    if not settings_file.exists():
        raise UserError(
            f"{settings_file} does not exist, so the opt-outs cannot be checked. Name the current file with --config."
        )
    return draft.directory, settings_file.resolve()


def build_draft_trail(published: datetime, decisions: Decisions) -> tuple[AuditEvent, ...]:
    """Return the events of the draft whose run was published at `published`, oldest first."""
    drafted = AuditEvent(transition=Transition.DRAFTED, actor=PIPELINE_ACTOR, time=published)
    return drafted, *decisions.get(published, ())


def find_rejection(trail: Sequence[AuditEvent]) -> AuditEvent | None:
    """Return the event that rejected a draft, if there is one."""
    return next((event for event in trail if event.transition is Transition.REJECTED), None)


def validate_not_rejected(run_name: str, trail: Sequence[AuditEvent]) -> None:
    """Raise `DraftRejectedError` if `trail` has a rejection."""
    rejection = find_rejection(trail)
    if rejection is not None:
        raise DraftRejectedError(run_name, rejection.actor, rejection.time)


def find_run_directory(path: Path, settings_file: Path | None) -> Path:
    """Return the absolute run directory that `path` refers to.

    Args:
        path: A run directory, or an output directory's `latest`.
        settings_file: The value of `--config`.

    Raises:
        UserError: `path` is `latest`, but a newer run exists, or `settings_file` has runs and this is not one of them.
    """
    run_directory = resolve_run_directory(path)
    if not is_latest(path) or not run_directory.is_dir():
        return run_directory
    output_directory = path.parent.resolve()
    run_directories = list_run_directories(output_directory)
    if run_directories and run_directories[0].name != run_directory.name:
        newest_run = read_run(run_directories[0])
        status = newest_run.status if newest_run else "unreadable"
        raise UserError(
            f"{path} is the run {run_directory.name}, but the newer run {run_directories[0].name} ({status}) has "
            f"superseded it. Run again, or name the run to launch, such as {run_directory}."
        )
    if settings_file is not None:
        newest_match = _find_newest_run(output_directory, settings_file.resolve())
        if newest_match is not None and newest_match.name != run_directory.name:
            raise UserError(
                f"{path} is the run {run_directory.name} of another settings file than {settings_file.name}. "
                f"Name the run to launch, such as {newest_match}."
            )
    return run_directory


def read_draft(run_directory: Path) -> Draft:
    """Read a run's summary.

    Raises:
        UserError: The summary is missing or damaged, or the run selected no contact.
    """
    try:
        summary = RunSummary.model_validate_json((run_directory / SUMMARY_FILE_NAME).read_bytes())
    except OSError:
        raise UserError(
            f"{run_directory} has no {SUMMARY_FILE_NAME}. Give one run's directory, such as tillwise-out/latest."
        ) from None
    except ValidationError:
        raise UserError(
            f"{run_directory / SUMMARY_FILE_NAME} is damaged, or from another version. Run again, and launch that."
        ) from None
    plan = summary.campaign
    if plan is None or "targets.parquet" not in summary.files:
        reason = summary.stopped or (summary.skipped | summary.failed).get("targeting", "")
        raise UserError(f"The run in {run_directory} made no list, so there is nothing to launch. {reason}".strip())
    if not plan.contacts:
        raise UserError(f"The list in {run_directory} is empty, so there is nothing to launch. {plan.empty_reason}")
    return Draft(run_directory, summary, plan)


def _find_newest_run(output_directory: Path, settings_file: Path) -> Path | None:
    for run_directory in list_run_directories(output_directory):
        run = read_run(run_directory)
        if run is not None and run.uses_settings_file(settings_file, output_directory):
            return run_directory
    return None
