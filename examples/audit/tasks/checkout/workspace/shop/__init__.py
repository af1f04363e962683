"""Prices an order."""

from .cart import Cart
from .totals import Quote, quote

__all__ = ["Cart", "Quote", "quote"]
