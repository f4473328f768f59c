"""Allocates coupons from a notebook's own frames."""

from collections.abc import Collection, Iterable

import pandas as pd
from pydantic import ValidationError

from tillwise.analysis.offers.coupon_allocation import assign_coupons
from tillwise.analysis.offers.coupon_catalogue import CouponCatalogue
from tillwise.analysis.offers.eligibility import build_offer_rules
from tillwise.config.coupons import CouponTerms
from tillwise.library.frame_sales import FrameSales, build_recipients, validate_columns
from tillwise.runtime.errors import UserError
from tillwise.sources.offer_files import parse_coupons, read_coupon_frame


def allocate_coupons(
    sales: pd.DataFrame,
    coupons: pd.DataFrame,
    customers: Iterable[object],
    *,
    days: int,
    per_customer: int = CouponTerms().per_customer,
    redemption_rate: float = CouponTerms().redemption_rate,
    budget: float | None = None,
    never_offer: Collection[object] = (),
    products: pd.DataFrame | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Give customers the coupons that they are likeliest to use, within each coupon's stock.

    Args:
        sales: As for `ChoiceSpace`, with `customer` and `date`. With an `age` column, young customers get no coupon
            for age-restricted goods.
        coupons: Has the columns of a run's coupon file.
        customers: The recipients' ids, in order of priority.
        days: The campaign's length. It starts just after the sales.
        per_customer: The maximum number of coupons for one customer.
        redemption_rate: Redemptions per holder who would buy the coupon's products anyway.
        budget: A limit on the total expected cost, in currency units.
        never_offer: Product ids and categories that a coupon must not name.
        products: The product table, with `product` and optionally `brand` and `category`. A line of `coupons` for
            products in it that never sold is skipped.
        seed: Seeds the ranker's training.

    Returns:
        `customer`, `rank`, `coupon`, the `chance` of a redemption, and its `expected_cost` to the shop in currency
        units. `attrs["skipped_lines"]` is the number of skipped lines.

    Raises:
        UserError: A column is missing, an argument or a coupon is invalid, or the sales span less than four weeks.
    """
    terms = _validate_arguments(days, per_customer, redemption_rate, budget)
    validate_columns(sales, "sales", ["customer", "date"])
    frame_sales = FrameSales(sales)
    buyers = frame_sales.encode_buyers(sales, "customer").buyers
    items = frame_sales.build_catalogue(buyers)
    if products is not None:
        validate_columns(products, "products", ["product"])
    coupon_cells = read_coupon_frame(coupons)
    coupon_table, coverage = parse_coupons(
        coupon_cells, items, build_offer_rules(items, never_offer), unsold_products=products
    )
    catalogue = CouponCatalogue(coupon_table, coverage, frame_sales.categories)

    ranker = frame_sales.fit_coupon_ranker(buyers, catalogue, days, seed)
    recipients, customer_ids = build_recipients(customers)
    allocation = assign_coupons(catalogue.predict_purchases(buyers, ranker), recipients, coupon_table, terms, budget)

    assignments = allocation.assignments.drop(columns="contacted")
    recipient_indices = pd.Index(recipients.customer).get_indexer(assignments.customer)
    coupon_ids = coupons.coupon.groupby(coupon_cells.parse_ids("coupon").array).first()
    assignments.attrs["skipped_lines"] = int(coupon_table.skipped_lines.sum())
    return assignments.assign(
        customer=customer_ids.array.take(recipient_indices), coupon=coupon_ids[assignments.coupon].array
    )


def _validate_arguments(days: int, per_customer: int, redemption_rate: float, budget: float | None) -> CouponTerms:
    if days < 1:
        raise UserError(f"days must be at least 1, not {days}.")
    if budget is not None and not budget >= 0:
        raise UserError(f"budget must be at least 0, not {budget}.")
    try:
        return CouponTerms(per_customer=per_customer, redemption_rate=redemption_rate)
    except ValidationError as error:
        details = error.errors()[0]
        raise UserError(f"{details['loc'][0]} = {details['input']!r} is invalid. {details['msg']}.") from None
