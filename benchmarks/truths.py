"""Tables whose drivers are known. Each design is a function from a Generator to a `Problem`."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit


@dataclass(frozen=True)
class Problem:
    """A table with the response `y`, each column's true coefficient, and any column of groups."""

    data: pd.DataFrame
    beta: pd.Series
    groups: str | None = None


def scaled(x):
    """Standardise columns."""
    return (x - x.mean(axis=0)) / x.std(axis=0)


def neighbours(rng, n, p, rho):
    """Draw independent rows in which neighbouring columns are correlated."""
    return lfilter([1], [1, -rho], rng.normal(size=(n, p + 50)))[:, 50:]


def drift(rng, n, phi):
    """Draw an autoregressive series."""
    return scaled(lfilter([1], [1, -phi], rng.normal(size=n + 200))[200:])


def effects(rng, p, count):
    """Give `count` columns an effect of either sign, from 0.5 to 1.5 in size."""
    beta = np.zeros(p)
    sizes = rng.choice([-1, 1], count) * rng.uniform(0.5, 1.5, count)
    beta[rng.choice(p, count, replace=False)] = sizes
    return beta


def problem(x, y, beta, **columns):
    """Label a table. One more column, if given, holds the groups."""
    data = pd.DataFrame(x).add_prefix("x")
    table = pd.concat([data, pd.DataFrame({"y": y, **columns})], axis=1)
    return Problem(table, pd.Series(beta, data.columns), next(iter(columns), None))


def plant(rng, x, count, k, noise=None, **columns):
    """Give random columns an effect. The noise is `k` times the signal, in standard deviations."""
    x, beta = scaled(x), effects(rng, x.shape[1], count)
    noise = rng.normal(size=len(x)) if noise is None else noise
    return problem(x, x @ beta + (k * (x @ beta).std() if count else 1) * noise, beta, **columns)


def paper(rng):
    """Chong and Jun's design: a run of ten neighbours with one sign."""
    x, beta = scaled(neighbours(rng, 500, 40, 0.9)), np.repeat([0.0, 1.0, 0.0], [15, 10, 15])
    return problem(x, x @ beta + 0.74 * (x @ beta).std() * rng.normal(size=500), beta)


def factors(rng):
    """Four latent factors behind 60 columns."""
    x = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 60))
    return plant(rng, x + 0.6 * rng.normal(size=(200, 60)), 5, 0.5)


def copies(rng):
    """Twelve quantities, each with four sensors."""
    x = rng.normal(size=(200, 12)).repeat(4, axis=1)
    return plant(rng, x + 0.1 * rng.normal(size=(200, 48)), 4, 0.74)


def walks(rng, count):
    """Every column, and the noise, wanders and is measured with error."""
    series = rng.normal(size=(400, 31)).cumsum(axis=0) + 2 * rng.normal(size=(400, 31))
    return plant(rng, series[:, 1:], count, 0.74, scaled(series[:, 0]))


def batches(rng):
    """Eight rows a batch. Batches differ in the columns, and in ways that were not measured."""
    batch = np.arange(240) // 8
    x = 1.5 * neighbours(rng, 30, 40, 0.5)[batch] + neighbours(rng, 240, 40, 0.5)
    noise = scaled(2 * rng.normal(size=30)[batch] + rng.normal(size=240))
    return plant(rng, x, 4, 0.74, noise, batch=batch)


def replicates(rng):
    """Each sample is measured three times, and nothing says so."""
    samples = plant(rng, neighbours(rng, 70, 40, 0.7), 3, 0.6)
    data = samples.data.loc[np.arange(70).repeat(3)].reset_index(drop=True)
    data.iloc[:, :-1] += 0.05 * rng.normal(size=(210, 40))
    return replace(samples, data=data)


