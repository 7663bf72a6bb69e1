"""Time what a user waits for: whole jobs on one core and on all, growth, Ctrl-C and a first run."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from contextlib import contextmanager
from functools import partial

import click
import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import plsformula as pf
from benchmarks.calls import TABLES, from_r
from benchmarks.speed import (
    CLASS_TABLES,
    LARGE_SQUARE,
    OBLONG,
    SMALL,
    SQUARE,
    TALL,
    WIDE,
    class_table,
    compare,
    fit,
    race,
    table,
)


@contextmanager
def one_core():
    """Keep our threads and BLAS's to one."""
    with threadpool_limits(1), joblib.parallel_config(n_jobs=1):
        yield


def report(data):
    """Run the default comparison, and write its report."""
    return fit(pf.VariableSelection, data).report_html()


def intervals(data):
    """Fit SpikeSlab, and predict with intervals."""
    return fit(pf.SpikeSlab, data).get_prediction()


def leave_one_out(data):
    """Run the comparison with leave-one-out tuning, and write its summary."""
    return str(pf.VariableSelection.from_formula("y ~ .", data).fit(cv="loo").summary())


WHOLE_JOBS = [
    *((compare, shape, "sparse") for shape in (SMALL, (500, 1000), LARGE_SQUARE, OBLONG, WIDE)),
    *((compare, shape, "sparse") for shape in (TALL, (1_000_000, 20))),
    (compare, LARGE_SQUARE, "drifting"),
    (compare, LARGE_SQUARE, "dense"),
    (report, SMALL, "sparse"),
    (report, SQUARE, "sparse"),
    (intervals, (60, 401), "sparse"),
    (leave_one_out, (200, 10), "sparse"),
]


def on_cores():
    """Yield each whole job's time on one core and by default."""
    for job, shape, kind in WHOLE_JOBS:
        own = partial(job, table(shape, kind))
        times = np.median(race(one_core()(own), own, seconds=1)[0], axis=0)
        yield {
            "job": f"{job.__name__}, {kind}",
            "shape": "{:,} x {:,}".format(*shape),
            "one core (s)": f"{times[0]:.3g}",
            "default (s)": f"{times[1]:.3g}",
            "gain": f"{times[0] / times[1]:.2f}",
        }


#: Real tables from R's packages, with their responses.
REPORT_TABLES = [
    ("AER", "CPS1985", "wage"),
    ("AER", "HousePrices", "price"),
    ("DAAG", "spam7", "yesno"),
    ("dslabs", "olive", "area"),
    ("ISLR", "College", "Grad.Rate"),
    ("ISLR", "Default", "default"),
    ("ISLR", "Hitters", "Salary"),
    ("ISLR", "Wage", "wage"),
    ("ISLR", "Weekly", "Today"),
    ("MASS", "Boston", "medv"),
    ("MASS", "fgl", "type"),
    ("modeldata", "ad_data", "Class"),
    ("modeldata", "attrition", "Attrition"),
    ("modeldata", "biomass", "HHV"),
    ("modeldata", "chem_proc_yield", "yield"),
    ("modeldata", "concrete", "compressive_strength"),
    ("modeldata", "hpc_data", "class"),
    ("modeldata", "scat", "Species"),
]


def reports():
    """Yield the time on one core of the comparison and its report, on real tables."""
    tables = {name: class_table(name) for name in CLASS_TABLES}
    tables |= {name: from_r(package, name, y) for package, name, y in REPORT_TABLES}
    tables |= {name: TABLES[name][0]() for name in ("meats", "cells")}
    tables["digits"] = class_table("digits")[:750].assign(y=lambda d: "digit " + d.y.astype(str))
    for name, data in tables.items():
        start = time.perf_counter()
        one_core()(report)(data)
        seconds = f"{time.perf_counter() - start:.1f}"
        yield {"table": name, "shape": "{:,} x {:,}".format(*data.shape), "one core (s)": seconds}


def growth():
    """Yield time and peak memory on one core, at ten times the rows, the columns, and both."""
    for shape in ((500, 400), (5000, 400), (500, 4000), (5000, 4000)):
        data, found = table(shape), {"shape": "{:,} x {:,}".format(*shape)}
        for model in (pf.PLS, pf.Lasso, pf.Stepwise, pf.SpikeSlab):
            job = one_core()(partial(fit, model, data))
            tracemalloc.start()
            job()
            peak = tracemalloc.get_traced_memory()[1] / (8 * data.size)
            tracemalloc.stop()
            found[model.__name__] = f"{np.median(race(job, seconds=1)[0]):.3g} s, {peak:.1f} x"
        yield found


def interruptions():
    """Yield the longest that Ctrl-C took, at several moments, until every thread had stopped."""
    data = table((2000, 1500), "dense")

    def run(model, **options):
        return model.from_formula("y ~ .", data).fit(**options)

    jobs = {
        "Lasso path": partial(run, pf.Lasso, fraction=0.9),
        "Backward stepwise": partial(run, pf.Stepwise, direction="backward"),
        "SpikeSlab": partial(run, pf.SpikeSlab, mc_error=0.001),
        "Report": partial(report, data),
        "Report on classes": partial(report, data.assign(y=data.y > 0)),
    }
    for name, job in jobs.items():
        longest = max(_time_to_stop(job, after) for after in (0.3, 1, 2, 4, 7))
        yield {"job": name, "longest wait after Ctrl-C (s)": f"{longest:.2f}"}


def _time_to_stop(job, after):
    before, sent = set(threading.enumerate()), time.perf_counter() + after
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        job()
    except KeyboardInterrupt:
        for thread in set(threading.enumerate()) - before:
            thread.join()
        return time.perf_counter() - sent
    raise SystemExit("The job ended before it could be interrupted.")


def start_up():
    """Yield the time of the demo, with an empty cache of compiled code and after that."""
    with tempfile.TemporaryDirectory() as cache:
        for label in ("first run", "later run"):
            start = time.perf_counter()
            command, environment = [sys.executable, "-m", "plsformula", "demo"], os.environ.copy()
            environment["NUMBA_CACHE_DIR"] = cache
            subprocess.run(command, env=environment, check=True, capture_output=True)
            yield {"plsformula demo": label, "time (s)": f"{time.perf_counter() - start:.1f}"}


PARTS = {
    "cores": on_cores,
    "reports": reports,
    "growth": growth,
    "interrupt": interruptions,
    "start": start_up,
}


@click.command()
@click.argument("parts", type=click.Choice(list(PARTS)), nargs=-1)
def main(parts):
    """Print the waits of the page on speed: all, or some PARTS."""
    for data in (table((60, 600)), class_table("breast_cancer")):
        report(data)  # Compile and import.
    for name in parts or PARTS:
        click.echo(f"\n{pd.DataFrame(PARTS[name]()).to_string(index=False)}")


if __name__ == "__main__":
    main()
