"""Adds an order up."""

import math
from dataclasses import dataclass

from .cart import Cart
from .coupons import discount
from .shipping import shipping

TAX_PERCENT = 20


@dataclass(frozen=True)
class Quote:
    discount: int
    shipping: int
    tax: int
    total: int


def quote(cart: Cart, coupons: list[str]) -> Quote:
    off = discount(coupons, cart.subtotal())
    goods = cart.subtotal() - off
    carriage = shipping(goods, not cart.lines)
    tax = math.ceil(goods * TAX_PERCENT / 100)
    return Quote(off, carriage, tax, goods + carriage + tax)
