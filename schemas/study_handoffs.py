"""Defines the records that the threshold study's tasks hand to each other."""

from tillwise.schemas.base import Record
from tillwise.schemas.periods import Period, Periods
from tillwise.schemas.profile_tables import BucketSums, Component, ComponentSummary, Correlation, Profile, RfmThresholds
from tillwise.schemas.references import Ref
from tillwise.schemas.study_tables import (
    Backtest,
    Cell,
    Coefficient,
    Outcome,
    Revenue,
    Score,
    ScorerSummary,
    StudySummary,
    Threshold,
)


class BucketProfileSums(Record):
    sums: tuple[Ref[BucketSums], ...]  # for Periods I to IV
    focus_categories: tuple[str, ...]


class PeriodSums(Record):
    period: Period
    sums: tuple[Ref[BucketSums], ...]  # for each bucket


class PeriodProfile(Record):
    period: Period
    table: Ref[Profile]
    customer_count: int
    mean_spend: float
    rfm_thresholds: RfmThresholds


class ComponentSelection(Record):
    components: Ref[Component]
    correlations: Ref[Correlation]
    summary: ComponentSummary


class TrainedScorer(Record):
    """A scorer trained on the first two of three consecutive periods, at each `top_percent`."""

    name: str
    coefficients: Ref[Coefficient]  # empty unless the scorer is linear
    default_thresholds: tuple[tuple[float, float], ...]  # pairs of top_percent and z
    fitting: Ref[Score]  # of the second period's customers: with the third period's labels, these give α and β
    applied: Ref[Score]  # of the third period's customers, to whom the threshold is applied


class ThresholdRound(Record):
    """One pass of figure 4.1 over three periods: train on the first pair, and fit the threshold on the second."""

    scorers: tuple[TrainedScorer, ...]
    thresholds: Ref[Threshold]
    cells: Ref[Cell]


class StudyBacktest(Record):
    rules: Ref[Backtest]
    curves: Ref[Outcome]
    revenues: Ref[Revenue]
    coefficients: Ref[Coefficient]
    scorers: tuple[ScorerSummary, ...]
    top_percents: tuple[float, ...]  # those that the data supports


class Study(Record):
    """The result of the paper's whole procedure."""

    periods: Periods
    profiles: tuple[Ref[Profile], ...]  # for Periods I to IV, unscaled
    components: Ref[Component]
    past: ThresholdRound  # on Periods I to III, for the whole sensitivity study; back-tested on Period IV
    coming: ThresholdRound  # on Periods II to IV, at the campaign's own top_percent
    summary: StudySummary
    files: dict[str, Ref]
