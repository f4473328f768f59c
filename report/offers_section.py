"""Builds the report's section on offers: products, their mix by category, hit rates and coupons."""

from tillwise.report import figures
from tillwise.report.blocks import Block, Chart, Notes, Section, Table
from tillwise.report.figures import BLUE, GREY, LIGHT_GREY, ORANGE, SKY_BLUE, build_axis
from tillwise.report.formatting import format_count, format_fixed_percent, format_product_names, truncate_text
from tillwise.report.money import format_count_with_noun, format_percent
from tillwise.report.run_data import RunData
from tillwise.schemas.offers import CandidateKind, CouponSummary, HitRates, RankingMethod, SlateSummary

MAX_CHART_ROWS = 10
MAX_TABLE_ROWS = 100
MAX_EXAMPLES = 5
MAX_LABEL_LENGTH = 40
OFFER_LABELS = {"due": "Due again", "again": "Bought before", "new": "New to them", "similar": "Like what they buy"}
OFFER_COLOURS = {"due": BLUE, "again": SKY_BLUE, "new": ORANGE, "similar": GREY}
CANDIDATE_LABELS: dict[CandidateKind, str] = {"again": "Products bought before", "new": "New products"}
BASELINE_LABELS: dict[CandidateKind, str] = {"again": "each customer's favourites", "new": "the best sellers"}


def build_offers_section(run: RunData) -> Section | None:
    """Return the section, or None if no offer or coupon goes to anybody."""
    slates = run.results.slates
    coupons = run.results.coupons
    sentences = []
    blocks: list[Block] = []
    if slates and any(slates.kinds.values()):
        sentences.append(_describe_slates(slates))
        blocks += _build_slate_blocks(run, slates)
    if coupons and coupons.given:
        sentences.append(
            f"{format_count_with_noun(coupons.given, 'coupon')} go to "
            f"{format_count_with_noun(coupons.customers, 'customer')}, and should cost "
            f"about {run.format_estimate(coupons.expected_cost)}."
        )
        blocks.append(_build_coupon_chart(run, coupons))
    if coupons and coupons.given and coupons.expected_reimbursement:
        sentences.append(f"Suppliers pay about {run.format_estimate(coupons.expected_reimbursement)} more.")
    if coupons and coupons.skipped_lines:
        sentences.append(
            f"Skipped {format_count_with_noun(coupons.skipped_lines, 'line')} of the coupon file, "
            "for products that are not in the sales."
        )
    if not sentences:
        return None
    return Section("offers", "What is offered", " ".join(sentences), blocks)


def _describe_slates(slates: SlateSummary) -> str:
    offer_count = sum(slates.kinds.values())
    shares = [
        f"{format_percent(slates.kinds[kind] / offer_count)} {label.lower()}"
        for kind, label in OFFER_LABELS.items()
        if slates.kinds[kind]
    ]
    text = (
        f"{format_count_with_noun(offer_count, 'offer')} of {format_count_with_noun(slates.products, 'product')} go to "
        f"{format_count_with_noun(slates.customers, 'customer')}: {', '.join(shares)}."
    )
    if slates.led_by_goal is not None:
        text += f" A product of the goal comes first for {format_count(slates.led_by_goal)} of them."
    return text


def _build_slate_blocks(run: RunData, slates: SlateSummary) -> list[Block]:
    category_chart = _build_category_chart(run)
    blocks: list[Block] = [_build_product_chart(run, slates, is_half_width=category_chart is not None)]
    if category_chart is not None:
        blocks.append(category_chart)
    choice = run.results.choice
    if choice and choice.recommender == "ranker":
        kinds = [kind for kind in CANDIDATE_LABELS if kind in choice.hit_rates]
        blocks += [_build_hit_rate_chart(kind, choice.hit_rates[kind]) for kind in kinds]
    exclusions = _describe_exclusions(slates)
    if exclusions:
        blocks.append(Notes("Not offered", exclusions))
    return blocks


def _build_product_chart(run: RunData, slates: SlateSummary, *, is_half_width: bool) -> Chart:
    products = run.read_table("offers/products.parquet")[:MAX_TABLE_ROWS]
    products = products.assign(label=format_product_names(products.name, products["product"], MAX_LABEL_LENGTH))
    charted = products[:MAX_CHART_ROWS]
    series = [
        (label, charted[kind], OFFER_COLOURS[kind]) for kind, label in OFFER_LABELS.items() if charted[kind].any()
    ]
    rows = [
        (product["label"], *(format_count(product[column]) for column in ("offers", *OFFER_LABELS)))
        for product in products.to_dict("records")
    ]
    return Chart(
        "offered_products",
        f"The most offered product goes to {format_percent(slates.widest_share)} of the list",
        f"The {len(charted)} most offered, by what each is to those who get it.",
        figures.build_multi_series_bar_figure(charted.label.tolist(), series, build_axis("Offers"), "stack"),
        Table(("Product", "Offers", *OFFER_LABELS.values()), rows),
        is_half_width=is_half_width,
    )


def _build_category_chart(run: RunData) -> Chart | None:
    categories = run.read_table("offers/categories.parquet")
    if len(categories) < 2:
        return None
    larger_shares = categories[["share_of_offers", "share_of_sales"]].max(axis=1)
    charted = categories[categories.index.isin(larger_shares.nlargest(MAX_CHART_ROWS).index)]
    most_offered = categories.iloc[0]
    series = [("Offers", charted.share_of_offers, BLUE), ("The shop's sales", charted.share_of_sales, GREY)]
    x_axis = build_axis("Share", tickformat=".0%", hoverformat=".1%")
    rows = [
        (
            truncate_text(row.category),
            format_fixed_percent(row.share_of_offers),
            format_fixed_percent(row.share_of_sales),
        )
        for row in categories[:MAX_TABLE_ROWS].itertuples()
    ]
    return Chart(
        "offered_categories",
        f"“{truncate_text(most_offered.category, MAX_LABEL_LENGTH)}” has "
        f"{format_percent(most_offered.share_of_offers)} "
        f"of the offers, and {format_percent(most_offered.share_of_sales)} of the sales",
        "The categories that are largest in either.",
        figures.build_multi_series_bar_figure(
            [truncate_text(name) for name in charted.category], series, x_axis, "group"
        ),
        Table(("Category", "Of the offers", "Of the sales"), rows),
        is_half_width=True,
    )


