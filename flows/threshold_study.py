"""Wires Mizuno et al.'s procedure, as in their figure 4.1. A task receives only the periods that it may see."""

from dataclasses import dataclass

from prefect import unmapped
from prefect.futures import PrefectFutureList

from tillwise.config.campaign_settings import CampaignSettings
from tillwise.config.settings import Settings
from tillwise.schemas.periods import Periods
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.study_handoffs import ComponentSelection, PeriodProfile, Study, TrainedScorer
from tillwise.services.study_assembly import (
    assemble_study,
    build_scenarios,
    group_sums_by_period,
    list_scorer_names,
    list_top_percents,
)
from tillwise.tasks.profile_building import build_profile, select_components, sum_categories, sum_profiles
from tillwise.tasks.scorer_training import backtest_thresholds, fit_thresholds, train_scorer


@dataclass(frozen=True)
class PendingStudy:
    """The profiles, and the scorers that are being trained on them."""

    periods: Periods
    profiles: list[PeriodProfile]
    selection: ComponentSelection
    top_percents: tuple[float, ...]  # the campaign's own first
    past_scorers: PrefectFutureList[TrainedScorer]
    coming_scorers: PrefectFutureList[TrainedScorer]


def start_study(ledger: Ledger, periods: Periods, campaign: CampaignSettings, settings: Settings) -> PendingStudy:
    """Profile the four periods, and submit the training, so that other tasks can queue behind it."""
    profiles, selection = _build_profiles(ledger, periods, settings)
    names = list_scorer_names(settings.study, campaign)
    top_percents = list_top_percents(settings.study, campaign)
    components = unmapped(selection.components)
    seed = unmapped(settings.seed)
    past_scorers = train_scorer.map(names, unmapped(profiles[:3]), components, unmapped(top_percents), seed)
    coming_scorers = train_scorer.map(names, unmapped(profiles[1:]), components, unmapped(top_percents[:1]), seed)
    return PendingStudy(periods, profiles, selection, top_percents, past_scorers, coming_scorers)


def finish_study(pending: PendingStudy, campaign: CampaignSettings) -> Study:
    """Fit the thresholds, back-test them, and fit them again one period later."""
    _, profile_ii, profile_iii, profile_iv = pending.profiles
    top_percents = pending.top_percents
    scenarios = build_scenarios(campaign, profile_iii.mean_spend)
    past = fit_thresholds(pending.past_scorers.result(), profile_ii, profile_iii, top_percents, scenarios)
    backtest = backtest_thresholds(past, profile_iii, profile_iv, campaign.top_percent)
    coming_scorers = pending.coming_scorers.result()
    coming = fit_thresholds(coming_scorers, profile_iii, profile_iv, top_percents[:1], build_scenarios(campaign))
    return assemble_study(
        periods=pending.periods,
        profiles=pending.profiles,
        selection=pending.selection,
        top_percents=top_percents,
        past=past,
        backtest=backtest,
        coming=coming,
    )


def _build_profiles(
    ledger: Ledger, periods: Periods, settings: Settings
) -> tuple[list[PeriodProfile], ComponentSelection]:
    category_days = sum_categories.map(ledger.buckets).result() if ledger.categories else []
    bucket_sums = sum_profiles.map(
        ledger.buckets,
        periods=unmapped(periods),
        categories=unmapped(ledger.categories),
        category_days=unmapped(category_days),
        focus_names=unmapped(settings.profiles.focus_categories),
        country=unmapped(settings.country),
    ).result()
    period_sums = group_sums_by_period(bucket_sums, periods)
    profiles = build_profile.map(
        period_sums, unmapped(period_sums[0]), unmapped(ledger.customers), unmapped(settings.profiles)
    ).result()
    selection = select_components(profiles[0], bucket_sums[0].focus_categories, settings.profiles)
    return profiles, selection
