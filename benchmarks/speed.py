"""Time plsformula and its peers in turn, on one BLAS thread, and check that they agree."""

import os
import platform
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial

import click
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import plsformula as pf
from benchmarks import classes, peers
from plsformula.r import session
from plsformula.simulation.study import replicate

SMALL, TALL, WIDE = (500, 100), (100_000, 200), (200, 20_000)
#: Model, shape, peer and the speed-up aimed at.
RACES = [
    (pf.PLS, SMALL, peers.ikpls_fast, 1.2),
    (pf.PLS, TALL, peers.ikpls_fast, 2),
    (pf.PLS, WIDE, peers.ikpls_plain, 1.2),
    (pf.Lasso, SMALL, peers.sklearn_lasso, 4),
    (pf.Lasso, TALL, peers.sklearn_lasso, 4),
    (pf.Lasso, WIDE, peers.sklearn_lasso, 2),
]
R_PEERS = {pf.PLS: ["R plsr"], pf.Lasso: ["R cv.lars", "R cv.glmnet"]}
_SCRIPT = (
    "import plsformula as pf; data, _ = pf.simulation.make_data();"
    "str(pf.VariableSelection.from_formula('y ~ .', data).fit().summary())"
)


def table(shape):
    """Draw AR(1) predictors with ten relevant ones, each of unit variance in the sample."""
    data, beta = pf.simulation.make_data(n=shape[0], p=shape[1], rho=0.9, rng=1)
    return data / np.append(1, data.to_numpy()[:, 1:].std(axis=0)), beta


def fit(model, data):
    """Do our job, with the defaults."""
    return model.from_formula("y ~ .", data).fit()


def race(*jobs, seconds=4.0):
    """Run the jobs in turn, 3 times or more if quick. Return times (rounds, jobs) and answers."""
    times, answers = [], [None] * len(jobs)
    while np.sum(times) < (seconds if len(times) >= 3 else 20):
        times.append([])
        for i, job in enumerate(jobs):
            start = time.perf_counter()
            answers[i] = job()
            times[-1].append(time.perf_counter() - start)
    return np.array(times), answers


def peak_memory(job, data):
    """Return the most memory that the job holds at once, over the size of the data."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (8 * data.size)


def fold_labels(result):
    """Return the fold of each row."""
    return pd.concat(pd.Series(k, test) for k, test in enumerate(result.folds)).sort_index().values


def disagreement(result, answer, x):
    """Return the largest relative difference from a peer's answer."""
    if isinstance(result, pf.PLSResults):
        return np.abs(result.cv_results["rmse"].to_numpy()[1:] / answer - 1).max()
    # The two tune on different grids, so they are compared at the peer's penalty.
    ours = result.model.fit(lambda_=answer.alpha_ * np.sqrt(len(x)), cv=None).params.iloc[1:]
    return np.abs(ours - answer.coef_).max() / np.abs(answer.coef_).max()


def row(job, shape, peer, times, aim, gap):
    """Lay out one race."""
    ratio = np.median(times[:, 1] / times[:, 0])
    if gap is not None and not gap < 1e-6:
        raise SystemExit(f"{job} on {shape} differs from {peer} by {gap:.1e}.")
    return {
        "job": job,
        "shape": "{:,} x {:,}".format(*shape),
        "peer": peer,
        "ours (s)": f"{np.median(times[:, 0]):.3g}",
        "peer (s)": f"{np.median(times[:, 1]):.3g}",
        "speed-up": f"{ratio:.1f}",
        "aim": "" if aim is None else f"{aim} {'met' if ratio >= aim else 'MISSED'}",
        "difference": "" if gap is None else f"{gap:.0e}",
    }


def against_peers(with_r):
    """Yield a row for each race."""
    for model, shape, peer, aim in RACES:
        data, _ = table(shape)
        ours, y = partial(fit, model, data), data["y"].to_numpy()
        x, folds = np.ascontiguousarray(data.to_numpy()[:, 1:]), fold_labels(ours())
        times, (result, answer) = race(ours, partial(peer, x, y, folds))
        yield row(model.__name__, shape, peer.__name__, times, aim, disagreement(result, answer, x))
        for name in R_PEERS[model] if with_r else []:
            times, (result, answer) = race(ours, peers.r_job(name, x, y, folds), seconds=1)
            gap = disagreement(result, answer, x) if model is pf.PLS else None
            yield row(model.__name__, shape, name, times, None, gap)

    data, beta = table(SMALL)
    x, y, folds = data.to_numpy()[:, 1:].copy(), data["y"].to_numpy(), np.arange(len(data)) % 5

    def replication():
        model = pf.PLS.from_formula("y ~ .", data)
        columns = np.ascontiguousarray(model.exog[:, 1:].T)
        return replicate(columns, model.endog, beta.to_numpy(), np.random.default_rng(0))

    times, (_, pls) = race(replication, partial(peers.sklearn_study, x, y, folds))
    ours = pf.PLS(y, x).fit(cv=folds).fittedvalues
    gap = np.abs(ours - pls.predict(x)).max() / y.std()
    yield row("Study replication", SMALL, "sklearn_study", times, 15, gap)


def on_classes():
    """Yield a race of the logistic Lasso with R's, for two classes and for three."""
    for make, n in ((classes.wafers, 1500), (classes.diagnoses, 200)):
        data = make(np.random.default_rng(0), n)[0]
        ours, x = partial(fit, pf.Lasso, data), data.drop(columns="y").to_numpy()
        job = peers.r_job(
            "R cv.glmnet, classes", x, pd.factorize(data["y"])[0], fold_labels(ours())
        )
        yield row(f"Lasso, {make.__name__}", x.shape, "R cv.glmnet", race(ours, job)[0], 1, None)


def alone(models, shapes):
    """Yield the time and peak memory of default fits."""
    for shape in shapes:
        data, _ = table(shape)
        for model in models:
            job = partial(fit, model, data)
            memory = peak_memory(job, data) if shape[0] * shape[1] > 1e6 else job() and None
            yield {
                "job": model.__name__,
                "shape": "{:,} x {:,}".format(*shape),
                "time (s)": f"{np.median(race(job, seconds=1)[0]):.3g}",
                "peak memory / data": "" if memory is None else f"{memory:.1f}",
            }


def start_up():
    """Yield the time of a whole script, with an empty cache of compiled code and after that."""
    with tempfile.TemporaryDirectory() as cache:
        for label in ("first run", "later run"):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", _SCRIPT], env=environment, check=True)
            yield {"script": label, "time (s)": f"{time.perf_counter() - start:.1f}"}


@click.command()
@click.option("--r", "with_r", is_flag=True, help="Race R too. Needs the validation environment.")
@click.option("--large", is_flag=True, help="Add ten times the rows and the columns (8 GB).")
def main(with_r, large):
    """Print the tables of the page on speed."""
    click.echo(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    click.echo(session.versions() if with_r else "R was not raced.")
    shapes = [SMALL, (60, 401), TALL, WIDE]
    parts = [against_peers(with_r), alone([pf.PLS, pf.Lasso, pf.VariableSelection], shapes)]
    parts += [alone([pf.SpikeSlab], shapes[:3]), start_up()]
    parts += [on_classes()] if with_r else []
    if large:
        parts.append(alone([pf.PLS, pf.Lasso], [(1_000_000, 200), (200, 200_000)]))
    with threadpool_limits(1):
        for rows in parts:
            click.echo(f"\n{pd.DataFrame(rows).to_string(index=False)}")


if __name__ == "__main__":
    main()
