"""The lines of an order."""

from dataclasses import dataclass

MOST_OF_ONE_ITEM = 99


@dataclass
class Line:
    price: int
    quantity: int


class Cart:
    def __init__(self) -> None:
        self.lines: dict[str, Line] = {}

    def add(self, sku: str, price: int, quantity: int) -> None:
        if price < 0:
            raise ValueError("a price cannot be negative")
        if quantity <= 0:
            raise ValueError("a quantity must be positive")

        line = self.lines.setdefault(sku, Line(price, 0))
        line.quantity = min(line.quantity + quantity, MOST_OF_ONE_ITEM)

    def remove(self, sku: str) -> None:
        self.lines.pop(sku, None)

    def subtotal(self) -> int:
        return sum(line.price * line.quantity for line in self.lines.values())
