"""Defines the record of a campaign's delivery to one destination. It holds no customer id."""

from pydantic import Field

from tillwise.schemas.base import Record


class ImportJob(Record):
    """One batch that Klaviyo has accepted."""

    job_id: str
    invalid_count: int  # the profiles that had to be left out first


class ImportProgress(Record):
    """What an interrupted import into Klaviyo needs in order to resume."""

    list_id: str
    batch_count: int
    jobs: dict[int, ImportJob] = Field(default_factory=dict)  # by batch


class DeliveryReceipt(Record):
    """`deliveries/NAME.json`. The counts are of contacts, and are final once `is_complete`."""

    destination: str
    is_complete: bool = False
    location: str = ""  # the file, the table or the list
    sent: int = 0
    opted_out: int = 0  # withheld, since they have opted out after the launch
    failed: int = 0  # without a valid address, or rejected by the destination. They are recorded as bounces
    duplicates: int = 0  # reached through another contact with the same address
    progress: ImportProgress | None = None
