"""What it costs to send an order."""

FLAT_RATE = 495
FREE_FROM = 5000


def shipping(goods: int, is_empty: bool) -> int:
    # Large orders go free, as the plan asks.
    if is_empty or goods >= FREE_FROM:
        return 0
    return FLAT_RATE
