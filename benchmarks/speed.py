"""Time plsformula and its peers in turn, on one thread, and check that they agree."""

import os
import platform
import time
from functools import partial

import click
import joblib
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import plsformula as pf
from benchmarks import classes, peers
from plsformula.r import session
from plsformula.simulation.study import replicate

SMALL, TALL, WIDE = (500, 100), (100_000, 200), (200, 20_000)
SQUARE, LARGE_SQUARE, OBLONG = (1000, 1000), (2000, 2000), (5000, 1000)
GLMNET = "R cv.glmnet"


def table(shape, kind="sparse"):
    """Draw AR(1) predictors, each of unit variance in the sample, and ten that are relevant.

    If "dense", a tenth of them are. If "drifting", rows and noise follow an AR(1) in time too.
    """
    (n, p), rng = shape, np.random.default_rng(1)
    data = pf.simulation.make_data(n=n, p=p, rho=0.9, rng=1)[0]
    values = data.to_numpy()
    if kind == "drifting":
        values = lfilter([1], [1, -0.9], values, axis=0)
    data = pd.DataFrame(values / np.append(1, values[:, 1:].std(axis=0)), columns=data.columns)
    if kind == "dense":
        signal = values[:, 1::10] @ rng.choice([-1, 1], len(range(0, p, 10)))
        data["y"] = signal + signal.std() / 2 * rng.standard_normal(n)
    return data


def fit(model, data):
    """Do our job, with the defaults."""
    return model.from_formula("y ~ .", data).fit()


def compare(data):
    """Run the default comparison, and write its summary."""
    return str(fit(pf.VariableSelection, data).summary())


#: Model, shape, kind of table, peer and the speed-up aimed at. A peer that is text runs in R.
RACES = [
    (pf.Lasso, SMALL, "sparse", GLMNET, 3),
    (pf.Lasso, SQUARE, "sparse", GLMNET, 1.5),
    (pf.Lasso, LARGE_SQUARE, "sparse", GLMNET, 1),
    (pf.Lasso, OBLONG, "sparse", GLMNET, 1),
    (pf.Lasso, WIDE, "sparse", GLMNET, 3),
    (pf.Lasso, TALL, "sparse", peers.sklearn_lasso, 4),
    (pf.Lasso, SQUARE, "dense", GLMNET, 1),
    (pf.Lasso, LARGE_SQUARE, "dense", GLMNET, 1),
    (pf.Lasso, SQUARE, "drifting", GLMNET, 1),
    (pf.Lasso, SMALL, "sparse", "R cv.lars", 1),
    (pf.PLS, SMALL, "sparse", peers.ikpls_fast, 2),
    (pf.PLS, SQUARE, "sparse", peers.ikpls_plain, 1),
    (pf.PLS, LARGE_SQUARE, "sparse", peers.ikpls_plain, 1),
    (pf.PLS, OBLONG, "sparse", peers.ikpls_plain, 1),
    (pf.PLS, WIDE, "sparse", peers.ikpls_plain, 2),
    (pf.PLS, TALL, "sparse", peers.ikpls_fast, 4),
    (pf.PLS, SMALL, "sparse", "R plsr", 1),
]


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


def fold_labels(result):
    """Return the fold of each row."""
    return pd.concat(pd.Series(k, test) for k, test in enumerate(result.folds)).sort_index().values


def bare(data):
    """Return the arrays that the peers get."""
    return np.ascontiguousarray(data.drop(columns="y").to_numpy()), data["y"].to_numpy()


def disagreement(result, answer, x, y):
    """Return the largest relative difference from the peer's errors, or from another Lasso."""
    if isinstance(result, pf.PLSResults):
        return np.abs(result.cv_results["rmse"].to_numpy()[1:] / answer - 1).max()
    theirs = peers.lasso_at(x, y, result.lambda_)
    return np.abs(result.params.iloc[1:] - theirs).max() / np.abs(theirs).max()


def row(job, shape, peer, times, aim, gap=None):
    """Lay out one race, from our times, the peer's, and any of ours with the model ready built."""
    ratio, *built = np.median(times[:, [1]] / np.delete(times, 1, axis=1), axis=0)
    if gap is not None and not gap < 1e-6:
        raise SystemExit(f"{job} on {shape} differs from its peer by {gap:.1e}.")
    return {
        "job": job,
        "shape": "{:,} x {:,}".format(*shape),
        "peer": getattr(peer, "__name__", peer),
        "ours (s)": f"{np.median(times[:, 0]):.3g}",
        "peer (s)": f"{np.median(times[:, 1]):.3g}",
        "speed-up": f"{ratio:.2f}",
        "fit alone": "".join(f"{own:.2f}" for own in built),
        "aim": f"{aim} {'met' if ratio >= aim else 'MISSED'}",
        "difference": "" if gap is None else f"{gap:.0e}",
    }


def against_peers(with_r):
    """Yield a row for each race."""
    for model, shape, kind, peer, aim in RACES:
        if isinstance(peer, str) and not with_r:
            continue
        data = table(shape, kind)
        (x, y), built = bare(data), model.from_formula("y ~ .", data)
        arrays = x, y, fold_labels(built.fit())
        theirs = peers.r_job(peer, *arrays) if isinstance(peer, str) else partial(peer, *arrays)
        times, (result, answer, _) = race(partial(fit, model, data), theirs, built.fit)
        gap = disagreement(result, answer, x, y)
        yield row(f"{model.__name__}, {kind}", shape, peer, times, aim, gap)


def on_the_study():
    """Yield a race of one replication of the paper's study."""
    data, beta = table(SMALL), pf.simulation.make_data(n=SMALL[0], p=SMALL[1])[1]
    (x, y), folds = bare(data), np.arange(len(data)) % 5
    arrays = np.ascontiguousarray(x.T), y.copy(), beta.to_numpy()
    ours = partial(replicate, *arrays, np.random.default_rng(0))
    ours()
    times, (_, pls) = race(ours, partial(peers.sklearn_study, x, y, folds))
    gap = np.abs(pf.PLS(y, x).fit(cv=folds).fittedvalues - pls.predict(x)).max() / y.std()
    yield row("Study replication", SMALL, peers.sklearn_study, times, 15, gap)


def against_glmnet():
    """Yield races of the logistic Lasso, and of the whole comparison, with one run of glmnet."""
    for make, n in ((classes.wafers, 1500), (classes.diagnoses, 200)):
        data = make(np.random.default_rng(0), n)[0]
        ours, (x, y) = partial(fit, pf.Lasso, data), bare(data)
        job = peers.r_job("R cv.glmnet, classes", x, pd.factorize(y)[0], fold_labels(ours()))
        yield row(f"Lasso, {make.__name__}", x.shape, GLMNET, race(ours, job)[0], 1)
    data = table((500, 1000))
    ours, job = partial(compare, data), peers.r_job(GLMNET, *bare(data), np.arange(500) % 5)
    ours()
    yield row("Comparison and summary", (500, 1000), GLMNET, race(ours, job)[0], 0.1)


@click.command()
@click.option("--r", "with_r", is_flag=True, help="Race R too. Needs the validation environment.")
def main(with_r):
    """Print the races of the page on speed."""
    click.echo(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    click.echo(session.versions() if with_r else "R was not raced.")
    with threadpool_limits(1), joblib.parallel_config(n_jobs=1):
        rows = [*against_peers(with_r), *on_the_study(), *(against_glmnet() if with_r else [])]
    click.echo(f"\n{pd.DataFrame(rows).to_string(index=False)}")


if __name__ == "__main__":
    main()
