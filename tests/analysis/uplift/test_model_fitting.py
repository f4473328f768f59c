from datetime import date

import numpy as np
import pandas as pd
import pytest
from trials import ASSUMED, SOAP, TEA, TrialShop

from tillwise.analysis.uplift.effect_scoring import estimate_list_effect, predict_effects
from tillwise.analysis.uplift.model_fitting import fit_uplift_model
from tillwise.analysis.uplift.model_inputs import build_effect_inputs, flag_untested
from tillwise.report.messages import render_note
from tillwise.schemas import uplift_notes as notes
from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.uplift_records import AssumedUplifts, Responders, UpliftModel
from tillwise.services.uplift_model import build_responder_table


def compute_uplift(model, customers, action_index=0):
    return predict_effects(model, customers)[:, action_index].sum() / customers.spend_bad.sum()


def estimate_effect_on_all(model, customers):
    return estimate_list_effect(model, customers, np.zeros(len(customers), int))


def test_without_campaigns_the_effect_is_the_assumed_one_with_a_wide_interval():
    model = UpliftModel(assumed={"a": AssumedUplifts(bad=0.01, good=0.05), "b": AssumedUplifts(bad=0, good=0.1)})
    customers = pd.DataFrame({"spend_bad": [100.0, 0], "spend_good": [200.0, 1000]})
    assert predict_effects(model, customers).tolist() == [[11, 20], [50, 100]]

    total = estimate_list_effect(model, customers, np.array([-1, 1]))
    assert (total.mean, total.assumed, total.measured_share, total.untested_share) == (100, 100, 0, 1)
    assert total.low <= 0
    assert total.high > 250
    assert total.notes == (notes.UntestedActionNote(action="b"),)
    assert estimate_list_effect(model, customers, np.array([-1, 1]), level_spread=0.5).spread > total.spread
    assert estimate_list_effect(model, customers, np.array([-1, -1])).high == 0


def test_a_tiny_campaign_stays_near_the_prior_and_an_untested_action_on_another_channel_equals_it():
    shop = TrialShop().add_campaign(270, is_member=np.arange(4000) < 20)
    model, customers = shop.fit_model(ASSUMED | {"call": AssumedUplifts(bad=0.2, good=0.2, channel="phone")})
    assert compute_uplift(model, customers) == pytest.approx(0.05, abs=0.07)  # the raw estimate's error is 0.4
    assert predict_effects(model, customers)[:, 1].tolist() == (0.2 * customers.spend_bad).tolist()
    assert estimate_effect_on_all(model, customers).measured_share < 0.2


def test_campaigns_without_an_effect_override_the_prior_and_give_one_segment():
    shop = TrialShop(8000).add_campaign(210).add_campaign(240).add_campaign(270)
    model, customers = shop.fit_model({"letter": AssumedUplifts(bad=0.2, good=0.2)})
    assert abs(compute_uplift(model, customers)) < 0.02
    assert model.learnt_from == ("campaign 1", "campaign 2", "campaign 3")
    assert build_responder_table(model, customers).group.tolist() == ["Everybody"]


@pytest.mark.parametrize("component", ["visits", "ticket"])
def test_an_uplift_in_either_component_is_recovered(component):
    shop = TrialShop()
    effect = {"extra_visits": 0.2 * shop.visit_rate} if component == "visits" else {"ticket_uplift": 0.2}
    model, customers = shop.add_campaign(180, days=60, **effect).add_campaign(285, days=15, **effect).fit_model()
    total = estimate_effect_on_all(model, customers)
    assert compute_uplift(model, customers) == pytest.approx(0.2, abs=0.06)
    assert total.low < 0.2 * customers.spend_bad.sum() < total.high
    assert total.measured_share > 0.9
    assert total.mean == pytest.approx(predict_effects(model, customers).sum())


