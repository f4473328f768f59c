"""Derives the threshold study's cases from the settings, and assembles its results for publishing."""

from collections.abc import Sequence

from tillwise.analysis.threshold_study.economics import CAMPAIGN_SCENARIO, Economics, build_paper_scenarios
from tillwise.config.campaign_settings import CampaignSettings
from tillwise.config.study_settings import StudySettings
from tillwise.schemas.periods import Periods
from tillwise.schemas.study_handoffs import (
    BucketProfileSums,
    ComponentSelection,
    PeriodProfile,
    PeriodSums,
    Study,
    StudyBacktest,
    ThresholdRound,
)
from tillwise.schemas.study_tables import SkippedTopPercentNote, StudySummary


def list_scorer_names(study: StudySettings, campaign: CampaignSettings) -> tuple[str, ...]:
    """Return the study's scorers, and the one that the campaign's policy needs."""
    names: list[str] = list(study.scorers)
    if campaign.scorer is not None:
        names.append(campaign.scorer)
    return tuple(dict.fromkeys(names))


def list_top_percents(study: StudySettings, campaign: CampaignSettings) -> tuple[float, ...]:
    """Return the campaign's `top_percent`, followed by the study's others."""
    return tuple(dict.fromkeys(map(float, (campaign.top_percent, *study.top_percents))))


def build_scenarios(campaign: CampaignSettings, mean_spend: float | None = None) -> dict[str, Economics]:
    """Return the campaign's economics, and with a buyer's `mean_spend` also the paper's four scenarios."""
    scenarios = {CAMPAIGN_SCENARIO: Economics.from_settings(campaign)}
    if mean_spend is not None:
        scenarios |= build_paper_scenarios(mean_spend)
    return scenarios


def group_sums_by_period(buckets: Sequence[BucketProfileSums], periods: Periods) -> list[PeriodSums]:
    """Regroup each bucket's tables for all periods as each period's tables for all buckets."""
    return [
        PeriodSums(period=period, sums=tuple(bucket.sums[index] for bucket in buckets))
        for index, period in enumerate(periods.studied)
    ]


def assemble_study(
    *,
    periods: Periods,
    profiles: Sequence[PeriodProfile],
    selection: ComponentSelection,
    top_percents: Sequence[float],
    past: ThresholdRound,
    backtest: StudyBacktest,
    coming: ThresholdRound,
) -> Study:
    """Collect the study's summary, and its files by their published names."""
    skipped_top_percents = [top_percent for top_percent in top_percents if top_percent not in backtest.top_percents]
    summary = StudySummary(
        periods=periods,
        active_customers=tuple(profile.customer_count for profile in profiles),
        components=selection.summary,
        top_percent=top_percents[0],
        scorers=backtest.scorers,
        notes=tuple(SkippedTopPercentNote(top_percent=top_percent) for top_percent in skipped_top_percents),
    )
    return Study(
        periods=periods,
        profiles=tuple(profile.table for profile in profiles),
        components=selection.components,
        past=past,
        coming=coming,
        summary=summary,
        files={
            "thresholds.parquet": past.thresholds,
            "backtest.parquet": backtest.rules,
            "study/cells.parquet": past.cells,
            "study/curves.parquet": backtest.curves,
            "study/revenues.parquet": backtest.revenues,
            "study/coefficients.parquet": backtest.coefficients,
            "study/components.parquet": selection.components,
            "study/correlations.parquet": selection.correlations,
            "study/coming_thresholds.parquet": coming.thresholds,
        },
    )
