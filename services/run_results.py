"""Collects the outputs and errors of a run's steps, and assembles them into results that can be published."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

from tillwise.config.settings import Settings
from tillwise.runtime.errors import UnsupportedError, UserError
from tillwise.schemas.references import Ref
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.summary import NOT_REQUESTED_REASON, DriftReport, RunResults, RunSummary, Step
from tillwise.services.publish import publish_run_directory
from tillwise.services.run_lifecycle import count_tasks

REPORT_FILE_NAME = "report.html"


class Publishable(Protocol):
    """A step's summary, and its files by their names in the run directory."""

    @property
    def summary(self) -> Any: ...

    @property
    def files(self) -> dict[str, Ref]: ...


@dataclass
class StepOutputs:
    """What a run has produced so far. The output of a step that was skipped or has failed is None."""

    ledger: Ledger
    input_hashes: dict[str, str]
    study: Publishable | None = None
    campaign: Publishable | None = None
    customer_base: Publishable | None = None
    coupons: Publishable | None = None
    choice: Publishable | None = None
    slates: Publishable | None = None
    list_files: dict[str, Ref] | None = None
    drift: DriftReport | None = None
    report: Ref | None = None


@dataclass
class StepErrors:
    """Records why steps produced no output, so that the other steps' outputs can still be published."""

    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    stop_reason: str | None = None
    exceptions: list[Exception] = field(default_factory=list)

    def skip_unrequested(self, step: Step) -> None:
        """Record that the user excluded `step`."""
        self.skipped[step.value] = NOT_REQUESTED_REASON

    def run_step[R](self, step: Step, function: Callable[..., R], *arguments: Any) -> R | None:
        """Return `function(*arguments)`. If it raises, record `step` as skipped or failed, and return None."""
        try:
            return function(*arguments)
        except UnsupportedError as error:
            self.skipped[step.value] = str(error)
        except Exception as error:
            self.failed[step.value] = str(error)
            self.exceptions.append(error)
        return None

    def run_guard(self, guard: Callable[..., None], *arguments: Any) -> None:
        """Call `guard(*arguments)`. If it raises, set `stop_reason`."""
        try:
            guard(*arguments)
        except Exception as error:
            self.stop_reason = str(error)
            self.exceptions.append(error)

    def get_primary_error(self) -> Exception:
        """Return the error of a run in which no sub-flow produced an output."""
        if self.exceptions:
            return self.exceptions[0]
        return UserError("\n".join(reason for reason in self.skipped.values() if reason != NOT_REQUESTED_REASON))


def assemble_results(settings: Settings, outputs: StepOutputs, errors: StepErrors) -> RunResults:
    """Combine the steps' summaries. A campaign whose lists could not be exported is left out."""
    return RunResults(
        settings=settings,
        ledger=outputs.ledger.summary.model_copy(update={"inputs": outputs.input_hashes}),
        study=_get_summary(outputs.study),
        campaign=_get_summary(outputs.campaign) if outputs.list_files else None,
        customer_base=_get_summary(outputs.customer_base),
        choice=_get_summary(outputs.choice),
        slates=_get_summary(outputs.slates),
        coupons=_get_summary(outputs.coupons),
        watch=outputs.drift or DriftReport(),
        skipped=errors.skipped,
        failed=errors.failed,
        stopped=errors.stop_reason,
    )


def collect_files(outputs: StepOutputs) -> dict[str, Ref]:
    """Return every file to publish, by its name in the run directory."""
    files = dict(outputs.ledger.files)
    for output in (
        outputs.study,
        outputs.campaign,
        outputs.customer_base,
        outputs.choice,
        outputs.slates,
        outputs.coupons,
    ):
        if output is not None:
            files.update(output.files)
    if outputs.list_files is not None:
        files.update(outputs.list_files)
    if outputs.report is not None:
        files[REPORT_FILE_NAME] = outputs.report
    return files


def publish_results(run: RunContext, results: RunResults, files: dict[str, Ref], flow_run_id: str) -> RunSummary:
    """Create a new run directory with `files` and `summary.json`, and return that summary."""
    publication_time = datetime.now(UTC)
    task_counts = count_tasks(run.journal)

    def build_summary(run_directory: Path) -> RunSummary:
        return RunSummary(
            **dict(results),
            run_dir=run_directory,
            settings_file=run.settings_file,
            published=publication_time,
            flow_run=flow_run_id,
            tasks=task_counts,
            files={name: ref.sha256 for name, ref in files.items()},
        )

    return publish_run_directory(run.out, files, build_summary, run.settings.share_with)


def _get_summary(output: Publishable | None) -> Any:
    return None if output is None else output.summary
