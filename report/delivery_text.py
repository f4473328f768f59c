"""Formats a campaign's delivery counts."""

from tillwise.report.money import format_count_with_noun
from tillwise.schemas.bounces import DeliveryReport
from tillwise.schemas.delivery import DeliveryReceipt


def format_delivery_report(report: DeliveryReport) -> str:
    """Return the delivery rate, what the update changed, and its consequences."""
    lines = [
        f"{report.campaign}: {report.delivery_rate:.1%} delivered. "
        f"{report.bounced:,} of {format_count_with_noun(report.contacted, 'contact')} bounced."
    ]
    if report.added:
        lines.append(f"Added {format_count_with_noun(report.added, 'bounce')}.")
    elif report.removed:
        lines.append(f"Removed {format_count_with_noun(report.removed, 'bounce')}.")
    else:
        lines.append("Nothing changed.")
    if report.unmatched:
        lines.append(f"Skipped {format_count_with_noun(report.unmatched, 'row')} without a contact of this campaign.")
    if report.bounced:
        channels = " or ".join(f'"{channel}"' for channel in report.channels)
        lines.append(
            f"Later lists leave out each of them on the channel that bounced: {channels}. "
            "They still count as contacted in this campaign's result, or the comparison would be biased."
        )
    return "\n".join(lines)


def describe_receipt(receipt: DeliveryReceipt) -> str:
    """Return one line for a complete delivery.

    >>> describe_receipt(DeliveryReceipt(destination="post", location="outbox/july.csv", sent=1200, failed=3))
    'post: 1,200 contacts in outbox/july.csv. Not reached, and recorded as bounces: 3.'
    """
    contacts = format_count_with_noun(receipt.sent, "contact")
    outcome = f"{contacts} in {receipt.location}" if receipt.location else "nothing to send"
    sentences = [f"{receipt.destination}: {outcome}."]
    counts = {
        "Withheld, since they have opted out": receipt.opted_out,
        "Not reached, and recorded as bounces": receipt.failed,
        "Sharing an address with another contact": receipt.duplicates,
    }
    sentences += [f"{label}: {count:,}." for label, count in counts.items() if count]
    return " ".join(sentences)
