import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

import plsformula as pf


def test_import_and_a_summary_load_nothing_heavy():
    script = """
import sys, plsformula as pf
heavy = lambda: [m for m in ("matplotlib.pyplot", "sklearn", "rpy2") if m in sys.modules]
print(heavy() + [m for m in ["scipy.stats"] if m in sys.modules])
str(pf.VariableSelection.from_formula("y ~ .", pf.simulation.make_data(n=60)[0]).fit().summary())
print(heavy())
"""
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert out.stdout.split() == ["[]", "[]"]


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


def test_no_code_asks_for_a_family_by_its_name_or_type():
    """So a new family needs no edit to it. Only a family's words are looked up by its kind."""
    home = Path(pf.__file__).parent
    kinds = "Gaussian|Binomial|Multinomial|Categorical|TwoClasses|ManyClasses|MultipleResponses"
    asks = re.compile(
        rf"isinstance\([\w.]*(family|response), |type\([\w.]*family\)|family\.name (==|!=|in )"
        rf"|family is (not )?[A-Z]|is ({kinds})\b|\.get\([\w.]*family\.name|\.get\(type\(response"
    )
    asking = [path for path in home.rglob("*.py") if asks.search(path.read_text("utf-8"))]
    assert asking == [home / "report" / "parts" / "wording.py"]
