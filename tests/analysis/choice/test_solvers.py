"""Tests every model, distance and solver on simulated lists with planted coordinates."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from choice_lists import build_sales_list, compute_distances, get_confusion_cells, get_points, recount_confusion_cells

from tillwise.analysis import kernels
from tillwise.analysis.choice.fitting import fit_space
from tillwise.analysis.simulation.planted import plant_option_model, plant_product_model
from tillwise.config.choice_settings import SolverSettings
from tillwise.library import ChoiceSettings, ChoiceSpace, recovery
from tillwise.schemas.choice_tables import Design

NO_FILTERS = {"min_products": 1, "min_buyers": 1}
SOLVERS = [
    ({"objective": "fit"}, 0.01),
    ({"objective": "predict"}, 0.01),
    ({"solver": "network", "runs": 1, "cycles": 400}, 0.3),
]


def fit_choice_space(sales, **settings):
    return ChoiceSpace.fit(sales, ChoiceSettings(**settings))


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("solver", "max_error"), SOLVERS)
def test_a_planted_product_model_is_recovered(solver, max_error, distance):
    planted = plant_product_model(customers=120, products=200, bought=(40, 60), distance=distance)
    space = fit_choice_space(planted.sales, dimensions=2, radius="fitted", distance=distance, **solver)
    assert get_confusion_cells(space.counts) == recount_confusion_cells(
        planted.sales, space.buyers, space.products, distance == "manhattan"
    )
    assert space.counts.error <= max_error
    assert recovery(planted.buyers, space.buyers.set_index("buyer")).explained > 0.9


@pytest.mark.parametrize("distance", ["euclidean", "manhattan"])
@pytest.mark.parametrize("solver", [solver for solver, _ in SOLVERS])
def test_a_planted_option_model_is_recovered(solver, distance):
    planted = plant_option_model(customers=150, categories=20, options=3, distance=distance)
    space = fit_choice_space(planted.sales, model="option", dimensions=2, distance=distance, **NO_FILTERS, **solver)
    distance_matrix = compute_distances(get_points(space.products), get_points(space.buyers), distance == "manhattan")
    nearest = (
        pd.DataFrame(distance_matrix, space.products["product"], space.buyers.buyer)
        .groupby(space.products.category.array)
        .idxmin()
    )
    chosen = planted.sales.pivot(index="category", columns="customer", values="product").loc[nearest.index]
    mismatch_count = (nearest != chosen).sum(axis=None)
    assert space.counts.only_reality == space.counts.only_model == mismatch_count
    assert space.held_out.space.error < space.held_out.popular.error / 2


def test_proportional_radii_are_proportional_for_light_buyers_too():
    planted = plant_product_model(customers=150, products=300, bought=(20, 60))
    buyers = fit_choice_space(planted.sales, objective="fit", dimensions=3, min_products=30).buyers
    assert buyers.light.any()
    assert (buyers.radius / buyers.products).to_numpy() == pytest.approx(buyers.radius[0] / buyers.products[0])


def test_light_buyers_are_recovered_without_moving_the_products():
    planted = plant_product_model(customers=250, products=400, bought=(5, 70))
    settings = {"objective": "fit", "radius": "fitted", "dimensions": 2, "min_products": 30}
    space = fit_choice_space(planted.sales, **settings)
    light = space.buyers[space.buyers.light].set_index("buyer")
    assert recovery(planted.buyers, light).explained > 0.95
    heavy_only_space = fit_choice_space(planted.sales[~planted.sales.customer.isin(light.index)], **settings)
    assert (
        get_points(heavy_only_space.products.sort_values("product"))
        == get_points(space.products.sort_values("product"))
    ).all()


@pytest.mark.slow
@pytest.mark.parametrize("dimensions", [2, 4, 6])
@pytest.mark.parametrize("products", [400, 3000])
def test_the_planted_dimension_is_found(dimensions, products):
    planted = plant_product_model(dimensions=dimensions, customers=200, products=products, bought=(40, 60))
    space = fit_choice_space(planted.sales)
    assert abs(space.dimensions - dimensions) <= 1
    assert space.trials.dimensions[space.trials.chosen].tolist() == [space.dimensions]


def test_a_shuffled_list_is_fitted_far_worse():
    space = fit_choice_space(
        plant_product_model(customers=120, products=200, bought=(40, 60)).sales, objective="fit", dimensions=2
    )
    assert space.shuffled.naive_errors == space.counts.naive_errors
    assert space.shuffled.error > 0.7 > 0.1 > space.counts.error


def test_of_several_runs_the_best_is_kept():
    sales = plant_product_model(customers=60, products=100, bought=(20, 30)).sales
    space = fit_choice_space(sales, solver="network", runs=3, cycles=100, dimensions=2)
    last_cycles = space.cycles.groupby("run").last()
    assert last_cycles.kept.tolist() == (last_cycles.index == last_cycles.error.idxmin()).tolist()
    assert space.counts.error == last_cycles.error.min()


@pytest.mark.parametrize("design", [Design(dimensions=4, popularity_axis=True), Design(dimensions=3)])
def test_the_number_of_threads_changes_no_coordinate(monkeypatch, design):
    sales = build_sales_list(np.random.default_rng(0).random((2000, 800)) < 0.08)

    def fit_products(thread_count, seed):
        with ThreadPoolExecutor(thread_count) as pool:
            monkeypatch.setattr(kernels, "_get_thread_pool", lambda: pool)
            return fit_space(sales, design, SolverSettings(cycles=5), seed, record_curve=False).space.products

    assert (fit_products(1, seed=0) == fit_products(5, seed=0)).all()
    assert (fit_products(1, seed=0) != fit_products(1, seed=1)).any()
