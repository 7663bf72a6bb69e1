"""Statistical tests as rates over seeds, with limits that follow from the number of runs.

Set PLSFORMULA_SEED to a whole number to draw other tables. The tests must pass with those too.
"""

import functools
import inspect
import os

import numpy as np
from scipy import stats

#: The chance that a test fails although its claim only just holds.
LEVEL = 0.005
_FIRST_SEED = 100_000 * int(os.environ.get("PLSFORMULA_SEED", "0"))


def seeds(runs):
    return range(_FIRST_SEED, _FIRST_SEED + runs)


def most_events(runs, rate):
    """Return the most events in so many runs that a true `rate` can explain."""
    most = int(stats.binom.isf(LEVEL, runs, rate))
    assert most < runs / 2, "With so few runs the test could hardly fail."
    return most


def assert_rare(events, rate):
    """Assert that events happen at no more than some rate, by a binomial test."""
    events = list(events)
    assert sum(events) <= most_events(len(events), rate), f"{sum(events)} of {len(events)}"


def assert_mean(values, at_least=-np.inf, at_most=np.inf):
    """Assert that the values' expectation may lie within some limits, by Student's t-test."""
    values = np.array(list(values), dtype=float)
    slack = stats.t.isf(LEVEL, len(values) - 1) * stats.sem(values)
    assert at_least - slack <= values.mean() <= at_most + slack, f"{values.mean()} +- {slack}"


def holds(rate=0.97, runs=6):
    """Run a test for several values of its argument `seed`. It must pass at this rate."""

    def decorate(test):
        @functools.wraps(test)
        def repeated(**arguments):
            failures = []
            for seed in seeds(runs):
                try:
                    test(seed=seed, **arguments)
                except AssertionError as failure:
                    failures.append(failure)
            if len(failures) > most_events(runs, 1 - rate):
                raise AssertionError(f"It failed in {len(failures)} of {runs}.") from failures[0]

        signature = inspect.signature(test)
        others = [own for name, own in signature.parameters.items() if name != "seed"]
        repeated.__signature__ = signature.replace(parameters=others)
        return repeated

    return decorate
