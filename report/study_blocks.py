"""Orders the charts and tables that reproduce those of Mizuno et al. (2005) on the user's sales."""

from collections.abc import Iterator

from tillwise.analysis.threshold_study.economics import CAMPAIGN_SCENARIO
from tillwise.report.blocks import Block, Heading, Notes
from tillwise.report.run_data import RunData
from tillwise.report.score_charts import build_cell_function_chart, build_hyperplane_chart
from tillwise.report.study_cases import SVM_SCORER, CaseKey, StudyCase, load_study_cases
from tillwise.report.study_table_blocks import (
    build_confusion_table,
    build_period_table,
    build_rate_table,
    build_revenue_table,
)
from tillwise.report.threshold_charts import build_delta_v_chart, build_precision_recall_chart, build_scenario_chart
from tillwise.schemas.study_tables import StudySummary


def build_study_blocks(run: RunData, study: StudySummary) -> Iterator[Block]:
    """Yield the study's blocks in page order. A scorer with constant scores has a note in place of its charts."""
    cases = load_study_cases(run)
    top_percent = study.top_percent
    campaign_cases = [cases[CaseKey(summary.scorer, top_percent, CAMPAIGN_SCENARIO)] for summary in study.scorers]
    constant_cases = [case for case in campaign_cases if case.has_constant_scores]
    charted_cases = [case for case in campaign_cases if not case.has_constant_scores]

    yield Heading(
        "Where to cut a score",
        "The method of Mizuno, Saji, Sumita and Suzuki (2005). A good customer is among a period's top "
        f"{top_percent:g}% by spend. A scorer rates each customer's chance of being one next period, and everybody at "
        "or above the cut z is contacted. ΔV values a cut as if each contact spent the mean of their class, and z* is "
        "the cut with the highest expected ΔV. The profit above counts what each contact really spent, so the two "
        "differ.",
    )
    yield build_period_table(study)
    if constant_cases:
        sentences = [
            f"{case.scorer_title} gives everybody the same score, so it has no curves to draw."
            for case in constant_cases
        ]
        yield Notes("No signal", sentences)
    if charted_cases:
        yield from _build_threshold_blocks(run, charted_cases)
        yield from _build_scenario_blocks(run, charted_cases, cases)
        yield from _build_fit_blocks(run, charted_cases, top_percent)
    yield build_rate_table(cases)
    yield build_revenue_table(run, top_percent)
    for case in charted_cases:
        if case.fit.scorer == SVM_SCORER:
            yield build_hyperplane_chart(case)


def _build_threshold_blocks(run: RunData, charted_cases: list[StudyCase]) -> Iterator[Block]:
    is_half_width = len(charted_cases) % 2 == 0
    for case in charted_cases:
        yield build_delta_v_chart(run, case, is_half_width=is_half_width)
    for case in charted_cases:
        yield build_precision_recall_chart(run, case, is_half_width=is_half_width)
    yield build_confusion_table(run, charted_cases)


def _build_scenario_blocks(
    run: RunData, charted_cases: list[StudyCase], all_cases: dict[CaseKey, StudyCase]
) -> Iterator[Block]:
    yield Heading(
        "Does it hold under other assumptions?",
        "The paper's four scenarios count revenue, not margin. Here each one's cost is as large a share of a buyer's "
        "mean spend as it was in the paper.",
    )
    for charted_case in charted_cases:
        scorer = charted_case.fit.scorer
        paper_cases = [
            case for key, case in all_cases.items() if key.scorer == scorer and key.scenario != CAMPAIGN_SCENARIO
        ]
        yield build_scenario_chart(run, paper_cases)


def _build_fit_blocks(run: RunData, charted_cases: list[StudyCase], top_percent: float) -> Iterator[Block]:
    yield Heading(
        "Do the fitted curves match the counts?",
        "z* follows from two rates, α for other customers and β for good ones, which say how fast each class thins "
        "out as the cut rises. The further α is above β, the better the scorer tells them apart.",
    )
    cells = run.read_table("study/cells.parquet")
    cells = cells[cells.top_percent == top_percent]
    for case in charted_cases:
        yield build_cell_function_chart(case, cells[cells.scorer == case.fit.scorer])
