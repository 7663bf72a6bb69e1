"""How often groups and time order are found: where they are there, and where they are not."""

import timeit
from functools import partial
from itertools import product

import click
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import plsformula as pf


def correlated(rng, n, p, rho=0.7):
    """Draw independent rows whose neighbouring columns are correlated."""
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(n, p + 30)))[:, 30:]


def spectra(rng, n, p=200):
    """Draw mixtures of six smooth bands, with a little noise."""
    bands = np.exp(-0.5 * ((np.arange(p) - rng.uniform(0, p, (6, 1))) / (p / 8)) ** 2)
    return rng.uniform(size=(n, 6)) @ bands + 0.002 * rng.normal(size=(n, p))


def respond(rng, x, noise=0.5):
    """Return the columns, and a response to the first three."""
    signal = x[:, :3] @ rng.uniform(0.5, 1.5, min(x.shape[1], 3))
    return x, signal + noise * signal.std() * rng.normal(size=len(x))


def sort(x, y, *keys):
    """Sort a table, by its last key first."""
    return x[np.lexsort(keys)], y[np.lexsort(keys)]


def by_response(rng, n, p, cut=False):
    """Sort by the response, or by its class."""
    x, y = respond(rng, correlated(rng, n, p), 0.3)
    y = 1.0 * (y > 0) if cut else y
    return sort(x, y, y)


def by_column(rng):
    """Sort by a predictor that matters."""
    x, y = respond(rng, correlated(rng, 200, 10, 0.9), 0.3)
    return sort(x, y, x[:, 1])


def by_factor(rng, then_response=False):
    """Sort by a factor that shifts the columns and the response."""
    level = rng.integers(4, size=200)
    x, y = respond(rng, correlated(rng, 200, 10) + rng.normal(size=(4, 10))[level])
    x, y = np.column_stack([x, np.eye(4)[level]]), y + 2 * rng.normal(size=4)[level]
    return sort(x, y, y * then_response, level)


def factorial(rng, levels, factors, repeats, jitter=0.0, adjacent=True):
    """Lay out a replicated experiment in standard order. The response has an interaction."""
    runs = np.array(list(product(np.linspace(-1, 1, levels), repeat=factors)))
    x = runs.repeat(repeats, axis=0) if adjacent else np.tile(runs, (repeats, 1))
    x, y = respond(rng, x + jitter * rng.normal(size=x.shape), 0.2)
    return x, y + x[:, 0] * x[:, -1 if repeats > 1 else 1]


def repeat(rng, x, y, times=3, noise=0.05, again=0.0):
    """Measure each sample again, and shuffle. `again` is the error of a remeasured response."""
    rows = rng.permutation(np.arange(len(x)).repeat(times))
    x, y = x[rows] + noise * x.std(axis=0) * rng.normal(size=x[rows].shape), y[rows]
    return x, y + again * y.std() * rng.normal(size=len(y))


def noise(rng, n, p):
    """Draw unrelated columns and a response."""
    return rng.normal(size=(n, p)), rng.normal(size=n)


def series(rng, n, p, phi=1.0, cut=False):
    """Draw unrelated autoregressive columns and a response, or its two classes."""
    x, y = (lfilter([1], [1, -phi], part, axis=0) for part in noise(rng, n, p))
    return x, 1.0 * (y > np.median(y)) if cut else y


def repacked(rng, n=40, times=3, offset=0.25, slope=0.0, gain=0.0):
    """Scan samples again, with another baseline and gain. Also return the rows' samples."""
    sample = rng.permutation(np.arange(n).repeat(times))
    a, b, c = rng.normal(size=(3, len(sample), 1))
    x = (1 + gain * c) * spectra(rng, n)[sample] + offset * a + slope * b * np.linspace(-1, 1, 200)
    return x + 0.001 * rng.normal(size=x.shape), sample


