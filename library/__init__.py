"""Tillwise in a notebook: its methods on your own frames, with no Prefect, no server and no files."""

from tillwise.analysis.choice.line import lay_out_on_line
from tillwise.analysis.choice.procrustes import recovery
from tillwise.analysis.offers.redemptions import report_coupons
from tillwise.analysis.threshold_study.economics import Economics
from tillwise.analysis.threshold_study.estimator import OptimalThresholdClassifier
from tillwise.analysis.threshold_study.threshold import fit_cells, optimal_threshold
from tillwise.config.choice_settings import ChoiceSettings
from tillwise.library.choice_model import ChoiceSpace
from tillwise.library.customer_base_api import estimate_annual_budgets, forecast_lifetime_value
from tillwise.library.forecast_api import forecast_value, score_customers
from tillwise.library.frame_coupons import allocate_coupons
from tillwise.library.frame_ledger import ledger_from_frame
from tillwise.library.measurement_api import measure_campaign
from tillwise.library.profiles import Profiles, profile_customers
from tillwise.library.uplift_api import ResponseModel, allocate
from tillwise.report.notebook import measurement_charts, run_charts
from tillwise.runtime.errors import UserError
from tillwise.schemas.periods import Period
from tillwise.services.decision_plan import plan_campaigns

__all__ = [
    "ChoiceSettings",
    "ChoiceSpace",
    "Economics",
    "OptimalThresholdClassifier",
    "Period",
    "Profiles",
    "ResponseModel",
    "UserError",
    "allocate",
    "allocate_coupons",
    "estimate_annual_budgets",
    "fit_cells",
    "forecast_lifetime_value",
    "forecast_value",
    "lay_out_on_line",
    "ledger_from_frame",
    "measure_campaign",
    "measurement_charts",
    "optimal_threshold",
    "plan_campaigns",
    "profile_customers",
    "recovery",
    "report_coupons",
    "run_charts",
    "score_customers",
]
