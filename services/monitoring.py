"""Compares a run with earlier periods and earlier runs. It judges by the data, never by the clock."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import numpy as np

from tillwise.analysis.drift import compute_stability_index, find_notable_drift
from tillwise.analysis.health.materiality import is_long_gap
from tillwise.analysis.threshold_study.economics import CAMPAIGN_SCENARIO
from tillwise.config.settings import Settings
from tillwise.config.version import VERSION
from tillwise.report.messages.drift_messages import PREVIOUS_PERIOD, describe_previous_run
from tillwise.runtime.errors.health_errors import StaleSalesError
from tillwise.schemas.health_records import Anomaly, Cause
from tillwise.schemas.references import Ref
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.study_tables import StudySummary
from tillwise.schemas.summary import CurveDrift, DriftReport, SalesGap
from tillwise.services.ingest.check_health import assess_ledger
from tillwise.storage import store
from tillwise.storage.relocation import relocate_settings
from tillwise.storage.run_repository import PastRun, iterate_targeting_runs

type CurvesByScorer = Mapping[str, tuple[float, float]]  # α and β

OPERATIONAL_SETTINGS = {"out", "share_with", "schedule", "auto_launch", "cluster", "destinations", "secrets"}


def validate_freshness(ledger: Ledger, run: RunContext, flow_run_id: str) -> None:
    """Raise `UserError` if the run would only repeat these settings' last list, or the sales have a gap since then.

    Args:
        ledger: The run's ledger.
        run: The run's context.
        flow_run_id: Prefect's id for the run. A retry of a run that has made a list may repeat that list.
    """
    previous_runs = list(_iterate_previous_runs(run))
    previous_run = previous_runs[0] if previous_runs else None
    current = ledger.summary
    if previous_run is None or current.last_sale is None or current.sold is None:
        return
    previous = previous_run.ledger
    previous_last_sale = previous.last_sale or previous.last_day or date.min
    # A truncated file that was exported again ends on the same day, with more sales.
    has_advanced = (current.last_sale, current.sold) > (previous_last_sale, previous.sold or np.inf)
    is_retry = any(past.flow_run == flow_run_id for past in previous_runs)
    may_repeat = current.last_sale == previous_last_sale and (is_retry or _has_other_settings(run, previous_run))
    if not has_advanced and not may_repeat:
        raise StaleSalesError(current.last_sale, previous_last_sale)
    assess_ledger(ledger, run.settings).validate_no_gap_after(previous_last_sale)


def build_drift_report(
    ledger: Ledger, study: StudySummary, profiles: Sequence[Ref], thresholds: Ref, run: RunContext
) -> DriftReport:
    """Report the anomalies in the studied periods, and the drift of the profiles and of the scores.

    Args:
        ledger: The run's ledger.
        study: The summary of its threshold study.
        profiles: The profiles of Periods I to IV.
        thresholds: The thresholds of the coming period, which hold the latest α and β.
        run: The run's context.
    """
    health = assess_ledger(ledger, run.settings)
    first_date = study.periods.studied[0].start
    stability_indices = _measure_profile_drift(study, training_profiles=profiles[1], scored_profiles=profiles[3])
    # The earlier run must have other sales, so that a rerun gives the same report.
    previous_runs = (past for past in _iterate_previous_runs(run) if past.ledger.last_day != ledger.summary.last_day)
    curves = _measure_curve_drift(study, thresholds, next(previous_runs, None))
    drift_notes = find_notable_drift(
        stability_indices, curves, customer_count=min(study.active_customers), top_percent=study.top_percent
    )
    return DriftReport(
        holes=_list_gaps(health.anomalies, first_date),
        profile_drift=stability_indices,
        curve_drift=curves,
        notes=(*health.build_notes(first_date), *drift_notes),
    )


def _iterate_previous_runs(run: RunContext) -> Iterator[PastRun]:
    """Yield the successful runs of the same settings file that made a list, newest first."""
    return (past for _, past in iterate_targeting_runs(run.out) if past.uses_settings_file(run.settings_file, run.out))


def _has_other_settings(run: RunContext, previous_run: PastRun) -> bool:
    """Return whether the start or a setting that shapes the list has changed. Another version has other defaults."""
    previous_period = previous_run.campaign.period if previous_run.campaign else None
    if run.start is not None and previous_period is not None and run.start != previous_period.start:
        return True
    if previous_run.tillwise_version != VERSION or previous_run.settings_file is None:
        return False
    recorded_settings = Settings.model_validate(previous_run.settings)
    previous_settings = relocate_settings(recorded_settings, previous_run.settings_file, run.settings_file)
    previous_values = previous_settings.model_dump(exclude=OPERATIONAL_SETTINGS)
    return previous_values != run.settings.model_dump(exclude=OPERATIONAL_SETTINGS)


def _list_gaps(anomalies: Sequence[Anomaly], first_date: date) -> tuple[SalesGap, ...]:
    return tuple(
        SalesGap(first=gap.first_date, last=gap.last_date, missing_days=gap.trading_days, serious=is_long_gap(gap))
        for gap in anomalies
        if gap.cause is Cause.GAP and gap.store is None and gap.last_date >= first_date
    )


def _measure_profile_drift(study: StudySummary, *, training_profiles: Ref, scored_profiles: Ref) -> dict[str, float]:
    components = study.components.kept
    reference = store.read_arrow(training_profiles, components)
    current = store.read_arrow(scored_profiles, components)
    shortest_period_days = min(period.days for period in study.periods.studied)
    stability_indices = {}
    for component in components:
        # "Never" is stored as the period's length, and a quarter of 92 days is no drift from one of 91.
        maximum = shortest_period_days if component.startswith("days_since") else np.inf
        stability_indices[component] = compute_stability_index(
            np.minimum(reference[component].to_numpy(), maximum), np.minimum(current[component].to_numpy(), maximum)
        )
    return stability_indices


def _measure_curve_drift(study: StudySummary, thresholds: Ref, previous_run: PastRun | None) -> tuple[CurveDrift, ...]:
    rows = store.read_arrow(thresholds, ["scorer", "scenario", "alpha", "beta"]).to_pylist()
    latest_curves = {row["scorer"]: (row["alpha"], row["beta"]) for row in rows if row["scenario"] == CAMPAIGN_SCENARIO}
    study_curves = {scorer.scorer: (scorer.alpha, scorer.beta) for scorer in study.scorers}
    drifts = _pair_curves(study_curves, latest_curves, PREVIOUS_PERIOD)
    if previous_run and previous_run.study and previous_run.study.top_percent == study.top_percent:
        previous_curves = {scorer.scorer: (scorer.alpha, scorer.beta) for scorer in previous_run.study.scorers}
        drifts += _pair_curves(previous_curves, study_curves, describe_previous_run(previous_run.ledger.last_day))
    return tuple(drifts)


def _pair_curves(earlier: CurvesByScorer, later: CurvesByScorer, since: str) -> list[CurveDrift]:
    drifts = []
    for scorer, (alpha, beta) in later.items():
        if scorer in earlier:
            alpha_before, beta_before = earlier[scorer]
            drifts.append(
                CurveDrift(
                    scorer=scorer,
                    since=since,
                    alpha_before=alpha_before,
                    alpha=alpha,
                    beta_before=beta_before,
                    beta=beta,
                )
            )
    return drifts