def test_the_responding_buyers_of_a_category_become_a_segment():
    shop = TrialShop()
    for start in (240, 270):
        shop.add_campaign(start, extra_visits=0.8 * shop.is_parent)
    model, customers = shop.fit_model()
    extra_visits = predict_effects(model, customers)[:, 0] / shop.ticket[customers.customer]
    is_parent = shop.is_parent[customers.customer]
    assert extra_visits[is_parent].mean() == pytest.approx(0.8, abs=0.2)
    assert extra_visits[~is_parent].mean() == pytest.approx(0, abs=0.2)

    best = Responders.validate(build_responder_table(model, customers)).iloc[0]
    assert best.group == "Those who buy Nappies"
    assert best.effect == pytest.approx(0.8 * shop.ticket.mean(), rel=0.25)
    assert 0 < best.effect_low < best.effect < best.effect_high


def test_a_negative_effect_is_recovered():
    shop = TrialShop().add_campaign(240, ticket_uplift=-0.2).add_campaign(270, ticket_uplift=-0.2)
    assert compute_uplift(*shop.fit_model()) == pytest.approx(-0.2, abs=0.05)


def test_unequal_propensities_cause_no_bias():
    shop = TrialShop(8000)
    shop.add_campaign(270, propensity=np.where(shop.visit_rate > 1.5, 0.9, 0.2))
    assert abs(compute_uplift(*shop.fit_model())) < 0.06


def test_extrapolation_to_other_customers_and_to_more_days_is_noted():
    shop = TrialShop()
    model, customers = shop.add_campaign(285, days=15, is_member=shop.visit_rate > 2.5).fit_model()
    features = build_effect_inputs(model, "letter", customers).features
    is_untested = flag_untested(model.action_models["letter"], features)
    visit_rate = shop.visit_rate[customers.customer]
    assert is_untested[visit_rate < 0.5].mean() > 0.9
    assert is_untested[visit_rate > 3].mean() < 0.2

    customer_note, length_note = estimate_effect_on_all(model, customers).notes
    assert "unlike the members" in render_note(customer_note)
    assert "at most 15 days" in render_note(length_note)


def test_the_members_of_a_campaign_are_not_unlike_its_members_a_month_later():
    shop = TrialShop(1500).add_campaign(270, propensity=0.9)
    total = estimate_effect_on_all(*shop.fit_model())
    assert total.untested_share < 0.02
    assert total.notes == ()


def test_a_new_variant_starts_from_who_responded_to_a_similar_action():
    shop = TrialShop()
    shop.add_campaign(240, extra_visits=0.8 * shop.is_parent)
    model, customers = shop.fit_model(ASSUMED | {"variant": ASSUMED["letter"]})
    extra_visits = predict_effects(model, customers)[:, 1] / shop.ticket[customers.customer]
    is_parent = shop.is_parent[customers.customer]
    assert 0.3 < extra_visits[is_parent].mean() < 0.8
    assert extra_visits[~is_parent].mean() < 0.15

    total = estimate_list_effect(model, customers, np.where(is_parent, 1, -1))
    assert total.low < 0.2 * total.mean  # it may still fail
    assert total.measured_share == 0
    (note,) = total.notes
    assert 'inferred from "letter"' in render_note(note)
    assert set(build_responder_table(model, customers).action) == {"letter"}


def test_an_effect_that_has_ended_is_forecast_below_its_average():
    shop = TrialShop()
    for start in range(60, 300, 30):
        uplift = 0.5 if start < 180 else 0.0
        shop.add_campaign(start, extra_visits=uplift * shop.visit_rate)
    assert compute_uplift(*shop.fit_model()) < 0.12


def test_a_duplicated_campaign_does_not_narrow_the_interval():
    def compute_interval_width():
        table = build_responder_table(*shop.fit_model())
        return (table.uplift_high - table.uplift_low).mean()

    shop = TrialShop().add_campaign(270, ticket_uplift=0.2)
    original_width = compute_interval_width()
    shop.campaigns.append(shop.campaigns[0].model_copy(update={"name": "duplicate"}))
    shop.members.append(shop.members[0].assign(campaign=np.int32(1)))
    assert compute_interval_width() > 0.85 * original_width


