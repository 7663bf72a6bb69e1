"""Time plsformula and its peers in turn, on one thread, and check that they agree.

python -m benchmarks.speed [--r] [PART...]
"""

import os
import platform
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import joblib
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn import datasets
from sklearn.cross_decomposition import PLSRegression
from threadpoolctl import threadpool_limits

import plsformula as pf
from benchmarks import classes, peers
from plsformula.r import session
from plsformula.simulation.study import replicate

SMALL, TALL, WIDE = (500, 100), (100_000, 200), (200, 20_000)
SQUARE, LARGE_SQUARE, OBLONG = (1000, 1000), (2000, 2000), (5000, 1000)
GLMNET = "R cv.glmnet"
CLASS_TABLES = ("iris", "wine", "breast_cancer")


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


def class_table(name):
    """Return one of scikit-learn's tables, with its classes as text in the column `y`."""
    loaded = getattr(datasets, f"load_{name}")(as_frame=True)
    return loaded.data.assign(y=loaded.target_names[loaded.target])


def fit(model, data):
    """Do our job, with the defaults."""
    return model.from_formula("y ~ .", data).fit()


def compare(data):
    """Run the default comparison, and write its summary."""
    return str(fit(pf.VariableSelection, data).summary())


#: The shape, the kind of table, the peer and the speed-up aimed at. A peer that is text runs in R.
LASSO_RACES = [
    (SMALL, "sparse", GLMNET, 3),
    (SQUARE, "sparse", GLMNET, 1.5),
    (LARGE_SQUARE, "sparse", GLMNET, 1),
    (OBLONG, "sparse", GLMNET, 1),
    (WIDE, "sparse", GLMNET, 3),
    (TALL, "sparse", peers.sklearn_lasso, 4),
    ((1500, 1500), "dense", GLMNET, 1.5),
    (SQUARE, "drifting", GLMNET, 1.5),
    (SMALL, "sparse", "R cv.lars", 1),
]
PLS_RACES = [
    (SMALL, "sparse", peers.ikpls_fast, 1.5),
    (SQUARE, "sparse", peers.ikpls_plain, 1.5),
    (OBLONG, "sparse", peers.ikpls_plain, 1.5),
    (OBLONG, "sparse", peers.ikpls_fast, 1.5),
    (WIDE, "sparse", peers.ikpls_plain, 1.5),
    (TALL, "sparse", peers.ikpls_fast, 4),
    (SMALL, "sparse", "R plsr", 1),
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


def with_numeric_response(model, races, with_r):
    """Yield a row for each race of a tuned model."""
    for shape, kind, peer, aim in races:
        if isinstance(peer, str) and not with_r:
            continue
        data = table(shape, kind)
        (x, y), built = bare(data), model.from_formula("y ~ .", data)
        arrays = x, y, fold_labels(built.fit())
        theirs = peers.r_job(peer, *arrays) if isinstance(peer, str) else partial(peer, *arrays)
        times, (result, answer, _) = race(partial(fit, model, data), theirs, built.fit)
        gap = disagreement(result, answer, x, y)
        yield row(f"{model.__name__}, {kind}", shape, peer, times, aim, gap)


def with_classes(with_r):
    """Yield races of the logistic Lasso with glmnet."""
    if not with_r:
        return
    races = [(name, class_table(name), "R cv.glmnet, classes to 0.001", 2) for name in CLASS_TABLES]
    for make, n in ((classes.wafers, 1500), (classes.diagnoses, 200)):
        data = make(np.random.default_rng(0), n)[0]
        races.append((make.__name__, data, "R cv.glmnet, classes", 1))
    for name, data, peer, aim in races:
        built = pf.Lasso.from_formula("y ~ .", data)
        x, y = bare(data)
        theirs = peers.r_job(peer, x, pd.factorize(y)[0], fold_labels(built.fit()))
        times = race(partial(fit, pf.Lasso, data), theirs, built.fit)[0]
        yield row(f"Lasso, {name}", x.shape, GLMNET, times, aim)


def comparisons(with_r):
    """Yield races of the whole comparison and its summary with one run of glmnet."""
    if not with_r:
        return
    races = [(name, class_table(name), "R cv.glmnet, classes to 0.001") for name in CLASS_TABLES]
    for name, data, peer in [*races, ("sparse", table((500, 1000)), GLMNET)]:
        x, y = bare(data)
        coded = y if peer == GLMNET else pd.factorize(y)[0]
        theirs = peers.r_job(peer, x, coded, fold_labels(fit(pf.Lasso, data)))
        compare(data)
        times = race(partial(compare, data), theirs)[0]
        yield row(f"Comparison, {name}", x.shape, GLMNET, times, 0.1)


def on_the_study(with_r):
    """Yield a race of one replication of the paper's study."""
    data, beta = table(SMALL), pf.simulation.make_data(n=SMALL[0], p=SMALL[1])[1]
    (x, y), folds = bare(data), np.arange(len(data)) % 5
    arrays = np.ascontiguousarray(x.T), y.copy(), beta.to_numpy()
    ours = partial(replicate, *arrays, np.random.default_rng(0))
    ours()
    times, (_, pls) = race(ours, partial(peers.sklearn_study, x, y, folds))
    gap = np.abs(pf.PLS(y, x).fit(cv=folds).fittedvalues - pls.predict(x)).max() / y.std()
    yield row("Study replication", SMALL, peers.sklearn_study, times, 15, gap)


def scoring(with_r):
    """Yield races of predicting new rows, from the same DataFrame, by PLS on all the columns."""
    shape = (300_000, 40)
    data = table((shape[0] + 2000, shape[1]))
    train = data[:2000]
    new = data[2000:].drop(columns="y").copy()
    ours = fit(pf.PLS, train)
    theirs = PLSRegression(ours.ncomp).fit(train.drop(columns="y"), train["y"])
    jobs = {
        "predict": (partial(ours.predict, new), 1),
        "get_prediction": (lambda: ours.get_prediction(new).summary_frame()["mean"], 0.1),
    }
    for name, (job, aim) in jobs.items():
        job()
        times, (predicted, expected) = race(job, partial(theirs.predict, new))
        gap = np.abs(predicted - expected).max() / train["y"].std()
        yield row(name, shape, "scikit-learn's predict", times, aim, gap)


#: Runs a program, and then prints its peak memory in kilobytes.
_WITH_PEAK = "{}\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
_PREDICT = "from plsformula.cli import main\nmain({!r}, standalone_mode=False)"
_COPY = "import pandas as pd\npd.read_csv({!r}).to_csv({!r}, index=False)"


def peak_bytes(program):
    """Run a program in a fresh Python, and return the most memory that it held."""
    command = [sys.executable, "-c", _WITH_PEAK.format(program)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, env=one_thread, check=True, capture_output=True)
    return 1024 * int(done.stdout.split()[-1])


def scoring_a_file(with_r):
    """Yield a race of the command `predict`, starting Python included, with a copy by pandas."""
    shape = (200_000, 50)
    data = table((shape[0] + 2000, shape[1])).round(4)
    with tempfile.TemporaryDirectory() as folder:
        model, new, few, out = (
            str(Path(folder, name)) for name in ("m.json", "new.csv", "few.csv", "out.csv")
        )
        fit(pf.PLS, data[:2000]).save(model)
        data[2000:].drop(columns="y").to_csv(new, index=False)
        data[:10].drop(columns="y").to_csv(few, index=False)
        at_rest = peak_bytes(_PREDICT.format(["predict", model, few, "--out", out]))
        ours = partial(peak_bytes, _PREDICT.format(["predict", model, new, "--out", out]))
        times, (peak, _) = race(ours, partial(peak_bytes, _COPY.format(new, out)))
    tables = (peak - at_rest) / (8 * np.prod(shape))
    job = f"plsformula predict, in {tables:.1f} x the table's memory"
    yield row(job, shape, "pandas' read and write", times, 1)


PARTS = {
    "lasso": partial(with_numeric_response, pf.Lasso, LASSO_RACES),
    "pls": partial(with_numeric_response, pf.PLS, PLS_RACES),
    "classes": with_classes,
    "comparison": comparisons,
    "study": on_the_study,
    "scoring": scoring,
    "file": scoring_a_file,
}


@click.command()
@click.option("--r", "with_r", is_flag=True, help="Race R too. Needs the validation environment.")
@click.argument("parts", type=click.Choice(list(PARTS)), nargs=-1)
def main(with_r, parts):
    """Print the races of the page on speed: all, or some PARTS."""
    click.echo(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    click.echo(session.versions() if with_r else "R was not raced.")
    with threadpool_limits(1), joblib.parallel_config(n_jobs=1):
        rows = [each for name in parts or PARTS for each in PARTS[name](with_r)]
    click.echo(f"\n{pd.DataFrame(rows).to_string(index=False)}")


if __name__ == "__main__":
    main()
