"""Defines the [destinations] and [secrets] tables."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from tillwise.config.base import SettingsTable
from tillwise.config.campaign_settings import ActionName, Channel
from tillwise.config.locations import DatabaseUrl, UserLocation
from tillwise.config.sources import DEFAULT_QUERY_TIMEOUT_SECONDS, QueryTimeout

DestinationName = ActionName
VariableName = Annotated[str, Field(pattern=r"^[A-Z][A-Z\d]*(_[A-Z\d]+)*$")]
BlockName = Annotated[str, Field(pattern=r"^[a-z\d-]+$")]  # as Prefect requires
API_URL_PATTERN = r"^(https://[^@?]+|http://(127\.0\.0\.1|localhost)(:\d+)?)$"  # the key never travels unencrypted


class FileFormat(StrEnum):
    """The headers of a delivered file: those of `mailing.csv`, or those that a mailing tool imports."""

    TILLWISE = "tillwise"
    KLAVIYO = "klaviyo"
    MAILCHIMP = "mailchimp"
    BREVO = "brevo"


class BaseDestination(SettingsTable):
    """What every destination has."""

    channel: Channel | None = None  # None: every channel that the destination can serve


class FileDestination(BaseDestination):
    """A directory that receives one CSV file per campaign."""

    type: Literal["file"]
    url: UserLocation
    format: FileFormat = FileFormat.TILLWISE


class DatabaseDestination(BaseDestination):
    """A database that receives the scores, the mailings and the results."""

    type: Literal["database"]
    url: DatabaseUrl
    query_timeout: QueryTimeout = DEFAULT_QUERY_TIMEOUT_SECONDS


class KlaviyoDestination(BaseDestination):
    """A Klaviyo account, which receives one list per campaign."""

    type: Literal["klaviyo"]
    key_variable: VariableName = "KLAVIYO_API_KEY"  # the environment variable that holds the private key
    api_url: Annotated[str, Field(pattern=API_URL_PATTERN)] | None = None  # of a proxy. None: Klaviyo's own


Destination = Annotated[FileDestination | DatabaseDestination | KlaviyoDestination, Field(discriminator="type")]
