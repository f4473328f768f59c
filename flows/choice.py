"""The choice flow: fits the choice space and the ranker concurrently, and then ranks each customer's products."""

from prefect import flow, unmapped

from tillwise.flows.ranking_steps import collect_buyers, submit_product_ranker
from tillwise.schemas.choice_handoffs import Choice
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.stored_offers import RankerTraining
from tillwise.services.choice_assembly import (
    can_train_ranker,
    has_separate_customers,
    list_choice_files,
    require_products,
    resolve_buyer,
    select_ranking_space,
    summarize_choice,
)
from tillwise.tasks.choice_list import build_sales_list, create_catalogue, lay_out_line
from tillwise.tasks.choice_space import (
    choose_design,
    concatenate_points,
    embed_bucket,
    fit_model,
    fit_shuffled_list,
    map_products,
)
from tillwise.tasks.flow_states import convert_errors_to_state
from tillwise.tasks.options import FLOW_OPTIONS
from tillwise.tasks.product_ranking import join_rankings, rank_products, resolve_offer_rules


@flow(name="choice", flow_run_name="Map who buys what", validate_parameters=False, **FLOW_OPTIONS)
@convert_errors_to_state
def choice(ledger: Ledger, run: RunContext) -> Choice:
    """Embed buyers and products in one space, and rank products for each customer."""
    settings = run.settings.choice
    seed = run.settings.seed
    products = require_products(ledger)
    buyer = resolve_buyer(ledger, settings)
    buckets = collect_buyers(ledger, buyer)
    customers_are_separate = has_separate_customers(ledger, buyer)
    customers = collect_buyers(ledger, "customer") if customers_are_separate else buckets
    catalogue = create_catalogue(buckets, products, ledger.categories)
    rules = resolve_offer_rules(catalogue, run.settings)

    listing = build_sales_list(buckets, products, settings.list_settings)
    line = lay_out_line(buckets, catalogue, settings.line) if settings.line else None
    training_future = submit_product_ranker(ledger, customers, catalogue, seed) if can_train_ranker(ledger) else None
    selection = choose_design(listing.sales_list, settings.dimensions, settings.solver_settings, seed)
    shuffled_future = fit_shuffled_list.submit(listing.sales_list, selection.design, settings.solver_settings, seed)
    fit = fit_model(listing.sales_list, selection.design, settings.solver_settings, seed)
    tables_future = map_products.submit(fit.model, catalogue, settings.clusters, settings.neighbours)
    point_futures = embed_bucket.map(buckets, unmapped(fit.model))

    training = training_future.result() if training_future else RankerTraining()
    space = select_ranking_space(fit.model, training.ranker, settings, ignore_buyer_ids=customers_are_separate)
    ranking_futures = rank_products.map(
        customers,
        unmapped(training.ranker),
        unmapped(space),
        unmapped(catalogue),
        unmapped(rules),
        unmapped(settings.recommendations),
    )
    buyer_points = concatenate_points(tuple(point_futures.result()))
    product_tables = tables_future.result()
    rankings = join_rankings(customers, tuple(ranking_futures.result()), products)

    summary = summarize_choice(
        settings=settings,
        buyer=buyer,
        buckets=buckets,
        listing=listing,
        selection=selection,
        fit=fit,
        shuffled_counts=shuffled_future.result(),
        product_tables=product_tables,
        line=line,
        training=training,
    )
    files = list_choice_files(
        buyer_points=buyer_points,
        selection=selection,
        fit=fit,
        product_tables=product_tables,
        line=line,
        rankings=rankings,
    )
    return Choice(
        customers=customers,
        ranker=training.ranker,
        ranking_space=space,
        rules=rules,
        catalogue=catalogue,
        summary=summary,
        files=files,
    )