def typos(rng):
    """Four responses of 200 are far off."""
    made = plant(rng, neighbours(rng, 200, 40, 0.7), 5, 0.6)
    rows = rng.choice(200, 4, replace=False)
    made.data.loc[rows, "y"] += rng.choice([-10, 10], 4) * made.data.y.std()
    return made


def shutdown(rng, x):
    """In six rows the response and three columns read far below their range."""
    made = plant(rng, x, 4, 0.74)
    rows = rng.integers(len(x) - 21) + np.arange(6)
    columns = [*rng.choice(made.data.columns[:-1], 3, replace=False), "y"]
    made.data.loc[rows, columns] = -8 * made.data[columns].std().to_numpy()
    return made


def skewed(rng):
    """Log-normal columns, and noise that grows with the signal."""
    x = scaled(np.exp(0.8 * scaled(neighbours(rng, 200, 60, 0.6))))
    beta = np.abs(effects(rng, 60, 4))
    signal = x @ beta
    return problem(x, signal + 0.4 * (signal - signal.min()) * rng.normal(size=200), beta)


def gaps(rng):
    """One cell in twenty is missing, so few rows are complete."""
    made = plant(rng, neighbours(rng, 200, 40, 0.8), 4, 0.5)
    made.data.iloc[:, :-1] = made.data.iloc[:, :-1].mask(rng.random((200, 40)) < 0.05)
    return made


def classes(rng, n, p, shift):
    """Two classes, by a logistic model."""
    x, beta = scaled(neighbours(rng, n, p, 0.7)), effects(rng, p, 4)
    return problem(x, np.where(rng.random(n) < expit(x @ beta + shift), "fail", "pass"), beta)


SIMULATED = {
    "paper": paper,
    "scattered": lambda r: plant(r, neighbours(r, 200, 100, 0.9), 5, 0.74),
    "factors": factors,
    "copies": copies,
    "wide": lambda r: plant(r, neighbours(r, 100, 1000, 0.7), 4, 0.5),
    "many": lambda r: plant(r, neighbours(r, 300, 60, 0.5), 25, 0.74),
    "noise": lambda r: plant(r, neighbours(r, 100, 50, 0.7), 0, 1),
    "walks": partial(walks, count=3),
    "walks_noise": partial(walks, count=0),
    "batches": batches,
    "replicates": replicates,
    "typos": typos,
    "skewed": skewed,
    "gaps": gaps,
    "classes": lambda r: classes(r, 300, 60, 0),
    "rare_class": lambda r: classes(r, 1200, 200, -4),
}


def real_columns(folder, name):
    """Read the predictors of a published table, with their gaps interpolated."""
    responses = {
        "gasoline": ["octane"],
        "kamyr-digester": ["Y-Kappa"],
        "distillation_tower": ["VapourPressure"],
        "sacurine": ["age", "bmi"],
    }
    table = pd.read_csv(folder / f"{name}.csv").drop(columns=responses[name])
    return table.select_dtypes("number").interpolate(limit_direction="both").to_numpy(float)


def on_real_columns(folder):
    """Return the designs that plant effects on the columns of four published tables."""
    names = "kamyr-digester", "distillation_tower", "gasoline", "sacurine"
    digester, tower, gasoline, metabolites = (real_columns(folder, name) for name in names)
    return {
        "gasoline": lambda r: plant(r, gasoline, 3, 0.2),
        "digester": lambda r: plant(r, digester, 4, 0.74),
        "tower": lambda r: plant(r, tower, 4, 0.5),
        "metabolites": lambda r: plant(r, metabolites, 5, 0.74),
        "digester_drift": lambda r: plant(r, digester, 4, 0.74, drift(r, len(digester), 0.9)),
        "tower_drift": lambda r: plant(r, tower, 4, 0.5, drift(r, len(tower), 0.9)),
        "shutdown": partial(shutdown, x=digester),
    }


def steps(rng, n, p):
    """Draw series that hold a level for a while, and then jump."""
    return (rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.03)).cumsum(axis=0)


