"""Defines what the campaigns directory and the customer table imply for the next campaign."""

from datetime import date

from tillwise.schemas.base import Record
from tillwise.schemas.campaign_tables import CustomerId, LastOffer, Suppression
from tillwise.schemas.periods import Period
from tillwise.schemas.references import Ref

# Values of a suppression's column `by`, in place of a campaign's name.
CONTACT_CAP = "contact_cap"
NO_ADDRESS = "no_address"
UNSUBSCRIBED = "unsubscribed_in_klaviyo"
BOUNCED = "earlier_bounce"


class CampaignCalendar(Record):
    """The constraints on a campaign that runs on `days`."""

    period: Period
    suppressions: Ref[Suppression]
    free_from: dict[str, date]  # by campaign name: the first start date on which it suppresses nobody
    holdout_share: float
    campaign_count: int  # the number of campaigns
    active_members: Ref[CustomerId] | None  # the members of the campaigns that have not finished
    last_offers: Ref[LastOffer] | None
