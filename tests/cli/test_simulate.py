"""Simulating the effect of launched campaigns."""

import re
from datetime import date

import pandas as pd
import pytest
from project_fixtures import copy_project_with_run

from tillwise.runtime.errors import UserError
from tillwise.services.launch import launch_campaign
from tillwise.services.simulate_campaigns import simulate_campaigns

pytestmark = pytest.mark.slow


def create_shop_with_campaign(directory):
    shop, run = copy_project_with_run(directory)
    launch_campaign(run, "july", date(2003, 7, 1), date(2003, 7, 31))
    return shop


def read_july_sales(shop):
    return pd.concat(map(pd.read_csv, sorted((shop / "sales").glob("2003-07*"))), ignore_index=True)


def test_a_campaign_keeps_its_effect_while_the_shop_is_continued_week_by_week(tillwise, tmp_path):
    whole = create_shop_with_campaign(tmp_path / "whole")
    weekly = create_shop_with_campaign(tmp_path / "weekly")
    _, (effect,) = simulate_campaigns([whole / "campaigns/july"], 0.5, {None: "regulars"})

    options = "--uplift", "contact=0.5", "--responders", "regulars", "--until", "2003-07-07"
    assert "24 days to go" in tillwise("simulate", "campaign", "campaigns/july", *options, cwd=weekly).stdout
    output = tillwise("simulate", "continue", ".", "--until", "2003-07-31", cwd=weekly).stdout

    pd.testing.assert_frame_equal(read_july_sales(weekly), read_july_sales(whole))
    assert f"¥{effect.caused / effect.contacts:,.0f} per customer contacted." in output
    assert "Next: tillwise measure campaigns/july" in output
    assert not re.search(r"2000\d{6}", (weekly / "simulation.json").read_text())


def test_invalid_arguments_are_refused_and_add_no_sale(tillwise, tmp_path):
    shop = create_shop_with_campaign(tmp_path)
    directories = [shop / "campaigns/july"]
    for arguments, expected_message in [
        ((1.5,), "from 0 to 1"),
        (({"contcat": 0.1, None: 0},), 'Did you mean "contact"'),
        (({"email": 0.1},), "Add --uplift contact="),
        ((0.1, {None: "lapsing"}), 'Did you mean "lapsed"'),
        ((0.1, None, date(2003, 6, 1)), "in their past"),
    ]:
        with pytest.raises(UserError, match=expected_message):
            simulate_campaigns(directories, *arguments)
    assert not list((shop / "sales").glob("2003-07*"))
    simulate_campaigns(directories, 0.1)
    with pytest.raises(UserError, match="in their past"):
        simulate_campaigns(directories, 0.1, until=date(2003, 9, 1))
