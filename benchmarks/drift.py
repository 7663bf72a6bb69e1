"""How often a change is reported where there is none, and how often one that is there is found.

The first table is of the test summary's sentence on drift. The errors are autoregressions whose
standard deviation is the model's cross-validated error, with a step, a ramp or more scatter from
60% of the way on. A change counts as found if its start is within a tenth of the series' length.

The second is of `explain`, on 20 sensors that wander as usual in the period.
"""

import click
import numpy as np
import pandas as pd

import plsformula as pf
from benchmarks.plant_tables import slow
from plsformula.analysis.drift import ErrorSeries

CHANGES = {
    "step of 2": lambda errors, since: errors + 2 * (since > 0),
    "ramp to 4": lambda errors, since: errors + 4 * since,
    "3 times the scatter": lambda errors, since: errors * (1 + 2 * (since > 0)),
}


def drift_in(errors):
    """Return the drift in errors whose expected size is 1."""
    return ErrorSeries(errors, pd.RangeIndex(len(errors)), None, 1.0, True).drift()


def drift_trial(rng, n, persistence):
    """Return whether a change is reported in steady errors, and whether each real one is found."""
    errors = slow(rng, n, persistence)
    since = np.maximum(np.arange(n) / n - 0.6, 0) / 0.4
    outcome = {"false alarm": drift_in(errors) is not None}
    for name, change in CHANGES.items():
        drift = drift_in(change(errors, since))
        outcome[name] = drift is not None and abs(drift.start / n - 0.6) <= 0.1
    return outcome


def period_trial(rng, length, persistence):
    """Tell whether any variable is called unusual in an ordinary period of 1,000 rows."""
    data = pd.DataFrame({f"x{j}": slow(rng, 1000, persistence) for j in range(20)})
    data["y"] = rng.normal(size=1000)
    result = pf.SpikeSlab.from_formula("y ~ .", data, time=True).fit(shapes=False, mc_error=1)
    summary = result.explain_summary(range(400, 400 + length))
    return "variable was clearly unusual" not in summary.findings


@click.command(help=__doc__)
@click.option("--runs", default=400, help="Series for each case.")
@click.option("--seed", default=0)
def main(runs, seed):
    """Print the two tables."""
    rng = np.random.default_rng(seed)
    rates = {
        (n, persistence): pd.DataFrame(drift_trial(rng, n, persistence) for _ in range(runs)).mean()
        for n in (50, 200, 2000)
        for persistence in (0.0, 0.7, 0.95)
    }
    click.echo(pd.DataFrame(rates).T.rename_axis(["rows", "autocorrelation"]).round(3).to_string())
    alarms = {
        (length, persistence): np.mean(
            [period_trial(rng, length, persistence) for _ in range(runs // 4)]
        )
        for length in (6, 50)
        for persistence in (0.0, 0.7, 0.95)
    }
    click.echo(pd.Series(alarms).rename_axis(["rows in the period", "autocorrelation"]).to_string())


if __name__ == "__main__":
    main()