def _build_hit_rate_chart(kind: CandidateKind, rates: HitRates) -> Chart:
    ranker_rate = rates.blend
    if rates.used == RankingMethod.LEARNT and rates.learnt is not None:
        ranker_rate = rates.learnt
    baseline_label = BASELINE_LABELS[kind]
    rates_by_label = {"Ranked as the offers are": ranker_rate, baseline_label.capitalize(): rates.simple_rule}
    x_axis = build_axis("Of a customer's first ten, bought", tickformat="~%", hoverformat=".1%")
    return Chart(
        f"hit_rate_{kind}",
        f"{CANDIDATE_LABELS[kind]}: {format_fixed_percent(ranker_rate)} were bought, and "
        f"{format_fixed_percent(rates.simple_rule)} "
        f"of {baseline_label}",
        f"In the last {format_count_with_noun(rates.weeks, 'week')}, ranked from the sales before them, for "
        f"{format_count_with_noun(rates.customers, 'customer')} who bought any. "
        "That shows their taste, and not what an offer adds.",
        figures.build_bar_figure(list(rates_by_label), list(rates_by_label.values()), x_axis, (BLUE, GREY)),
        Table(("", "Bought"), [(label, format_fixed_percent(rate)) for label, rate in rates_by_label.items()]),
        is_half_width=True,
    )


def _describe_exclusions(slates: SlateSummary) -> list[str]:
    sentences = []
    if slates.no_longer_sold:
        sentences.append(f"{_format_products(slates.no_longer_sold, 'seems', 'seem')} to be sold no more.")
    if slates.not_merchandise:
        sentences.append(
            f"{_format_products(slates.not_merchandise, 'was', 'were')} taken for postage, fees, or goods that may "
            f"not be promoted, such as {_format_examples(slates.not_merchandise_examples)}."
        )
    if slates.add_ons:
        sentences.append(
            f"{_format_products(slates.add_ons, 'sells', 'sell')} like a checkout add-on, cheap and hardly ever "
            f"bought alone: {_format_examples(slates.add_on_examples)}."
        )
    if slates.unprofitable:
        sentences.append(f"{_format_products(slates.unprofitable, 'earns', 'earn')} no margin.")
    if slates.empty:
        sentences.append(
            f"{format_count_with_noun(slates.empty, 'slot')} for an offer stayed empty, since nothing fitted."
        )
    return sentences


def _format_products(count: int, singular_verb: str, plural_verb: str) -> str:
    return f"{format_count_with_noun(count, 'product')} {singular_verb if count == 1 else plural_verb}"


def _format_examples(names: tuple[str, ...]) -> str:
    return ", ".join(f"“{truncate_text(name, MAX_LABEL_LENGTH)}”" for name in names[:MAX_EXAMPLES])


def _build_coupon_chart(run: RunData, summary: CouponSummary) -> Chart:
    coupons = run.read_table("coupon-use.parquet").sort_values("given", ascending=False, kind="stable")
    charted = coupons[:MAX_CHART_ROWS]
    divisor = charted.stock.clip(lower=1)
    series = [
        ("Expected to be used", charted.expected_uses / divisor, BLUE),
        ("Given, and not used", (charted.given - charted.expected_uses).clip(lower=0) / divisor, SKY_BLUE),
    ]
    remaining_stock = charted.stock - charted.given
    if "given_elsewhere" in charted and charted.given_elsewhere.any():
        given_elsewhere = charted.given_elsewhere.clip(upper=remaining_stock)
        series.append(("Given by overlapping campaigns", given_elsewhere / divisor, GREY))
        remaining_stock -= given_elsewhere
    series.append(("Left in stock", remaining_stock / divisor, LIGHT_GREY))
    rows = [
        (
            truncate_text(row.coupon, MAX_LABEL_LENGTH),
            row.aim,
            run.format_money(row.value),
            format_count(row.stock),
            format_count(row.given),
            format_count(row.expected_uses),
            run.format_estimate(row.expected_cost),
        )
        for row in coupons[:MAX_TABLE_ROWS].itertuples()
    ]
    caption = "A reward goes to buyers of its products, and a trial to those who never bought them."
    if len(coupons) > MAX_CHART_ROWS:
        caption += f" The {MAX_CHART_ROWS} most given of {len(coupons):,}."
    if summary.expected_reimbursement:
        caption += " The costs are the shop's own, without the suppliers' shares."
    if summary.withdrawn:
        caption += f" {format_count(summary.withdrawn)} more were withdrawn to keep within the budget."
    labels = [f"{truncate_text(row.coupon, MAX_LABEL_LENGTH)} ({row.aim})" for row in charted.itertuples()]
    x_axis = build_axis("Share of its stock", tickformat=".0%", hoverformat=".1%")
    return Chart(
        "coupon_stock",
        f"{format_percent(summary.given / summary.stock)} of the coupons in stock are given out",
        caption,
        figures.build_multi_series_bar_figure(labels, series, x_axis, "stack"),
        Table(
            ("Coupon", "Aim", "Value", "Stock", "Given", "Expected uses", "Expected cost"), rows, text_columns=(0, 1)
        ),
    )
