"""Checks that the customer column identifies people, some of whom buy again."""

from tillwise.config.sources import Transactions
from tillwise.runtime.errors import UserError

MIN_SAMPLE_SIZE = 50  # customers or lines; a smaller sample may show either pattern by coincidence
MIN_RETURNING_SHARE = 0.005
MIN_CUSTOMER_COUNT = 4


def describe_invalid_customer_ids(customer_count: int, returning_count: int, line_count: int) -> str | None:
    """Return a clause that explains why a column cannot hold customer ids, or None if it can.

    Args:
        customer_count: The number of distinct ids.
        returning_count: The number of ids that occur on more than one day.
        line_count: The number of lines with an id.
    """
    if customer_count < MIN_CUSTOMER_COUNT and line_count >= MIN_SAMPLE_SIZE:
        return f"has only {customer_count} values, such as a kind of customer, and so is no id"
    if customer_count >= MIN_SAMPLE_SIZE and returning_count < MIN_RETURNING_SHARE * customer_count:
        subject = "nearly everybody" if returning_count else "everybody"
        return (
            f"shows {subject} buying only once: it may be new on every order, or this may be a table of one row for "
            "each customer"
        )
    return None


def build_customer_id_error(
    source: Transactions, customer_count: int, returning_count: int, line_count: int
) -> UserError | None:
    """Return the error for sales whose customer column cannot hold customer ids, or None if it can."""
    reason = describe_invalid_customer_ids(customer_count, returning_count, line_count)
    if reason is None:
        return None
    return UserError(
        f'The customer column "{source.columns.customer}" {reason}. Export one row for each sale, and name a '
        "column that stays the same for a person, such as a card. `tillwise init` looks for one."
    )
