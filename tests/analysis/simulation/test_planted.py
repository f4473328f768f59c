import pandas as pd
import pytest
from choice_lists import compute_distances

from tillwise.analysis.simulation.planted import plant_option_model, plant_product_model
from tillwise.runtime.errors import UserError


def compute_distance_table(planted, distance):
    distance_table = compute_distances(planted.buyers, planted.products, distance == "manhattan")
    return pd.DataFrame(distance_table, planted.buyers.index, planted.products.index)


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
def test_each_customer_buys_their_nearest_products(distance):
    planted = plant_product_model(dimensions=3, customers=20, products=50, bought=(4, 9), distance=distance)
    distance_table = compute_distance_table(planted, distance)
    for customer, bought in planted.sales.groupby("customer")["product"]:
        assert 4 <= len(bought) <= 9
        assert set(bought) == set(distance_table.loc[customer].nsmallest(len(bought)).index)


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
def test_each_customer_takes_the_nearest_option_or_nothing(distance):
    planted = plant_option_model(customers=30, categories=5, options=3, nothing=True, distance=distance)
    distance_table = compute_distance_table(planted, distance)
    assert 0 < len(planted.sales) < 30 * 5
    for _, lines in planted.sales.groupby("category"):
        assert (
            distance_table.loc[lines.customer, lines["product"].unique()].idxmin(axis=1).tolist()
            == lines["product"].tolist()
        )


@pytest.mark.parametrize("parameters", [{"products": 10, "bought": (5, 11)}, {"bought": (9, 4)}, {"customers": 10**6}])
def test_an_impossible_or_enormous_list_is_refused(parameters):
    with pytest.raises(UserError):
        plant_product_model(**parameters)
