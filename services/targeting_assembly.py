"""Derives the targeting flow's parameters from the settings, and assembles its results for publishing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from tillwise.config.campaign_settings import Action
from tillwise.config.settings import Settings
from tillwise.config.study_settings import PeriodSettings
from tillwise.report.messages.forecast_messages import describe_spend_level
from tillwise.runtime.errors import UnsupportedError, UserError
from tillwise.schemas.campaign_calendar import CampaignCalendar
from tillwise.schemas.campaign_handoffs import CampaignPlan, CampaignSpec, PolicyComparison
from tillwise.schemas.forecast_records import SpendLevel, SpendLevelSource
from tillwise.schemas.ledger_records import Day
from tillwise.schemas.measurement import TrackRecord
from tillwise.schemas.past_campaigns import CampaignEvidence
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.study_handoffs import Study
from tillwise.schemas.uplift_records import AssumedUplifts

REQUIRED_FIELDS = ("customer", "date", "amount")


@dataclass(frozen=True)
class TargetingPrerequisites:
    """The optional parts of the ledger and the settings that targeting requires."""

    daily_totals: Ref[Day]
    last_sale: date
    period_settings: PeriodSettings


def validate_targeting_inputs(ledger: Ledger, settings: Settings) -> TargetingPrerequisites:
    """Return what targeting requires of `ledger` and `settings`.

    Raises:
        UnsupportedError: The sales lack a required column, or the settings configure no targeting.
        UserError: The settings have only one of the two required tables.
    """
    missing_fields = " and ".join(name for name in REQUIRED_FIELDS if name not in ledger.summary.fields)
    if missing_fields:
        raise UnsupportedError(
            f"Targeting needs each line's {missing_fields}: name the column under [transactions.columns]."
        )
    if settings.periods is None and settings.campaign is None:
        raise UnsupportedError("Targeting needs the [periods] and [campaign] tables in the settings.")
    if settings.periods is None:
        raise UserError('The settings lack the [periods] table. Add it, with a length such as length = "3 months".')
    if settings.campaign is None:
        raise UserError(
            "The settings lack the [campaign] table. Add it, with uplift_bad, uplift_good, cost_per_contact and margin."
        )
    assert ledger.days is not None
    assert ledger.summary.last_sale is not None
    return TargetingPrerequisites(ledger.days, ledger.summary.last_sale, settings.periods)


def build_campaign_spec(
    settings: Settings, evidence: CampaignEvidence, calendar: CampaignCalendar, levels: Sequence[SpendLevel]
) -> CampaignSpec:
    """Collect the coming campaign's parameters. `levels` are the forecast spend levels, the coming period's last."""
    campaign = settings.studied_campaign
    return CampaignSpec(
        campaign=campaign,
        actions=evidence.actions,
        audience=settings.audience,
        calendar=calendar,
        level=override_spend_level(levels[-1], campaign.spend_level),
        seed=settings.seed,
        experiment_actions=settings.experiment_actions,
        currency=settings.currency,
    )


def override_spend_level(level: SpendLevel, ratio: float | None) -> SpendLevel:
    """Return `level` at the `ratio` of the `spend_level` setting, or unchanged if that is not set."""
    if ratio is None:
        return level
    return SpendLevel(
        ratio=ratio,
        spend_per_buyer=level.spend_per_buyer / level.ratio * ratio,
        source=SpendLevelSource.SETTING,
        reason=f"{describe_spend_level(ratio)}, as spend_level says.",
        spread=level.spread,
    )


def get_assumed_uplifts(actions: Mapping[str, Action]) -> dict[str, AssumedUplifts]:
    """Return each action's assumed uplifts."""
    return {
        name: AssumedUplifts(bad=action.uplift_bad, good=action.uplift_good, channel=action.channel)
        for name, action in actions.items()
    }


def is_backtest_decisive(settings: Settings, evidence: CampaignEvidence) -> bool:
    """Return whether the campaign matches the back-test: one action at its assumed uplift, for a whole period."""
    if len(evidence.actions) != 1 or evidence.campaigns:
        return False
    return not (settings.audience or settings.coupons or settings.studied_campaign.length)


def assemble_plan(
    plan: CampaignPlan,
    *,
    settings: Settings,
    comparison: PolicyComparison,
    evidence: CampaignEvidence,
    track_record: Sequence[TrackRecord],
    responders: Ref | None,
) -> CampaignPlan:
    """Add the goal, the earlier campaigns and the other tasks' files to `plan`."""
    additions = {
        "goal": str(settings.goal) if settings.goal else None,
        "track_record": tuple(track_record),
        "not_learnt_from": evidence.exclusions | plan.summary.not_learnt_from,
        "notes": (*evidence.notes, *plan.summary.notes),
    }
    files = dict(plan.files)
    if responders is not None:
        files["campaign/responders.parquet"] = responders
    files.update(comparison.files)
    summary = plan.summary.model_copy(update=additions)
    return CampaignPlan(targets=plan.targets, control=plan.control, summary=summary, files=files)


def add_profile_file(study: Study, profiles: Ref) -> Study:
    """Add the profiles with customer ids to the study's files."""
    return study.model_copy(update={"files": study.files | {"profiles.parquet": profiles}})
