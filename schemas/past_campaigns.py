"""Defines the records in which a run passes earlier campaigns between tasks."""

from datetime import date

from tillwise.config.campaign_settings import Action
from tillwise.schemas.base import Record
from tillwise.schemas.campaign_records import Campaign, Member, Redeemed
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.uplift_records import PastCampaign, PastMember


class StoredCampaign(Record):
    """A campaign whose members are in the artifact store."""

    campaign: Campaign
    members: Ref[Member]
    redeemed: Redeemed
    until: date | None  # the last campaign day with complete sales
    problem: AnyNote | None  # why that is not the campaign's last day
    has_follow_up: bool  # the sales also cover the days in which its carryover is measured
    bounced_count: int


class CampaignEvidence(Record):
    """The training data that earlier campaigns provide."""

    actions: dict[str, Action]  # with the most recently measured discounts
    recent_campaigns: tuple[StoredCampaign, ...]  # for the track record
    campaigns: tuple[PastCampaign, ...]  # for training, oldest first
    members: Ref[PastMember] | None
    ledger: Ledger  # for `members`: the run's, with those restored who have been excluded since their assignment
    exclusions: dict[str, AnyNote]  # the reason for each finished campaign that is not used for training
    notes: tuple[AnyNote, ...]
