"""Lends a library's books."""

from dataclasses import dataclass
from datetime import date, timedelta

LOAN = timedelta(days=21)
RENEWAL = timedelta(days=14)
MOST_LOANS = 5
MOST_RENEWALS = 2
DAILY_FINE = 25
GREATEST_FINE = 1000
SUNDAY = 6


class Refused(Exception):
    """The library's rules do not allow it."""


@dataclass
class Loan:
    due: date
    renewals: int = 0


def shelf_name(title: str) -> str:
    return title.strip().lower()


def open_day(day: date) -> date:
    return day + timedelta(days=1) if day.weekday() == SUNDAY else day


class Library:
    def __init__(self) -> None:
        self._shelf: dict[str, int] = {}
        self._loans: dict[str, dict[str, Loan]] = {}

    def add(self, title: str, copies: int) -> None:
        if copies < 1:
            return
        name = shelf_name(title)
        self._shelf[name] = self._shelf.get(name, 0) + copies

    def borrow(self, member: str, title: str, today: date) -> date:
        """Lends one copy, as the rules on borrowing allow."""
        name, loans = shelf_name(title), self._loans.setdefault(member, {})
        if name in loans:
            return loans[name].due
        if len(loans) >= MOST_LOANS:
            raise Refused("too many loans")
        if self._shelf.get(name, 0) == 0:
            raise Refused("no copy on the shelf")

        self._shelf[name] -= 1
        loans[name] = Loan(open_day(today + LOAN))
        return loans[name].due

    def renew(self, member: str, title: str, today: date) -> date:
        loan = self._loans.get(member, {}).get(shelf_name(title))
        if loan is None:
            raise Refused("not on loan")
        if loan.renewals >= MOST_RENEWALS:
            raise Refused("renewed too often")

        loan.renewals += 1
        loan.due = open_day(max(loan.due, today) + RENEWAL)
        return loan.due

    def give_back(self, member: str, title: str, today: date) -> int:
        loan = self._loans.get(member, {}).pop(shelf_name(title), None)
        if loan is None:
            return 0

        self._shelf[shelf_name(title)] += 1
        days_late = max((today - loan.due).days, 0)
        return min(days_late * DAILY_FINE, GREATEST_FINE)
