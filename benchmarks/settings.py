"""How often the gain that `optimize` promises is realised within its interval.

Each simulated plant has a known response surface. The settings that `optimize` returns are put into
that surface, with all the other variables as they were in the table's rows. The realised gain is
the mean response then, less the mean as the plant ran. The plants differ at random in their size,
the correlation of their sensors, their noise, and the shapes of their two to four drivers. Two of
those shapes, a wave and an S-curve, are none that the model has.
"""

from dataclasses import dataclass

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from scipy.signal import lfilter

import plsformula as pf

SHAPES = {
    "line": lambda z, at: z,
    "peak": lambda z, at: -0.6 * (z - at) ** 2,
    "threshold": lambda z, at: -2 * np.maximum(z - at, 0),
    "cliff": lambda z, at: -2.0 * (z > at),
    "S-curve": lambda z, at: 1.5 * np.tanh(1.5 * (z - at)),
    "wave": lambda z, at: 1.3 * np.sin(1.3 * (z - at)),
}
KINDS = ("independent rows", "time series", "weak effects", "two classes")


@dataclass
class Plant:
    """A table, and the drivers' effects as (column, shape, place of the bend, size)."""

    data: pd.DataFrame
    effects: list
    pair: float
    has_classes: bool

    def truth(self, data):
        """Return the expected response in each row."""
        total = sum(size * SHAPES[shape](data[name], at) for name, shape, at, size in self.effects)
        total = total + self.pair * data[self.effects[0][0]] * data[self.effects[1][0]]
        return special.expit(total) if self.has_classes else total


def make_plant(rng, kind):
    """Draw one plant of a kind."""
    n = int(rng.choice([300, 600, 1200] if kind == "two classes" else [80, 200, 500]))
    p = int(rng.choice([6, 12, 25]))
    persistence = rng.uniform(0.6, 0.95) if kind == "time series" else 0.0

    def series(count):
        noise = rng.normal(size=(n + 200, count))
        return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], noise, axis=0)[200:]

    shared = rng.uniform(0, 0.6)
    x = np.sqrt(shared) * series(2)[:, rng.integers(2, size=p)] + np.sqrt(1 - shared) * series(p)
    data = pd.DataFrame(x).add_prefix("x")
    names = rng.choice(data.columns, rng.integers(2, 5), replace=False)
    effects = [
        (name, rng.choice(list(SHAPES)), rng.uniform(-1, 1), rng.uniform(0.5, 1.2))
        for name in names
    ]
    plant = Plant(data, effects, 0.6 * (rng.random() < 0.25), kind == "two classes")
    mean = plant.truth(data)
    if plant.has_classes:
        data["y"] = np.where(rng.random(n) < mean, "pass", "fail")
    else:
        noise = rng.uniform(1.5, 3) if kind == "weak effects" else rng.uniform(0.2, 1)
        data["y"] = mean + noise * mean.std() * series(1)[:, 0]
    return plant


def trial(seed, kind):
    """Optimise one plant, and return what was promised and what was realised."""
    plant = make_plant(np.random.default_rng(seed), kind)
    time = True if kind == "time series" else None
    model = pf.VariableSelection.from_formula("y ~ .", plant.data, time=time)
    best = model.fit(["vip"], outer_cv=None).optimize()  # The other methods play no part in it.
    if best.settings.empty:
        return {"kind": kind}
    after = plant.truth(plant.data.assign(**best.settings)).mean()
    gain = after - plant.truth(plant.data).mean()
    return {
        "kind": kind,
        "gain covered": best.gain_lower <= gain <= best.gain_upper,
        "gain fell short": gain < best.gain_lower,
        "level covered": best.lower <= after <= best.upper,
        "made it worse": gain < 0,
        "promised": best.gain,
        "realised": gain,
    }


@click.command(help=__doc__)
@click.option("--plants", default=200, help="Plants of each kind.")
@click.option("--seed", default=0)
def main(plants, seed):
    """Print the shares of plants, among those for which something was recommended."""
    jobs = (
        delayed(trial)([seed, k, number], kind)
        for k, kind in enumerate(KINDS)
        for number in range(plants)
    )
    results = pd.DataFrame(Parallel(n_jobs=-1)(jobs)).set_index("kind").astype(float)
    by_kind = results.groupby("kind", sort=False)
    table = by_kind.mean()
    table.insert(0, "advised", by_kind["promised"].count())
    table["realised / promised"] = table.pop("realised") / table.pop("promised")
    click.echo(table.round(3).to_string())
    click.echo(f"Gain covered in all: {results['gain covered'].mean():.3f}")


if __name__ == "__main__":
    main()
