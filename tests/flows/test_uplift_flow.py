from datetime import date

import numpy as np
import pandas as pd
import pytest
from flow_runner import computed_task_names, run_in_flow

from tillwise.analysis.simulation.responders import Promotion
from tillwise.analysis.uplift.effect_scoring import predict_effects
from tillwise.config.settings import load_settings
from tillwise.flows.forecast_steps import submit_forecast_training, submit_forecasts
from tillwise.flows.uplift_learning import learn_uplift
from tillwise.schemas.forecast_records import Forecasts, Goal
from tillwise.schemas.uplift_records import AssumedUplifts, PastCampaign, PastMember
from tillwise.services.forecasts import read_forecast_table
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.uplift_model import join_uplift_features, load_uplift_model
from tillwise.sources.examples import continue_drugstore, write_drugstore
from tillwise.storage import store
from tillwise.tasks.profile_building import split_periods

JUNE = PastCampaign(name="june", start=date(2003, 6, 1), end=date(2003, 6, 30))
ASSUMED = {
    "postcard": AssumedUplifts(bad=0.01, good=0.05),
    "email": AssumedUplifts(bad=0.01, good=0.01, channel="email"),
}


def store_members(ledger, contacted_ids):
    is_contacted = store.read_frame(ledger.customers).customer.isin(contacted_ids)
    columns = {
        "campaign": np.int32(0),
        "customer": is_contacted.index.astype(np.int32),
        "action": pd.Series("postcard", is_contacted.index, "str").where(is_contacted),
        "control_propensity": 0.5,
        "propensity_postcard": 0.5,
        "propensity_email": 0.0,
    }
    return store.write_table(pd.DataFrame(columns), PastMember)


@pytest.mark.slow
@pytest.mark.usefixtures("opened_store")
def test_the_flow_recovers_a_simulated_uplift_with_and_without_a_goal(tmp_path):
    settings = load_settings(write_drugstore(tmp_path, customers=3000, last_day=date(2003, 5, 31)))
    contacted_ids = pd.read_csv(tmp_path / "customers.csv", dtype=str).card[::2].tolist()
    continue_drugstore(tmp_path, JUNE.end, [Promotion(contacted_ids, JUNE.start, JUNE.end, 0.8)])
    ledger = update_ledger(settings)
    members = store_members(ledger, contacted_ids)

    def forecast_spend(goal):
        periods = split_periods(ledger.days, settings.periods, ())
        forecaster = submit_forecast_training(ledger, periods, 10, 0, goal).result()
        return Forecasts.from_forecaster(forecaster, submit_forecasts(ledger, forecaster, goal).result())

    for goal in (None, Goal(categories=range(30))):
        forecasts = run_in_flow(forecast_spend, goal)
        untrained = run_in_flow(learn_uplift, ledger, forecasts, ASSUMED, [], None, level=1)
        assert not load_uplift_model(untrained).action_models
        assert not computed_task_names

        stored = run_in_flow(learn_uplift, ledger, forecasts, ASSUMED, [JUNE], members, level=1, goal=goal)
        model = load_uplift_model(stored)
        forecast = read_forecast_table(forecasts)
        spend = forecast[["customer"]].assign(spend_bad=forecast.bad_v, spend_good=forecast.good_v)
        total_effects = predict_effects(model, join_uplift_features(stored, spend)).sum(axis=0)
        assert total_effects / (forecast.bad_v + forecast.good_v).sum() == pytest.approx([0.7, 0.01], rel=0.3)
        assert model.learnt_from == ("june",)
        assert "Basic cosmetics" in model.categories
        assert set(settings.exclude.categories).isdisjoint(model.categories)
        assert store.read_frame(stored.responders).customers.sum() == len(forecast)
