"""Shows a run's draft, and handles its approval and its rejection."""

from datetime import date
from itertools import chain, count
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from tillwise.report.run_data import RunData
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.lifecycle_errors import AlreadyLaunchedError, NotADraftError
from tillwise.schemas.lifecycle import DraftStatus, Transition
from tillwise.server import flow_runs
from tillwise.services.approval import approve_draft, get_draft_status, reject_draft
from tillwise.services.drafts import read_draft
from tillwise.storage.campaign_repository import iterate_campaign_directories
from tillwise.web.forms import ApprovalForm, RejectionForm, validate_form
from tillwise.web.pages.draft import build_draft_page
from tillwise.web.rendering import redirect_to, render_template
from tillwise.web.security import STORED_PAGE_HEADERS, AccountNameParameter, FormDataParameter
from tillwise.web.state import Project, ProjectParameter, RunDirectoryParameter, find_file

REPORT_FILE = "report.html"

router = APIRouter(prefix="/projects/{project_key}/drafts/{run_name}")


@router.get("")
def show_draft(request: Request, project: ProjectParameter, directory: RunDirectoryParameter) -> Response:
    return _render_draft(request, project, directory)


@router.get("/report")
def show_report(directory: RunDirectoryParameter) -> Response:
    return FileResponse(find_file(directory, REPORT_FILE), headers=STORED_PAGE_HEADERS, media_type="text/html")


@router.post("/approve")
def submit_approval(
    request: Request,
    project: ProjectParameter,
    directory: RunDirectoryParameter,
    account_name: AccountNameParameter,
    form_data: FormDataParameter,
) -> Response:
    form = ApprovalForm(form_data)
    try:
        validate_form(form)
        with project.mutex:
            campaign_directory = _approve_and_launch(project, directory, form, account_name)
    except AlreadyLaunchedError as error:  # a double click, or a colleague who was faster
        return redirect_to(request, project.get_campaign_path(error.campaign_directory.name), str(error))
    except UserError as error:
        return _render_draft(request, project, directory, str(error), approval_form=form)
    return redirect_to(request, project.get_campaign_path(campaign_directory.name), "Approved and launched.")


@router.post("/reject")
def submit_rejection(
    request: Request,
    project: ProjectParameter,
    directory: RunDirectoryParameter,
    account_name: AccountNameParameter,
    form_data: FormDataParameter,
) -> Response:
    form = RejectionForm(form_data)
    try:
        validate_form(form)
        with project.mutex:
            reject_draft(project.settings_file, directory, actor=account_name, reason=form.reason.data)
    except UserError as error:
        return _render_draft(request, project, directory, str(error), rejection_form=form)
    return redirect_to(request, project.get_draft_path(directory.name))


def _approve_and_launch(project: Project, directory: Path, form: ApprovalForm, actor: str) -> Path:
    """Record the approval, run the launch flow, and return the campaign's directory."""
    planned_start = read_draft(directory).plan.period.start
    approve_draft(
        project.settings_file,
        directory,
        name=form.name.data,
        actor=actor,
        reason=form.reason.data,
        # An explicit start would switch off the check that the sales have not passed the planned one.
        start=None if form.start.data == planned_start else form.start.data,
        end=form.end.data,
    )
    outcome = flow_runs.run_launch_flow(project.settings_file, directory)
    status = get_draft_status(project.settings_file, directory)
    if status.campaign_directory is not None:
        return status.campaign_directory
    last_event = status.trail[-1]
    raise UserError(last_event.reason if last_event.transition is Transition.LAUNCH_REFUSED else outcome.message)


def _render_draft(
    request: Request,
    project: Project,
    directory: Path,
    refusal: str | None = None,
    *,
    approval_form: ApprovalForm | None = None,
    rejection_form: RejectionForm | None = None,
) -> Response:
    """Render the page. A form that was refused is passed back, so that it keeps its values."""
    run = RunData.from_directory(directory)
    plan = run.results.campaign
    if approval_form is None and plan is not None:
        approval_form = ApprovalForm(name=_suggest_name(project, plan.period.start), start=plan.period.start)
    return render_template(
        request,
        "draft.html",
        page=build_draft_page(run),
        refusal=refusal,
        project=project,
        run_name=directory.name,
        status=_find_status(project, directory),
        cost=run.format_money(plan.cost) if plan else None,
        has_report=REPORT_FILE in run.files,
        approval_form=approval_form,
        rejection_form=rejection_form or RejectionForm(),
    )


def _suggest_name(project: Project, start: date) -> str:
    """Return the start date, with a number if a campaign already has that name."""
    used_names = {path.name for path in iterate_campaign_directories(project.load_settings().campaigns)}
    candidates = chain([str(start)], (f"{start}-{number}" for number in count(2)))
    return next(name for name in candidates if name not in used_names)


def _find_status(project: Project, directory: Path) -> DraftStatus | None:
    try:
        return get_draft_status(project.settings_file, directory)
    except NotADraftError:
        return None
