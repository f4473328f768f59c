"""Names the 36 components."""

from tillwise.schemas.profile_tables import FOCUS_COUNT

FOCUS_DECILES = tuple(f"focus_decile_{number + 1}" for number in range(FOCUS_COUNT))

# Appendix B, variables 1 to 26.
PAPER_COMPONENTS = (
    "days_since_last_purchase",
    "days_since_second_last_purchase",
    "purchases",
    "spend",
    "rfm_rank",
    "spend_per_purchase",
    "items_per_purchase",
    "off_day_purchases",
    "off_day_share",
    "pattern_similarity",
    "top2_spend",
    "top2_categories",
    "a_categories",
    "b_spend",
    "b_items",
    "b_categories",
    "c_spend",
    "c_categories",
    *FOCUS_DECILES,
    "gender",
    "age",
)

# The paper does not name the ten that it pruned. These replace them.
ADDITIONAL_COMPONENTS = (
    "items",
    "categories",
    "top2_items",
    "a_spend",
    "a_items",
    "c_items",
    "working_day_purchases",
    "spend_per_item",
    "days_since_first_purchase",
    "purchase_days",
)

COMPONENTS = (*PAPER_COMPONENTS, *ADDITIONAL_COMPONENTS)
