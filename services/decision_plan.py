"""Plans, for a published run, how many campaigns like its draft a decision needs."""

from pathlib import Path

from tillwise.analysis.campaign.planner import compute_decision_plan
from tillwise.report.run_data import RunData
from tillwise.runtime.errors import UserError
from tillwise.schemas.decision_plan import DecisionPlan

MAX_ABSOLUTE_UPLIFT = 1


def plan_campaigns(run_dir: str | Path, *, uplift: float | None = None) -> DecisionPlan:
    """Count the campaigns like a run's draft that show whether they pay, with 80% power at the 5% level.

    Args:
        run_dir: The run's directory, such as `tillwise-out/latest`.
        uplift: The true effect, as a fraction of the contacts' spend. The default is what the run expects.

    Returns:
        The `campaign_count`, and in `larger_tests` the count and the forgone profit with larger control groups.

    Raises:
        UserError: `uplift` is not from -1 to 1, or the run has no contact whose spend can be measured.
    """
    if uplift is not None and not abs(uplift) <= MAX_ABSOLUTE_UPLIFT:
        raise UserError(f"The uplift is {uplift:g}. Give a fraction from -1 to 1: 5% is 0.05.")
    results = RunData.from_directory(Path(run_dir)).results
    plan = None
    if results.campaign is not None:
        plan = compute_decision_plan(results.campaign, results.settings.currency, uplift)
    if plan is None:
        raise UserError(f"The run in {run_dir} has no contacts with any expected spend, so there is nothing to plan.")
    return plan
