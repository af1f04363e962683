"""A pytest plugin that writes each test's SCBench category into the JUnit report."""

import json
import os

import pytest

# Pairs of a marker and its category. The first that a test has decides.
MARKERS: list[tuple[str, str]] = json.loads(os.environ["SCBENCH_MARKERS"])


def pytest_configure(config: pytest.Config) -> None:
    for marker, category in MARKERS:
        config.addinivalue_line("markers", f"{marker}: a test of the category {category}")


def category_of(item: pytest.Item) -> str:
    if item.path.name != f"test_{item.config.getoption('--checkpoint')}.py":
        return "regression"
    return next((category for marker, category in MARKERS if item.get_closest_marker(marker)), "core")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        item.user_properties.append(("loopyard_category", category_of(item)))
