import numpy as np
import pandas as pd
from trials import ASSUMED, TrialShop

from tillwise.analysis.campaign.propensity_rule import compute_information, compute_propensities
from tillwise.analysis.uplift.effect_scoring import predict_effects
from tillwise.analysis.uplift.information_value import predict_information_values
from tillwise.schemas.uplift_records import UpliftModel

UNTRAINED_MODEL = UpliftModel(assumed=ASSUMED)


def simulate_customers(count):
    spend = np.random.default_rng(0).gamma(1.5, 20, count)
    return pd.DataFrame({"spend_bad": spend, "spend_good": 0.0, "ticket": 20.0, "ticket_visit_count": 5.0})


def compute_randomized_share(model, customers, break_even_effect):
    """Return the design's information, as a share of that of randomising every customer evenly."""
    break_even_effects = np.full((len(customers), 1), float(break_even_effect))
    values = predict_information_values(model, customers, break_even_effects)
    propensities = compute_propensities(predict_effects(model, customers) - break_even_effects, values)
    return 4 * compute_information(propensities).mean()


def test_a_first_campaign_randomises_only_if_the_decision_is_in_doubt():
    customers = simulate_customers(20_000)
    assert compute_randomized_share(UNTRAINED_MODEL, customers, break_even_effect=1.5) > 0.4
    assert compute_randomized_share(UNTRAINED_MODEL, customers, break_even_effect=200) == 0


def test_a_shop_too_small_to_learn_randomises_less():
    small, large = (compute_randomized_share(UNTRAINED_MODEL, simulate_customers(count), 1.5) for count in (20, 20_000))
    assert small < large / 2


def test_randomisation_falls_once_campaigns_have_settled_the_decision():
    shop = TrialShop().add_campaign(210, extra_visits=0.5).add_campaign(240, extra_visits=0.5)
    model, customers = shop.fit_model()
    share_before = compute_randomized_share(UNTRAINED_MODEL, customers, break_even_effect=1.5)
    assert compute_randomized_share(model, customers, break_even_effect=1.5) < min(0.25, share_before)
    assert compute_randomized_share(model, customers, break_even_effect=10) > 0.25  # about the true effect


def test_values_are_zero_where_forbidden_and_independent_of_the_row_order():
    customers = simulate_customers(5000)
    break_even_effects = np.where(customers[["spend_bad"]] > 40, np.nan, 1.0)
    values = predict_information_values(UNTRAINED_MODEL, customers, break_even_effects)
    assert ((values > 0) == ~np.isnan(break_even_effects)).all()
    reversed_values = predict_information_values(UNTRAINED_MODEL, customers[::-1], break_even_effects[::-1])
    np.testing.assert_allclose(reversed_values[::-1], values)
    assert not predict_information_values(UNTRAINED_MODEL, customers, break_even_effects * np.nan).any()
