"""The drivers and dead times of planted delays: ``python -m benchmarks.delays [--data FOLDER]``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.signal import lfilter

from benchmarks.drivers import search

MOST = 20
Draw = Callable[[np.random.Generator], pd.DataFrame]


def drifting(rng: np.random.Generator, shape: tuple[int, ...], memory: float) -> np.ndarray:
    """Return series with this autocorrelation, and variance 1."""
    series = lfilter([1], [1, -memory], rng.normal(size=shape), axis=0)
    return (series - series.mean(axis=0)) / series.std(axis=0)


def tags(memory: float, rng: np.random.Generator) -> pd.DataFrame:
    """Return 500 rows of ten tags, whose correlation is 0.3."""
    shared = 0.65 * drifting(rng, (500, 1), memory)
    return pd.DataFrame(drifting(rng, (500, 10), memory) + shared).add_prefix("u")


def plant(
    draw: Draw, drivers: int, noise: float, tank: float, size: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Delay some tags, pass them through a `tank` with that memory, and add noise of a `size`."""
    x = draw(rng)
    delays = {tag: int(rng.integers(MOST - 4)) for tag in rng.choice(x.columns, drivers, False)}
    z, signal = ((x - x.mean()) / x.std()).interpolate(limit_direction="both"), np.zeros(len(x))
    for tag, delay in delays.items():
        signal += rng.choice([-1, 1]) * z[tag].shift(delay, fill_value=0).to_numpy()
    signal = lfilter([1], [1, -tank], signal)
    return x.assign(y=signal / (signal.std() or 1) + size * drifting(rng, (len(x),), noise)), delays


def judge(design: tuple, step: int, seed: list[int]) -> tuple[float, float, list[tuple]]:
    """Return the false share, the power, and each right finding's cover and width."""
    data, delays = plant(*design, np.random.default_rng(seed))
    res = search(data, f"y ~ lags(., {MOST}, step={step})")
    named = [{term[4:].rpartition(",")[0] for term in terms} for terms in res.drivers["terms"]]
    right = [len(names) for names in named if names & delays.keys()]
    ranges = [
        (row.lag_lower <= delays[row.tag] <= row.lag_upper, row.lag_upper - row.lag_lower + 1)
        for row in res.drivers.itertuples()
        if row.tag in delays
    ]
    false = 1 - len(right) / len(named) if named else 0.0
    return false, sum(1 / size for size in right) / (len(delays) or np.nan), ranges


def real(folder: Path) -> dict[str, pd.DataFrame]:
    """Read the tags of three plants."""
    column = pd.read_csv(folder / "debutanizer_data.txt", sep=r"\s+", skiprows=4, header=None)
    digester = pd.read_csv(folder / "kamyr-digester.csv").rename(columns=str.strip).iloc[:, 2:]
    tower = pd.read_csv(folder / "distillation_tower.csv").iloc[:, 1:-1]
    return {
        "Debutanizer": column.iloc[:1000, :7].add_prefix("u"),
        "Digester": digester.loc[:, digester.isna().mean() < 0.1],
        "Tower": tower,
    }


@click.command()
@click.option("--runs", default=100)
@click.option("--seed", default=2027)
@click.option("--jobs", default=1)
@click.option("--data", type=click.Path(path_type=Path), help="The folder of the real tables.")
def main(runs: int, seed: int, jobs: int, data: Path | None) -> None:
    """Print a row for each design."""
    white, slow, walks = (partial(tags, memory) for memory in (0, 0.9, 0.995))
    designs = {
        "White tags, white noise": ((white, 3, 0, 0, 0.5), 1),
        "Slow tags, white noise": ((slow, 3, 0, 0, 0.5), 1),
        "Slow tags, white noise of 2": ((slow, 3, 0, 0, 2), 1),
        "Slow tags, slow noise": ((slow, 3, 0.9, 0, 0.5), 1),
        "Slow tags, slow noise of 2": ((slow, 3, 0.9, 0, 2), 1),
        "Slow tags and noise, `step=4`": ((slow, 3, 0.9, 0, 0.5), 4),
        "Slow tags and noise, through a tank": ((slow, 3, 0.9, 0.8, 0.5), 1),
        "Random walks": ((walks, 3, 0.995, 0, 0.5), 1),
        "Random walks, no driver": ((walks, 0, 0.995, 0, 0.5), 1),
    }
    for name, table in real(data).items() if data else ():
        for size in (0.5, 2):
            designs[f"{name}, slow noise of {size}"] = ((lambda _, x=table: x, 3, 0.8, 0, size), 1)
    for name, (design, step) in designs.items():
        found = Parallel(jobs)(delayed(judge)(design, step, [i, seed]) for i in range(runs))
        false, power, ranges = zip(*found, strict=True)
        covers, width = np.mean([row for own in ranges for row in own] or [[np.nan] * 2], axis=0)
        figures = f"{np.mean(false):.2f} | {np.mean(power):.2f} | {covers:.2f} | {width:.1f}"
        click.echo(f"| {name} | {figures.replace('nan', '')} |")


if __name__ == "__main__":
    main()
