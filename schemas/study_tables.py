"""The tables of Mizuno et al.'s procedure. Money is in the data's currency; `top_percent` is 10, not 0.1."""

from enum import StrEnum

import numpy as np

from tillwise.schemas.base import Record, Schema, Text, column
from tillwise.schemas.notes import AnyNote, Note
from tillwise.schemas.periods import Periods
from tillwise.schemas.profile_tables import ComponentSummary


class ThresholdReason(StrEnum):
    """The cases of theorem 3.4. A value is what the `reason` column stores."""

    INTERIOR_OPTIMUM = "Below this score, one more contact loses money."
    NO_CLASS_PROFITABLE = "Contact nobody: no class of customer gains more than a contact costs."
    BOTH_CLASSES_PROFITABLE = "Contact everybody: a contact covers its cost in both classes."
    LOWEST_SCORES_PROFITABLE = "Contact everybody: even the lowest scores hold enough good customers to pay."
    NO_SIGNAL_EVERYBODY = "Contact everybody: the scorer does not tell good customers from the rest."
    NO_SIGNAL_NOBODY = "Contact nobody: the scorer does not tell good customers from the rest."
    INVERTED_GAINS_EVERYBODY = (
        "Contact everybody: a contact gains more from other customers than from good ones, so no cut helps."
    )
    INVERTED_GAINS_NOBODY = (
        "Contact nobody: a contact gains more from other customers than from good ones, so no cut helps."
    )


class SkippedTopPercentNote(Note):
    """One class is empty at this definition of a good customer."""

    code = "study.skipped_top_percent"
    top_percent: float


class Score(Schema):
    """One scorer's scores for the customers profiled in one period, sorted by `top_percent` and customer code."""

    top_percent: np.float64
    customer: np.int32 = column(ge=0)
    score: np.float64 = column(ge=0, lt=1)


class Coefficient(Schema):
    """A linear scorer's weights on the scaled components, and its `intercept`."""

    scorer: Text
    top_percent: np.float64
    component: Text
    weight: np.float64


class Case(Schema):
    """One scorer, one definition of "good", and one set of economics: `campaign`, or `a` to `d` of figure 4.4."""

    scorer: Text
    top_percent: np.float64 = column(gt=0, lt=100)
    scenario: Text


class Threshold(Case):
    uplift_bad: np.float64
    uplift_good: np.float64
    cost: np.float64  # ν, with the coupon
    margin: np.float64
    alpha: np.float64 = column(gt=0)
    beta: np.float64 = column(gt=0)
    fit_error: np.float64 = column(ge=0)  # root mean square, in shares of a class
    good_share: np.float64 = column(gt=0, lt=1)  # λ
    theta_bad: np.float64
    theta_good: np.float64
    gamma_bad: np.float64
    gamma_good: np.float64
    precision_star: np.float64 = column(nullable=True)
    recall_star: np.float64 = column(ge=0, le=1)
    z_star: np.float64 = column(ge=0, le=1)
    z_default: np.float64 = column(ge=0, le=1)
    reason: Text  # a `ThresholdReason`


class Outcome(Case):
    """What contacting everybody who scored at least `z` would have done."""

    z: np.float64 = column(ge=0, le=1)
    contacts: np.int64
    x_bb: np.int64  # table 1.1: predicted, then realised
    x_bg: np.int64
    x_gb: np.int64
    x_gg: np.int64
    recall: np.float64 = column(nullable=True)
    precision: np.float64 = column(nullable=True)
    accuracy: np.float64
    delta_v: np.float64
    profit: np.float64


class Backtest(Outcome):
    rule: Text = column(isin=["default", "z_star", "hindsight"])


class Cell(Schema):
    """Figures 4.2 and 4.3: those at or above `z` in each class, counted and fitted."""

    scorer: Text
    top_percent: np.float64
    z: np.float64
    bad: np.int64  # X_B; x_BB is this minus x_GB
    good: np.int64
    x_gb: np.int64
    x_gg: np.int64
    fitted_gb: np.float64
    fitted_gg: np.float64


class Revenue(Schema):
    """Table 4.2, as the paper computes it: means over the period's own buyers."""

    period: Text
    top_percent: np.float64
    theta_bad: np.float64 = column(nullable=True)
    theta_good: np.float64 = column(nullable=True)


class ScorerSummary(Record):
    """One scorer on the campaign's own terms: as fitted on II→III, and as back-tested on III→IV."""

    scorer: str
    alpha: float
    beta: float
    z_star: float
    z_default: float
    reason: str
    delta_v_at_z_star: float
    delta_v_at_default: float


class StudySummary(Record):
    periods: Periods
    active_customers: tuple[int, ...]  # in Periods I to IV
    components: ComponentSummary
    top_percent: float
    scorers: tuple[ScorerSummary, ...]
    notes: tuple[AnyNote, ...]
