"""Tasks that train the scorers, fit their thresholds and back-test them."""

import numpy as np
from prefect import task

from tillwise.analysis.profiles.labels import NextPeriodLabels
from tillwise.analysis.threshold_study.economics import Economics
from tillwise.analysis.threshold_study.scorers import train_and_score
from tillwise.analysis.threshold_study.threshold_evaluation import (
    ScoreVector,
    compute_expected_revenues,
    compute_thresholds,
    evaluate_thresholds,
    summarize_scorers,
)
from tillwise.config.study_settings import ScorerName
from tillwise.schemas.profile_tables import Component
from tillwise.schemas.references import Ref
from tillwise.schemas.study_handoffs import (
    PeriodProfile,
    StudyBacktest,
    ThresholdRound,
    TrainedScorer,
)
from tillwise.schemas.study_tables import Backtest, Cell, Coefficient, Outcome, Revenue, Score, Threshold
from tillwise.storage import store
from tillwise.tasks.options import CACHED_TASK, with_task_context


@task(task_run_name="Train {name} on Periods {profiles[0].period.name}→{profiles[1].period.name}", **CACHED_TASK)
@with_task_context
def train_scorer(
    name: ScorerName,
    profiles: list[PeriodProfile],
    components: Ref[Component],
    top_percents: tuple[float, ...],
    seed: int,
) -> TrainedScorer:
    """Learn from the first two of three consecutive `profiles`. The third is only scored."""
    kept_components = store.read_frame(components).query("kept")
    columns = ["customer", "spend", *kept_components.component]
    tables = [store.read_frame(profile.table, columns) for profile in profiles]
    periods = [profile.period for profile in profiles]
    fit = train_and_score(name, tables, periods, kept_components, top_percents, seed)
    return TrainedScorer(
        name=name,
        coefficients=store.write_table(fit.coefficients, Coefficient),
        default_thresholds=fit.default_thresholds,
        fitting=store.write_table(fit.fitting_scores, Score),
        applied=store.write_table(fit.applied_scores, Score),
    )


@task(task_run_name="Fit α, β and z* on Periods {earlier.period.name}→{later.period.name}", **CACHED_TASK)
@with_task_context
def fit_thresholds(
    scorers: list[TrainedScorer],
    earlier: PeriodProfile,
    later: PeriodProfile,
    top_percents: tuple[float, ...],
    scenarios: dict[str, Economics],
) -> ThresholdRound:
    labels = _read_labels(earlier, later)
    supported_top_percents = labels.select_top_percents(top_percents, earlier.period, later.period)
    vectors = [vector for scorer in scorers for vector in _read_score_vectors(scorer, scorer.fitting)]
    vectors = [vector for vector in vectors if vector.top_percent in supported_top_percents]
    thresholds, cells = compute_thresholds(vectors, labels, scenarios)
    return ThresholdRound(
        scorers=scorers, thresholds=store.write_table(thresholds, Threshold), cells=store.write_table(cells, Cell)
    )


@task(task_run_name="Back-test on Periods {earlier.period.name}→{later.period.name}", **CACHED_TASK)
@with_task_context
def backtest_thresholds(
    past: ThresholdRound, earlier: PeriodProfile, later: PeriodProfile, top_percent: float
) -> StudyBacktest:
    thresholds = store.read_frame(past.thresholds)
    top_percents = tuple(thresholds.top_percent.unique())
    vectors = [vector for scorer in past.scorers for vector in _read_score_vectors(scorer, scorer.applied)]
    spend_by_period = {
        profile.period.name: store.read_frame(profile.table, ["spend"]).spend.to_numpy() for profile in (earlier, later)
    }
    coefficients = store.read_parts(scorer.coefficients for scorer in past.scorers)
    rules, curves = evaluate_thresholds(vectors, _read_labels(earlier, later), thresholds)
    return StudyBacktest(
        rules=store.write_table(rules, Backtest),
        curves=store.write_table(curves, Outcome),
        revenues=store.write_table(compute_expected_revenues(spend_by_period, top_percents), Revenue),
        coefficients=store.write_table(coefficients, Coefficient),
        scorers=summarize_scorers(thresholds, rules, top_percent),
        top_percents=top_percents,
    )


def _read_labels(earlier: PeriodProfile, later: PeriodProfile) -> NextPeriodLabels:
    earlier_customers = store.read_frame(earlier.table, ["customer"])
    return NextPeriodLabels.from_profiles(earlier_customers, store.read_frame(later.table, ["customer", "spend"]))


def _read_score_vectors(scorer: TrainedScorer, scores: Ref[Score]) -> list[ScoreVector]:
    blocks = np.split(store.read_frame(scores, ["score"]).score.to_numpy(), len(scorer.default_thresholds))
    return [
        ScoreVector(scorer.name, top_percent, block, default_threshold)
        for (top_percent, default_threshold), block in zip(scorer.default_thresholds, blocks, strict=True)
    ]