def scattered(rng, classes=False, **scatter):
    """Give repacked samples an unrelated class, or a response that is measured again."""
    x, sample = repacked(rng, **scatter)
    y = rng.normal(size=len(x))[sample] + 0.1 * rng.normal(size=len(x))
    return x, 1.0 * (sample % 2) if classes else y


def shifted(rng):
    """Repeat spectra with a baseline shift that is larger than the distance between samples."""
    x, y = repeat(rng, *respond(rng, spectra(rng, 40)), noise=0.01)
    return x + 0.25 * rng.normal(size=(len(x), 1)), y


def varieties(rng, n=150, count=12):
    """Draw a factor that shifts the columns far, and a response to it and to the first column."""
    level = rng.integers(0, count, n)
    x = rng.normal(size=(count, 30))[level] * 2 + rng.normal(size=(n, 30))
    return x, 2 * rng.normal(size=count)[level] + 0.3 * x[:, 0] + 0.2 * rng.normal(size=n), level


def mixtures(rng, levels=5):
    """Draw spectra of a calibration design, whose response is one of three concentrations."""
    amounts = np.array(list(product(np.linspace(0.2, 1, levels), repeat=3)))
    x = amounts @ spectra(rng, 3)
    return x + 0.002 * rng.normal(size=x.shape), amounts[:, 0]


def dilutions(rng):
    """Draw spectra of six substances, each at many strengths, and respond to the strength."""
    strength = rng.uniform(0.2, 2, 90)
    x = strength[:, None] * spectra(rng, 6)[rng.integers(6, size=90)]
    return x + 0.002 * rng.normal(size=x.shape), strength


def rounded(rng, transform=np.asarray):
    """Draw spectra, and a response that is rounded to some twenty values."""
    x, y = respond(rng, spectra(rng, 120))
    return x, transform(1 + np.round(4 * (y - y.min()) / y.std()))


def drifting_noise(rng):
    """Draw independent predictors, and noise that drifts."""
    x, y = respond(rng, correlated(rng, 200, 20), 0)
    return x, y + 0.3 * series(rng, 200, 1, 0.9)[1]


