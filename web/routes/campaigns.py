"""Shows a campaign, serves its files, and handles its delivery, bounces, rescheduling, withdrawal and measurement."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from starlette.datastructures import UploadFile
from wtforms import Form

from tillwise.report.delivery_text import describe_receipt, format_delivery_report
from tillwise.report.measurement_page import render_measurement_page
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.errors.lifecycle_errors import CampaignWithdrawnError
from tillwise.runtime.errors.site_errors import UnsupportedUploadError
from tillwise.server import flow_runs
from tillwise.services import campaign_lifecycle
from tillwise.services.bounces import import_bounces
from tillwise.services.campaign_lifecycle import CampaignStatus
from tillwise.services.deliver import list_destinations
from tillwise.services.reschedule import reschedule_campaign
from tillwise.storage.campaign_repository import CONTROL_FILE, MAILING_FILE
from tillwise.storage.delivery_receipts import read_receipt
from tillwise.web import forms
from tillwise.web.pages.campaign import build_campaign_page
from tillwise.web.rendering import redirect_to, render_template
from tillwise.web.security import STORED_PAGE_HEADERS, AccountNameParameter, FormDataParameter
from tillwise.web.state import CampaignDirectoryParameter, ProjectParameter, find_file

DOWNLOADABLE_FILES = (MAILING_FILE, CONTROL_FILE)

router = APIRouter(prefix="/projects/{project_key}/campaigns/{campaign_name}")


@dataclass
class CampaignRequest:
    """A request of a signed-in account about one campaign. FastAPI fills in its fields."""

    request: Request
    project: ProjectParameter
    directory: CampaignDirectoryParameter
    actor: AccountNameParameter
    form_data: FormDataParameter

    def read_status(self) -> CampaignStatus:
        return campaign_lifecycle.get_campaign_status(self.project.load_settings(), self.directory)

    def render_page(self, refusal: str | None = None, refused_form: Form | None = None) -> Response:
        """Render the campaign's page. `refused_form` is shown open, with the values that were submitted."""
        status = self.read_status()
        page_forms = {
            "sent": forms.SentForm(),
            "reschedule": forms.RescheduleForm(start=status.campaign.start),
            "withdrawal": forms.WithdrawalForm(),
            "bounces": forms.BounceForm(),
        }
        page_forms |= {name: refused_form for name, form in page_forms.items() if type(form) is type(refused_form)}
        run_directory = status.campaign.run_dir
        has_draft = run_directory is not None and any(self.project.iterate_runs(run_directory.name))
        return render_template(
            self.request,
            "campaign.html",
            page=build_campaign_page(status, self.project.title, self.project.load_settings().currency),
            refusal=refusal,
            project=self.project,
            status=status,
            has_draft=has_draft,
            has_mailing=(self.directory / MAILING_FILE).is_file(),
            receipt_texts=_describe_deliveries(self.directory),
            forms=page_forms,
            refused_form=refused_form,
        )

    def submit(self, form: Form, apply_form: Callable[[], str]) -> Response:
        """Validate `form` and call `apply_form`. Redirect with the text that it returns, or show the refusal."""
        try:
            forms.validate_form(form)
            confirmation = apply_form()
        except (UserError, TransientError) as error:
            return self.render_page(str(error), form)
        return redirect_to(self.request, self.project.get_campaign_path(self.directory.name), confirmation)


CampaignParameter = Annotated[CampaignRequest, Depends()]


@router.get("")
def show_campaign(context: CampaignParameter) -> Response:
    return context.render_page()


@router.get("/files/{file_name}")
def download_file(context: CampaignParameter, file_name: str) -> Response:
    if file_name not in DOWNLOADABLE_FILES:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    campaign = context.read_status().campaign
    if campaign.is_withdrawn:
        raise HTTPException(HTTPStatus.GONE, str(CampaignWithdrawnError(campaign.name)))
    path = find_file(context.directory, file_name)
    return FileResponse(path, media_type="text/csv", filename=f"{campaign.name}-{file_name}")


