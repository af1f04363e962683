"""The HTML that a notebook shows. All text is escaped, unless this module made it."""

from collections.abc import Iterable
from html import escape

# These keep a notebook from typesetting the text between two dollar signs.
NO_MATHS = "tex2jax_ignore mathjax_ignore"

BAR_WIDTH = 120


class Html(str):
    """Markup that needs no escaping."""


def _element(tag: str, *children: str, attributes: str = "") -> Html:
    content = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{tag} {attributes}".rstrip() + f">{content}</{tag}>")


def section(title: str, opening: Iterable[str], body: Html, cautions: Iterable[str]) -> Html:
    return _element(
        "div",
        _element("h4", title),
        *(_element("p", sentence) for sentence in opening),
        body,
        *(_element("p", _element("em", caution)) for caution in cautions),
        attributes=f'class="{NO_MATHS}"',
    )


def table(headings: Iterable[str], rows: Iterable[Iterable[str]]) -> Html:
    def row(tag: str, cells: Iterable[str]) -> Html:
        return _element("tr", *(_element(tag, cell) for cell in cells))

    head = _element("thead", row("th", headings))
    return _element("table", head, _element("tbody", *(row("td", cells) for cells in rows)))


def interval_bar(rate: float | None, low: float | None, high: float | None) -> Html:
    """A rate and its interval, on a scale from 0 to 1. It has no SVG, which some notebooks strip."""
    if rate is None or low is None or high is None:
        return Html("")

    def band(start: float, end: float, colour: str) -> Html:
        place = f"left:{start * BAR_WIDTH:.0f}px;width:{max((end - start) * BAR_WIDTH, 3):.0f}px"
        style = f"position:absolute;height:12px;{place};background:{colour}"
        return _element("div", attributes=f'style="{style}"')

    track = f"position:relative;width:{BAR_WIDTH + 3}px;height:12px;background:#8882"
    return _element(
        "div", band(low, high, "#4c8bf566"), band(rate, rate, "#4c8bf5"), attributes=f'style="{track}"'
    )
