"""Fail at once without R, and end with the largest difference for each quantity."""

import re

import pandas as pd
import pytest

from plsformula import RUnavailableError
from plsformula.r import session

_SEEN = []


def pytest_sessionstart():
    """Stop, and never skip, if R cannot be had."""
    try:
        session.versions()
    except RUnavailableError as error:
        pytest.exit(f"{error}\n`make validate` builds such an environment.", returncode=1)


@pytest.fixture
def agree():
    """Return a function that notes some checks, and asserts that there are some and all pass."""

    def assert_all_pass(checks):
        _SEEN.extend(checks)
        assert checks
        assert [check for check in checks if not check.passed] == []

    return assert_all_pass


def pytest_terminal_summary(terminalreporter):
    """Print the table of agreement, with the scalings and the directions taken together."""
    if not _SEEN:
        return
    frame = pd.DataFrame(map(vars, _SEEN))
    quantity = frame["quantity"].map(lambda name: re.sub(r"^(PLS|Stepwise) [a-z]+:", r"\1:", name))
    table = frame.groupby(quantity, sort=False).agg(
        checks=("difference", "size"), largest=("difference", "max"), tolerance=("tolerance", "max")
    )
    terminalreporter.section("Largest relative difference from R")
    terminalreporter.line(table.to_string(float_format="{:.1e}".format, index_names=False))
    terminalreporter.line(", ".join(f"{name} {v}" for name, v in session.versions().items()))
