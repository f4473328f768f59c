"""Names the pipeline's flow runs."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from prefect.context import FlowRunContext
from prefect.runtime import flow_run

from tillwise.config.settings import load_settings
from tillwise.runtime.errors import UserError

SUBJECT_BY_ONLY = {None: "Campaign", "targeting": "List", "choice": "Choice space"}


def generate_run_name() -> str:
    """Name a run after its settings file and the local time. A retry, or a run started in the UI, keeps its name."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    if run is not None:
        is_retry = run.run_count > 0
        is_manual = run.deployment_id is not None and not run.auto_scheduled
        if is_retry or is_manual:
            return run.name
    parameters = flow_run.parameters
    settings_file = Path(parameters["config"]).expanduser()
    subject = SUBJECT_BY_ONLY[parameters.get("only")]
    local_time = datetime.now(_read_schedule_timezone(settings_file))
    return f"{subject} for {settings_file.parent.name} ({settings_file.name}), {local_time:%Y-%m-%d %H:%M}"


def _read_schedule_timezone(settings_file: Path) -> ZoneInfo | None:
    try:
        schedule = load_settings(settings_file, for_campaign=False).schedule
    except UserError:  # the run itself reports it
        return None
    return ZoneInfo(schedule.timezone) if schedule else None
