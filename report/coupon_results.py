"""Formats a campaign's coupon redemptions for the terminal."""

from collections.abc import Callable, Sequence

from tillwise.schemas.offers import CouponResult

MAX_LISTED_COUPONS = 20
# Advice is given when the redemptions miss the expected number by this fraction of it plus this much Poisson noise.
RELATIVE_TOLERANCE = 0.1
STANDARD_DEVIATION_COUNT = 2


def format_coupon_results(results: Sequence[CouponResult], format_money: Callable[[float], str]) -> list[str]:
    """Return the lines that describe each issued coupon, in descending order of cost."""
    if not results:
        return []
    actual_uses = sum(result.redemptions for result in results)
    expected_uses = sum(result.expected_uses for result in results)
    lines = ["", f"Coupons: used {actual_uses:,} times by their holders, where {expected_uses:,.0f} were expected."]

    issued_results = [result for result in results if result.given]
    issued_results.sort(key=lambda result: -result.cost)
    lines += [_format_coupon_result(result, format_money) for result in issued_results[:MAX_LISTED_COUPONS]]
    omitted_count = len(issued_results) - MAX_LISTED_COUPONS
    if omitted_count > 0:
        lines.append(f"  and {omitted_count:,} more, which --json gives")

    tolerance = RELATIVE_TOLERANCE * expected_uses + STANDARD_DEVIATION_COUNT * expected_uses**0.5
    if actual_uses and expected_uses and abs(actual_uses - expected_uses) > tolerance:
        factor = actual_uses / expected_uses
        lines.append(f"  To plan by this, multiply redemption_rate under [coupons] by {factor:.2g}.")
    return lines


def _format_coupon_result(result: CouponResult, format_money: Callable[[float], str]) -> str:
    usage = f"{result.redeemers:,} of {result.given:,} used it ({result.redeemers / result.given:.0%})"
    line = f"  {result.coupon} ({result.aim}): {usage}, for {format_money(result.cost)}"
    if result.reimbursed:
        line += f" after the supplier's {format_money(result.reimbursed)}"
    if result.by_others:
        line += f", and {result.by_others:,} uses by others"
    return line
