"""Defines the record of the contacts that a campaign did not reach."""

from pydantic import computed_field

from tillwise.schemas.base import Record, Schema, Text, column


class Bounce(Schema):
    """`bounces.parquet`: a contact that was not delivered. The customer stays in the treatment group."""

    customer: Text = column(unique=True)
    channel: Text  # on which later campaigns suppress the customer


class DeliveryReport(Record):
    """A campaign's delivery counts after an update of its bounces."""

    campaign: str
    contacted: int
    bounced: int  # in total
    added: int = 0  # by this update
    removed: int = 0
    unmatched: int = 0  # input rows that identify no contact of the campaign
    channels: tuple[str, ...] = ()  # those with a bounce

    @computed_field  # type: ignore[prop-decorator]
    @property
    def delivery_rate(self) -> float:
        return 1 - self.bounced / max(self.contacted, 1)
