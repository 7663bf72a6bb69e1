import io
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import joblib
import pytest
from pandas.testing import assert_frame_equal

import plsformula as pf
from plsformula.core import progress


def test_import_and_a_summary_load_nothing_heavy():
    script = """
import sys, plsformula as pf
heavy = lambda: [m for m in ("matplotlib.pyplot", "sklearn", "rpy2") if m in sys.modules]
print(heavy())
str(pf.VariableSelection.from_formula("y ~ .", pf.simulation.make_data(n=60)[0]).fit().summary())
print(heavy())
"""
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert out.stdout.split() == ["[]", "[]"]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_where_someone_watches(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DELAY", 0)
    pf.VariableSelection.from_formula("y ~ .", pf.simulation.make_data(n=60)[0]).fit()
    assert ("Held-out errors" in screen.getvalue()) == terminal


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_joblibs_other_backends_give_the_same(backend):
    model = pf.VariableSelection.from_formula("y ~ .", pf.simulation.make_data(n=60)[0])

    def tables(n_jobs):
        res = model.fit(["vip", "lasso"], n_jobs=n_jobs)
        return (
            res.performance,
            res.stability(4, n_jobs=n_jobs),
            res.permutation_test(3, n_jobs=n_jobs).null,
            model.simulate(methods=["vip"], replications=2, n_jobs=n_jobs).performance,
        )

    alone = tables(None)
    with joblib.parallel_config(backend=backend):
        for shared, expected in zip(tables(2), alone, strict=True):
            assert_frame_equal(shared, expected)


@pytest.mark.parametrize(("n", "p"), [(40_000, 100), (150, 20_000)])
@pytest.mark.parametrize("model", [pf.PLS, pf.Lasso])
def test_peak_memory_is_within_three_times_the_data(model, n, p):
    model.from_formula("y ~ .", pf.simulation.make_data(n=60)[0]).fit()
    data, _ = pf.simulation.make_data(n=n, p=p, rho=0.9)
    tracemalloc.start()
    model.from_formula("y ~ .", data).fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 8 * data.size


def test_only_the_response_knows_its_kind():
    home = Path(pf.__file__).parent
    asks = re.compile(r"TwoClasses|\bSeveral\b(?! [a-z])|len\([\w.]*response\.names\)|\.kind == ")
    found = {
        path.relative_to(home).as_posix()
        for folder in ("analysis", "cli", "models", "r", "report")
        for path in (home / folder).glob("*.py")
        for line in path.read_text("utf-8").splitlines()
        if asks.search(line) and "response" in line.lower()
    }
    assert found == {
        f"models/{name}.py" for name in ("pls", "lasso", "stepwise")
    }  # What they take.
