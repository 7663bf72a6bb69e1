"""Threads, joblib, Ctrl-C and progress. Nothing here is timed."""

import _thread
import io
import sys
import threading
from concurrent.futures import CancelledError
from functools import partial

import joblib
import numpy as np
import pytest
from numba.core import event
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info, threadpool_limits

import plsformula as pf
from plsformula import parallel, progress
from plsformula.drivers import chain
from plsformula.numerics import first_use
from plsformula.numerics.kernels.columns import gather_centred
from plsformula.numerics.solvers import lars
from plsformula.simulation import make_data

PATIENCE = 60


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_cpu_count", lambda: 2)
    monkeypatch.setattr(parallel, "MIN_CELLS_FOR_THREADS", 1)


@pytest.fixture
def screen(monkeypatch):
    def install(terminal=True):
        text = io.StringIO()
        text.isatty = lambda: terminal
        monkeypatch.setattr(sys, "stderr", text)
        monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
        return text

    return install


def tables(n_jobs):
    model = pf.VariableSelection.from_formula("y ~ .", make_data(n=60)[0])
    res = model.fit(["vip", "lasso", "stepwise"], n_jobs=n_jobs)
    return (
        res.performance,
        res.drivers,
        res.stability(4, n_jobs=n_jobs),
        res.permutation_test(3, n_jobs=n_jobs).null,
        model.simulate(methods=["vip"], replications=2, n_jobs=n_jobs).performance,
    )


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_joblibs_other_backends_give_the_same(backend):
    alone = tables(1)
    with joblib.parallel_config(backend=backend):
        for shared, expected in zip(tables(2), alone, strict=True):
            assert_frame_equal(shared, expected)


def test_threads_give_the_same(two_cores):
    for shared, expected in zip(tables(None), tables(1), strict=True):
        assert_frame_equal(shared, expected)


def blas_threads():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}


def test_jobs_run_side_by_side_with_one_blas_thread_and_no_threads_of_their_own(two_cores):
    both = threading.Barrier(2)

    def job(_):
        both.wait(PATIENCE)
        inner = parallel.run_jobs(lambda _: threading.get_ident(), range(4), None, "", 10)
        return blas_threads(), set(inner) == {threading.get_ident()}

    with threadpool_limits(2):
        assert parallel.run_jobs(job, range(2), None, "", 10) == [({1}, True)] * 2
        assert blas_threads() == {2}


def test_small_tables_huge_ones_and_one_job_at_a_time_stay_in_the_callers_thread(monkeypatch):
    def threads(n_jobs, cells):
        return set(parallel.run_jobs(lambda _: threading.get_ident(), range(4), n_jobs, "", cells))

    monkeypatch.setattr(parallel, "_cpu_count", lambda: 2)
    here = {threading.get_ident()}
    assert here.isdisjoint(threads(None, 10**6))
    assert threads(None, 1000) == threads(None, 10**8) == threads(1, 10**6) == here
    with joblib.parallel_config(n_jobs=1):
        assert threads(None, 10**6) == here


def test_n_jobs_of_one_reaches_the_drivers_and_the_report(two_cores, monkeypatch):
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", None)
    data = make_data(n=60, p=12, n_relevant=3)[0]
    assert len(pf.VariableSelection.from_formula("y ~ .", data).fit(n_jobs=1).drivers)
    assert pf.Lasso.from_formula("y ~ .", data).fit().report_html(2, n_jobs=1)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_ctrl_c_or_an_error_stops_the_other_threads(error, two_cores):
    started, stopped = threading.Event(), threading.Event()

    def job(k):
        if k == 0:
            started.wait(PATIENCE)
            return _thread.interrupt_main() if error is KeyboardInterrupt else 1 / 0
        started.set()
        progress.cancellation_event.get().wait(PATIENCE)
        with pytest.raises(CancelledError):
            pf.PLS.from_formula("y ~ .", make_data(n=60)[0]).fit()
        return stopped.set()

    with pytest.raises(error):
        parallel.run_jobs(job, range(2), None, "", 10)
    assert stopped.wait(PATIENCE)
    after = parallel.run_jobs(lambda _: threading.get_ident(), range(2), None, "", 10)
    assert threading.get_ident() not in after


def test_ctrl_c_inside_compiled_code_ends_a_lasso_path_early(monkeypatch):
    model = pf.Lasso.from_formula("y ~ .", make_data(n=900, p=900)[0])
    follow, entered, stops = lars.follow_path, threading.Event(), []

    def watched(*args):
        entered.set()
        stops.append((found := follow(*args))[-1])
        return found

    model.fit(lambda_=10, cv=None)
    monkeypatch.setattr(lars, "follow_path", watched)
    threading.Thread(target=lambda: entered.wait(PATIENCE) and _thread.interrupt_main()).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(0.9, cv=None)
    assert not any(stops)


def test_a_chain_that_pauses_at_every_stage_draws_the_same(monkeypatch):
    model = pf.SpikeSlab.from_formula("y ~ .", make_data(n=60, p=12, n_relevant=3)[0])
    expected = model.fit(mc_error=1).run.fit.posterior
    monkeypatch.setattr(chain, "MULTIPLICATIONS_PER_CALL", 0)
    paused = model.fit(mc_error=1).run.fit.posterior
    assert np.array_equal(paused.drawn_slopes, expected.drawn_slopes)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_where_someone_watches(terminal, screen, monkeypatch):
    text = screen(terminal)
    # A quick fit would be over before the bar is drawn again, so every step draws it.
    monkeypatch.setattr(progress, "tqdm", partial(progress.tqdm, mininterval=0))
    pf.VariableSelection.from_formula("y ~ .", make_data(n=60)[0]).fit()
    assert ("Fitting" in text.getvalue()) == ("/5" in text.getvalue()) == terminal


def test_the_clock_runs_during_one_long_step(screen):
    text, drawn = screen(), threading.Event()
    text.write = lambda line: "Trying" in line and "0/3" in line and drawn.set()
    with progress.progress_clock("Thinking"), progress.progress_bar("Trying", 3):
        assert drawn.wait(PATIENCE)


def compiling(function):
    """Do what numba does when it finds no machine code for a function."""
    with event.trigger_event("numba:compile", data={"dispatcher": function}):
        pass


def test_compiling_is_announced_once(screen, monkeypatch):
    monkeypatch.setitem(event._registered, "numba:compile", [])  # noqa: SLF001
    text = screen()
    first_use.announce_compiling()
    compiling(type("Other", (), {"py_func": compiling}))
    assert not text.getvalue()
    compiling(gather_centred), compiling(gather_centred)
    assert text.getvalue().count(first_use.NOTICE) == 1


def test_a_second_core_compiles_the_sampler(monkeypatch):
    helpers, start = [], first_use.subprocess.Popen

    def watched(*args, **options):
        helpers.append(start(*args, **options))
        return helpers[-1]

    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(first_use.subprocess, "Popen", watched)
    with first_use.precompiling_sampler():
        assert not helpers
        compiling(gather_centred), compiling(gather_centred)
        assert [helper.wait(2 * PATIENCE) for helper in helpers] == [0]