def test_an_effect_on_the_goal_is_recovered_when_total_spend_is_unchanged():
    shop = TrialShop().add_campaign(240).add_campaign(270)
    lines = shop.lines
    for members, start in zip(shop.members, (240, 270), strict=True):
        is_treated = lines.day.between(start, start + 29) & members.action.notna().to_numpy()[lines.customer]
        lines.loc[is_treated & (lines.category == SOAP), "category"] = TEA
    lines["goal_spend"] = (lines.amount * MONEY_UNIT * (lines.category == TEA)).astype(np.int64)
    examples, customers = shop.compute_features()
    customers["spend_bad"] *= np.where(shop.is_parent[customers.customer], 0.4, 1) / 3
    model = fit_uplift_model(ASSUMED, shop.plan, examples, customers)
    assert 0.5 < compute_uplift(model, customers) < 1.2


def test_each_unusable_campaign_is_listed_with_its_reason():
    shop = TrialShop(300)
    shop.add_campaign(0)
    shop.add_campaign(100, action="call")
    shop.add_campaign(200, propensity=1.0)
    shop.add_campaign(290)
    model, customers = shop.fit_model()
    assert model.unused_campaigns == {
        "campaign 1": notes.NoMemberHistoryNote(first_day=date(1970, 1, 1)),
        "campaign 2": notes.NoMatchingActionNote(actions=["call"]),
        "campaign 3": notes.TooFewMembersNote(min_group_size=5),
        "campaign 4": notes.UnfinishedCampaignNote(end=date(1970, 11, 16)),
    }
    assert UpliftModel.model_validate_json(model.model_dump_json()) == model
    assert model.learnt_from == ()
    assert compute_uplift(model, customers) == pytest.approx(0.05)
    assert Responders.validate(build_responder_table(model, customers)).empty


def test_one_control_group_serves_two_actions():
    shop = TrialShop(6000).add_campaign(270, propensity=0.7, ticket_uplift=0.3)
    members = shop.members[0]
    members["action"] = members.action.mask(members.action.isna() & (members.customer % 2 == 0), "call")
    members[["control_propensity", "propensity_call"]] = 0.15
    model, customers = shop.fit_model(ASSUMED | {"call": ASSUMED["letter"]})
    assert compute_uplift(model, customers) == pytest.approx(0.26, abs=0.09)
    assert compute_uplift(model, customers, action_index=1) == pytest.approx(0, abs=0.09)


def test_the_model_is_independent_of_the_buckets_and_round_trips_through_json():
    shop = TrialShop(1000).add_campaign(240, extra_visits=0.3).add_campaign(270, extra_visits=0.3)
    model, customers = shop.fit_model()
    bucketed_model, _ = shop.fit_model(bucket_count=3)
    assert bucketed_model == model
    assert UpliftModel.model_validate_json(model.model_dump_json()) == model
    assert predict_effects(model, customers[::3]).tolist() == predict_effects(model, customers)[::3].tolist()


def test_discounts_deducted_from_the_sales_are_not_a_negative_effect():
    shop = TrialShop().add_campaign(270, ticket_uplift=-0.2)
    members = shop.members[0]
    members["discount"] = members.action.notna() * 0.2 * (shop.visit_rate * shop.ticket).mean()
    assert abs(compute_uplift(*shop.fit_model())) < 0.05


def test_a_campaign_without_purchases_leaves_the_prior_unchanged():
    shop = TrialShop(300).add_campaign(250)
    shop.lines = shop.lines[~shop.lines.day.between(250, 279)]
    model, customers = shop.fit_model()
    assert compute_uplift(model, customers) == pytest.approx(0.05)
    assert model.unused_campaigns == {"campaign 1": notes.NoMemberPurchasesNote()}
