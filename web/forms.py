"""Defines the site's forms. `security.read_verified_form` verifies the CSRF token of each."""

from wtforms import BooleanField, DateField, FileField, Form, PasswordField, StringField
from wtforms.validators import DataRequired, EqualTo, InputRequired, Length, Optional

from tillwise.runtime.errors import UserError
from tillwise.services.campaign_lifecycle import MAX_REASON_LENGTH
from tillwise.web.accounts import MAX_PASSWORD_LENGTH, MIN_PASSWORD_LENGTH

MAX_NAME_LENGTH = 64
MAX_FORM_BYTES = 64 * 2**10
MAX_UPLOAD_MEGABYTES = 20
MAX_UPLOAD_BYTES = MAX_UPLOAD_MEGABYTES * 2**20
UPLOAD_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")

# The services' refusals name the commands' options. A page names the fields of its form instead.
LABELS_BY_OPTION = {"--name": "“Name”", "--start": "“Start”", "--end": "“End”"}


def strip_text(value: object) -> str:
    """Strip a field's text. Any other value, such as a file that was sent in its place, counts as empty."""
    return value.strip() if isinstance(value, str) else ""


def validate_form(form: Form) -> None:
    """Raise a `UserError` that names each invalid field, so that a page shows it like any other refusal."""
    if not form.validate():
        raise UserError(" ".join(f"{field.label.text}: {field.errors[0]}" for field in form if field.errors))


def create_reason_field(label: str, *, is_required: bool = False) -> StringField:
    presence_validator = DataRequired() if is_required else Optional()
    return StringField(label, [presence_validator, Length(max=MAX_REASON_LENGTH)], filters=[strip_text])


def create_new_password_field() -> PasswordField:
    return PasswordField(
        "New password",
        [InputRequired(), Length(MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH)],
        description=f"At least {MIN_PASSWORD_LENGTH} characters.",
        render_kw={"autocomplete": "new-password"},
    )


def create_confirmation_field() -> PasswordField:
    validators = [InputRequired(), EqualTo("password", "The two passwords differ.")]
    return PasswordField("Repeat it", validators, render_kw={"autocomplete": "new-password"})


class SignInForm(Form):
    name = StringField(
        "Name",
        [DataRequired(), Length(max=MAX_NAME_LENGTH)],
        filters=[strip_text],
        render_kw={"autocomplete": "username", "autofocus": True},
    )
    password = PasswordField(
        "Password", [InputRequired(), Length(max=MAX_PASSWORD_LENGTH)], render_kw={"autocomplete": "current-password"}
    )


class SetupForm(Form):
    name = StringField(
        "Name",
        [DataRequired(), Length(max=MAX_NAME_LENGTH)],
        filters=[strip_text],
        description="The audit trail records your decisions under it.",
        render_kw={"autocomplete": "username", "autofocus": True},
    )
    password = create_new_password_field()
    confirmation = create_confirmation_field()


class PasswordChangeForm(Form):
    current_password = PasswordField(
        "Current password",
        [InputRequired(), Length(max=MAX_PASSWORD_LENGTH)],
        render_kw={"autocomplete": "current-password"},
    )
    password = create_new_password_field()
    confirmation = create_confirmation_field()


class ApprovalForm(Form):
    name = StringField("Name", [DataRequired(), Length(max=MAX_NAME_LENGTH)], filters=[strip_text])
    start = DateField("Start", [InputRequired()], description="The day the offer first arrives.")
    end = DateField("End", [Optional()], description="Empty keeps the planned length.")
    reason = create_reason_field("Note (optional)")


class RejectionForm(Form):
    reason = create_reason_field("Reason", is_required=True)


class SentForm(Form):
    reason = create_reason_field("Note (optional)")


class RescheduleForm(Form):
    start = DateField("Start", [InputRequired()])
    end = DateField("End", [Optional()], description="Empty keeps the length.")
    reason = create_reason_field("Reason", is_required=True)


class WithdrawalForm(Form):
    reason = create_reason_field("Reason", is_required=True)
    is_unsent = BooleanField("None of the mailing was sent", [DataRequired("Confirm it to withdraw the campaign.")])


class BounceForm(Form):
    file = FileField(
        "File",
        [InputRequired()],
        description=f"CSV, text or Excel, up to {MAX_UPLOAD_MEGABYTES} MB.",
        render_kw={"accept": ",".join(UPLOAD_SUFFIXES), "data-max-bytes": MAX_UPLOAD_BYTES},
    )
    undo = BooleanField("Remove these customers from the bounces instead")