def dated(rng, x, y, each=1, by=None):
    """Give the rows a date, `each` to a day. Then shuffle them, or sort them `by` some values."""
    order = rng.permutation(len(y)) if by is None else np.argsort(by(x, y), kind="stable")
    return x[order], y[order], {"date": pd.to_datetime(order // each, unit="D")}


def interleaved(rng, units, phi=1.0, n=240, p=10):
    """Let some units take turns, each with its own unrelated series."""
    x, y = zip(*(series(rng, n // units, p, phi) for _ in range(units)), strict=True)
    return np.stack(x, axis=1).reshape(-1, p), np.stack(y, axis=1).ravel()


def in_turns(rng):
    """Let four levels of an unrecorded factor, which shifts everything, take turns."""
    level = np.arange(200) % 4
    x, y = respond(rng, correlated(rng, 200, 10) + 2 * rng.normal(size=(4, 10))[level])
    return x, y + 2 * rng.normal(size=4)[level]


def campaigns(rng, count=4, length=50, p=6, jitter=0.02):
    """Hold the columns, and an unrelated response, at one set point after another."""
    x, y = (part.repeat(length, axis=0) for part in noise(rng, count, p))
    return x + jitter * rng.normal(size=x.shape), y + 0.05 * rng.normal(size=len(y))


def by_class(rng, n=300, p=8, real=True):
    """Sort a log by class: a real one, or one cut from an unrelated random walk."""
    x, y = series(rng, n, p, 0.9 if real else 1.0, cut=True)
    y = 1.0 * (x[:, 0] + x[:, 1] + 0.5 * rng.normal(size=n) > 0) if real else y
    return sort(x, y, y)


def batches(rng, count=15, size=8, p=10, mixed=True):
    """Let the columns and an unrelated response both differ from batch to batch."""
    batch = np.arange(count).repeat(size)
    batch = rng.permutation(batch) if mixed else batch
    (x, y), (batch_x, batch_y) = noise(rng, len(batch), p), noise(rng, count, p)
    return x + 1.5 * batch_x[batch], y + 1.5 * batch_y[batch], {"batch": 101 + batch}


def in_threes(rng):
    """Scan samples three times in a row, too noisily to tell them by distance, and class them."""
    x, y = (part.repeat(3, axis=0) for part in noise(rng, 40, 4))
    return x + 0.6 * rng.normal(size=x.shape), y > 0


def with_factor(x, y, level):
    """Make a factor a candidate."""
    return x, y, {"variety": [f"V{i}" for i in level]}


def frame(x, y, columns=None):
    """Return a table of some predictors, a response and any more columns."""
    return pd.DataFrame(x).add_prefix("x").assign(y=y, **(columns or {}))


def find(x, y, columns=None):
    """Return whether groups are found in a table, and whether time order is."""
    outside = " - batch" * ("batch" in (columns or {}))
    structure = pf.PLS.from_formula("y ~ ." + outside, frame(x, y, columns)).structure
    return structure.groups is not None, structure.order is not None


TABLES = {
    "Nothing": {
        "30 x 3": lambda r: respond(r, correlated(r, 30, 3)),
        "15 x 5": lambda r: respond(r, correlated(r, 15, 5)),
        "60 x 500": lambda r: respond(r, correlated(r, 60, 500)),
        "500 x 100": lambda r: respond(r, correlated(r, 500, 100, 0.9)),
        "Spectra": lambda r: respond(r, spectra(r, 80)),
        "Spectra with scatter": lambda r: scattered(r, n=80, times=1, slope=0.1, gain=0.05),
        "Spectra, y rounded": rounded,
        "Spectra, log of a rounded y": lambda r: rounded(r, np.log),
        "A strong factor of 12 levels": lambda r: with_factor(*varieties(r)),
        "Spectra of 5^3 mixtures": lambda r: sort(*mixtures(r), r.random(125)),
        "Spectra of dilutions": dilutions,
        "Skewed": lambda r: respond(r, np.exp(1.5 * correlated(r, 100, 8))),
        "Whole numbers": lambda r: map(np.round, respond(r, np.round(correlated(r, 300, 4)))),
        "Mostly zeros": lambda r: respond(r, np.maximum(correlated(r, 150, 4) - 0.3, 0)),
        "Sorted by y": lambda r: by_response(r, 100, 20),
        "Sorted by class": lambda r: by_response(r, 100, 20, cut=True),
        "Sorted by a column": by_column,
        "Sorted by a factor": by_factor,
        "Sorted by a factor, then y": lambda r: by_factor(r, then_response=True),
        "2^3, 3 times each": lambda r: factorial(r, 2, 3, 3),
        "2^4, run twice": lambda r: factorial(r, 2, 4, 2, adjacent=False),
        "3^3, twice each": lambda r: factorial(r, 3, 3, 2),
        "2^4, 3 times each, settings measured": lambda r: factorial(r, 2, 4, 3, jitter=0.05),
        "10 doses, 4 times each": lambda r: factorial(r, 10, 1, 4),
        "2^5, once each": lambda r: factorial(r, 2, 5, 1),
        "2^6, once each": lambda r: factorial(r, 2, 6, 1),
        "4^3, once each": lambda r: factorial(r, 4, 3, 1),
        "2^2, 20 times each, settings measured": lambda r: factorial(r, 2, 2, 20, jitter=0.02),
        "3^3, 10 times each, settings measured": lambda r: factorial(r, 3, 3, 10, jitter=0.02),
        "4 doses, 20 times each": lambda r: factorial(r, 4, 1, 20),
        "Collinear, 30 x 50": lambda r: respond(r, correlated(r, 30, 50, 0.9995)),
        "A factor in turns": in_turns,
        "Batches that do not differ": lambda r: (
            *respond(r, correlated(r, 120, 10)),
            {"batch": r.integers(15, size=120)},
        ),
        "Dated": lambda r: dated(r, *respond(r, correlated(r, 100, 10))),
        "Dated by the day, sorted by y": lambda r: dated(
            r, *respond(r, correlated(r, 200, 10)), each=6, by=lambda _, y: y
        ),
    },
    "Groups": {
        "30 x 100, 3 times": lambda r: repeat(r, *noise(r, 30, 100)),
        "y remeasured": lambda r: repeat(r, *noise(r, 30, 100), again=0.2),
        "Twice, error 0.5, y remeasured": lambda r: repeat(r, *noise(r, 40, 100), 2, 0.5, 0.2),
        "10 samples, 10 times, y remeasured": lambda r: repeat(r, *noise(r, 10, 50), 10, 0.1, 0.2),
        "5 columns, y remeasured": lambda r: repeat(r, *noise(r, 30, 5), again=0.2),
        "Spectra, y remeasured": lambda r: repeat(r, *respond(r, spectra(r, 40)), again=0.05),
        "Spectra with an offset": shifted,
        "Spectra with an offset, two classes": lambda r: scattered(r, classes=True),
        "Spectra with offset, slope and gain": lambda r: scattered(r, slope=0.1, gain=0.1),
        "Error as large as the samples differ": lambda r: repeat(r, *noise(r, 30, 10), noise=1),
        "8 samples, 40 times": lambda r: repeat(r, *noise(r, 8, 100), 40, 0.3),
        "4 campaigns": campaigns,
        "Noisy scans in threes, two classes": in_threes,
        "15 batches, mixed": batches,
        "15 batches, one after another": lambda r: batches(r, mixed=False),
        "3 campaigns": lambda r: campaigns(r, 3),
    },
    "Time order": {
        "Walks, 100 x 50": lambda r: series(r, 100, 50),
        "Walks, 60 x 30": lambda r: series(r, 60, 30),
        "Walks, 25 x 10": lambda r: series(r, 25, 10),
        "Walks, two classes": lambda r: series(r, 100, 50, cut=True),
        "AR(0.5), 200 x 20": lambda r: series(r, 200, 20, 0.5),
        "Only the noise drifts": drifting_noise,
        "Dated walks, shuffled": lambda r: dated(r, *series(r, 100, 20)),
        "Dated AR(0.5), sorted by y": lambda r: dated(
            r, *series(r, 200, 20, 0.5), by=lambda _, y: y
        ),
        "2 units in turns": lambda r: interleaved(r, 2),
        "10 units in turns": lambda r: interleaved(r, 10),
        "4 units in turns, AR(0.5)": lambda r: interleaved(r, 4, 0.5),
        "Sorted by class": by_class,
    },
}


def milliseconds(n, p):
    """Return the time that the search adds to building a model of independent rows."""
    data = pf.simulation.make_data(n=n, p=p, rho=0.9)[0]
    builds = (
        partial(pf.PLS.from_formula, "y ~ .", data, **declared)
        for declared in ({}, {"groups": False, "time": False})
    )
    searched, declared = (np.median(timeit.repeat(build, number=1, repeat=15)) for build in builds)
    return 1000 * (searched - declared)


@click.command()
@click.option("--runs", default=500)
@click.option("--seed", default=2031)
def main(runs, seed):
    """Print the share of tables of each kind in which each structure is found, and the time."""
    shares = {}
    for truth, tables in TABLES.items():
        for name, draw in tables.items():
            drawn = (draw(np.random.default_rng([seed, run])) for run in range(runs))
            found = [find(*table) for table in drawn]
            shares[truth, name] = np.mean(found, axis=0)
    click.echo(pd.DataFrame(shares, ["groups", "time order"]).T.round(3).to_string())
    for n, p in ((500, 100), (5000, 100), (50_000, 100), (500_000, 100), (500, 10_000)):
        click.echo(f"{n} x {p}: {milliseconds(n, p):.1f} ms")


if __name__ == "__main__":
    main()
