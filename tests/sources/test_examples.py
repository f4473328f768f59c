from datetime import date

import pandas as pd
import pytest

from tillwise.config.settings import load_settings
from tillwise.runtime.errors import UserError
from tillwise.sources.examples import continue_drugstore, write_complete_journey, write_drugstore

LAST_DAY = date(2002, 8, 10)


def read_sales(directory):
    return pd.concat(map(pd.read_csv, sorted((directory / "sales").iterdir())), ignore_index=True)


def test_daily_files_and_a_continued_shop_hold_the_same_sales_as_monthly_files(tmp_path):
    write_drugstore(tmp_path / "monthly", customers=500, last_day=LAST_DAY)
    write_drugstore(tmp_path / "daily", customers=500, last_day=LAST_DAY, daily=True)
    write_drugstore(tmp_path / "continued", customers=500, last_day=date(2002, 7, 20))
    continue_drugstore(tmp_path / "continued", LAST_DAY)

    assert [len(list((tmp_path / name / "sales").iterdir())) for name in ("monthly", "daily")] == [2, 41]
    for other in ("daily", "continued"):
        pd.testing.assert_frame_equal(read_sales(tmp_path / other), read_sales(tmp_path / "monthly"))


def test_a_tiny_shops_settings_name_only_categories_that_it_sold(tmp_path):
    settings = load_settings(write_drugstore(tmp_path, customers=10, last_day=LAST_DAY))
    sold_categories = set(read_sales(tmp_path).merge(pd.read_csv(settings.products.path)).category)
    assert settings.profiles.focus_categories
    assert {*settings.exclude.categories, *settings.profiles.focus_categories} <= sold_categories


def test_nothing_is_replaced(tmp_path):
    settings = write_drugstore(tmp_path, customers=50, last_day=LAST_DAY)
    settings.write_text("# mine")

    assert write_drugstore(tmp_path, customers=50, last_day=LAST_DAY) == settings
    with pytest.raises(UserError, match="never replaced"):
        write_drugstore(tmp_path, customers=60, last_day=LAST_DAY)
    with pytest.raises(UserError, match="in their past"):
        continue_drugstore(tmp_path, LAST_DAY)
    assert settings.read_text() == "# mine"


def test_only_a_simulated_shop_is_continued(tmp_path):
    with pytest.raises(UserError, match="not a simulated drugstore"):
        continue_drugstore(tmp_path, LAST_DAY)
    assert not list(tmp_path.iterdir())


def test_the_complete_journey_has_the_columns_that_its_settings_name(tmp_path):
    settings = load_settings(write_complete_journey(tmp_path))
    for table in (settings.transactions, settings.products, settings.customers):
        assert set(table.columns.model_dump(exclude_none=True).values()) <= set(pd.read_parquet(table.path))


def test_branches_and_brands_are_in_the_files_and_the_settings_and_a_continued_shop_keeps_them(tmp_path):
    settings = load_settings(
        write_drugstore(tmp_path, customers=50, last_day=date(2002, 7, 20), branches=2, brands=True)
    )
    continue_drugstore(tmp_path, LAST_DAY)
    assert set(read_sales(tmp_path)[settings.transactions.columns.store]) == {"S1", "S2"}
    products = pd.read_csv(settings.products.path)
    assert (products[settings.products.columns.brand] == products.name.str.split().str[0]).all()