@router.get("/measurement")
def show_measurement(context: CampaignParameter) -> Response:
    """Serve the self-contained page, which holds no id and can be saved and forwarded."""
    measurement = context.read_status().measurement
    if measurement is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, "The campaign has not been measured yet.")
    return HTMLResponse(render_measurement_page(measurement), headers=STORED_PAGE_HEADERS)


@router.post("/deliver")
def submit_delivery(context: CampaignParameter) -> Response:
    def run_delivery() -> str:
        outcome = flow_runs.run_deliver_flow(context.project.settings_file, context.directory, context.actor)
        return _get_confirmation(outcome)

    return context.submit(Form(), run_delivery)


@router.post("/measure")
def submit_measurement(context: CampaignParameter) -> Response:
    def run_measurement() -> str:
        outcome = flow_runs.run_measure_flow(context.project.settings_file, context.directory, context.actor)
        return _get_confirmation(outcome)

    return context.submit(Form(), run_measurement)


@router.post("/mark-sent")
def submit_sent_mark(context: CampaignParameter) -> Response:
    form = forms.SentForm(context.form_data)

    def mark_as_sent() -> str:
        campaign_lifecycle.record_delivered(context.directory, actor=context.actor, reason=form.reason.data)
        return "Marked as sent."

    return context.submit(form, mark_as_sent)


@router.post("/reschedule")
def submit_new_dates(context: CampaignParameter) -> Response:
    form = forms.RescheduleForm(context.form_data)

    def apply_dates() -> str:
        reason = form.reason.data
        reschedule_campaign(context.directory, form.start.data, form.end.data, actor=context.actor, reason=reason)
        return "Rescheduled, with the same groups."

    return context.submit(form, apply_dates)


@router.post("/withdraw")
def submit_withdrawal(context: CampaignParameter) -> Response:
    form = forms.WithdrawalForm(context.form_data)

    def apply_withdrawal() -> str:
        campaign_lifecycle.withdraw_campaign(context.directory, actor=context.actor, reason=form.reason.data)
        return "Withdrawn. Delete any copy of its mailing."

    return context.submit(form, apply_withdrawal)


@router.post("/bounces", max_body_size=forms.MAX_UPLOAD_BYTES + forms.MAX_FORM_BYTES)
def upload_bounces(context: CampaignParameter) -> Response:
    form = forms.BounceForm(context.form_data)

    def import_upload() -> str:
        campaign_lifecycle.validate_not_withdrawn(context.read_status().campaign)
        upload = form.file.data
        suffix = PurePath(upload.filename or "").suffix.lower() if isinstance(upload, UploadFile) else ""
        if suffix not in forms.UPLOAD_SUFFIXES:
            raise UnsupportedUploadError(forms.UPLOAD_SUFFIXES)
        # The name matches `TEMPORARY_FILE_PATTERN`, so that `forget` deletes what a killed process leaves.
        with TemporaryDirectory(prefix=".", suffix=".new", dir=context.directory) as directory:
            path = Path(directory, f"upload{suffix}")
            with path.open("wb") as file:
                shutil.copyfileobj(upload.file, file)
            return format_delivery_report(import_bounces(context.directory, path, undo=form.undo.data))

    return context.submit(form, import_upload)


def _describe_deliveries(campaign_directory: Path) -> dict[str, str | None]:
    """Return the text of each destination's receipt, or None for one that does not have the whole mailing."""
    delivered_names = campaign_lifecycle.list_delivered_destinations(campaign_directory)
    texts = {}
    for name in list_destinations(campaign_directory):
        receipt = read_receipt(campaign_directory, name) if name in delivered_names else None
        texts[name] = describe_receipt(receipt) if receipt else None
    return texts


def _get_confirmation(outcome: flow_runs.FlowRunOutcome) -> str:
    """Return the message of a flow run that completed, and raise that of any other."""
    if not outcome.is_completed:
        raise UserError(outcome.message)
    return outcome.message
