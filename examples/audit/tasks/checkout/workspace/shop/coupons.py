"""What coupons take off."""


def worth(coupon: str, subtotal: int) -> int:
    code = coupon.upper()
    if code == "TEN":
        return subtotal // 10
    if code == "FIVER":
        return 500
    return 0


def discount(coupons: list[str], subtotal: int) -> int:
    best = max((worth(coupon, subtotal) for coupon in coupons), default=0)
    return min(best, subtotal)