def level_shifts(rng, count):
    """Columns and noise jump between levels."""
    series = steps(rng, 300, 21) + 0.3 * rng.normal(size=(300, 21))
    return plant(rng, series[:, 1:], count, 0.74, scaled(series[:, 0]))


def seasons(rng, count):
    """Columns and noise follow a daily cycle and a trend."""
    t = np.arange(360)[:, None]
    series = 2 * np.sin(2 * np.pi * t / 24 + rng.uniform(0, 7, 21)) + t / 100 * rng.normal(size=21)
    series += rng.normal(size=(360, 21))
    return plant(rng, series[:, 1:], count, 0.74, scaled(series[:, 0]))


def upsets(rng, count):
    """In a few spells everything is four times as restless."""
    size = np.where(drift(rng, 300, 0.95) > 1.1, 4.0, 1.0)[:, None]
    series = lfilter([1], [1, -0.7], size * rng.normal(size=(300, 21)), axis=0)
    return plant(rng, series[:, 1:], count, 0.74, scaled(series[:, 0]))


def trajectories(rng):
    """Eight long batches, within which columns and noise wander."""
    series = rng.normal(size=(8, 40, 21)).cumsum(axis=1) + 4 * rng.normal(size=(8, 1, 21))
    series = series.reshape(320, 21)
    return plant(rng, series[:, 1:], 3, 0.74, scaled(series[:, 0]), batch=np.arange(320) // 40)


def sentinels(rng):
    """One cell in a hundred reads -9999."""
    made = plant(rng, neighbours(rng, 200, 40, 0.7), 4, 0.6)
    return replace(made, data=made.data.mask(rng.random((200, 41)) < 0.01, -9999))


def spread_by_column(rng):
    """Let the noise's size follow a skewed column that has no effect."""
    x = np.exp(0.7 * scaled(neighbours(rng, 200, 30, 0.3)))
    made = plant(rng, x[:, 1:], 3, 0.74, scaled(x[:, 0] * rng.normal(size=200)))
    return replace(made, data=made.data.assign(size=x[:, 0]))


def rare_setting(rng):
    """Move the response by ten times the noise in the 6% of rows that have a setting."""
    x, beta = neighbours(rng, 200, 30, 0.5), np.append(10, effects(rng, 29, 2) / 2)
    x[:, 0] = rng.permutation(200) < 12
    return problem(x, x @ beta + rng.normal(size=200), beta)


def unequal(rng):
    """Each effect is half the one before."""
    x, beta = scaled(neighbours(rng, 300, 50, 0.6)), np.zeros(50)
    beta[rng.choice(50, 5, replace=False)] = 4 / 2.0 ** np.arange(5)
    return problem(x, x @ beta + rng.normal(size=300), beta)


def drifting_classes(rng):
    """Pass or fail comes in spells that have nothing to do with the wandering columns."""
    made = walks(rng, 0)
    return replace(made, data=made.data.assign(y=np.where(made.data.y > 0.5, "fail", "pass")))


#: Other forms of the same troubles.
OTHERS = {
    "level_shifts": partial(level_shifts, count=3),
    "level_shifts_noise": partial(level_shifts, count=0),
    "seasons": partial(seasons, count=3),
    "seasons_noise": partial(seasons, count=0),
    "upsets": partial(upsets, count=3),
    "upsets_noise": partial(upsets, count=0),
    "trajectories": trajectories,
    "sentinels": sentinels,
    "heavy_tails": lambda r: plant(r, neighbours(r, 150, 40, 0.6), 4, 0.4, r.standard_t(2, 150)),
    "spread_by_column": spread_by_column,
    "rare_setting": rare_setting,
    "unequal": unequal,
    "small": lambda r: plant(r, neighbours(r, 25, 10, 0.6), 2, 0.5),
    "small_noise": lambda r: plant(r, neighbours(r, 15, 6, 0.6), 0, 1),
    "drifting_classes": drifting_classes,
}
