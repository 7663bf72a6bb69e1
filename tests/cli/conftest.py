import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from plsformula.cli import main


@pytest.fixture
def plant():
    rng, n = np.random.default_rng(0), 30
    data = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-03", periods=n).strftime("%Y-%m-%d"),
            "line": rng.choice(["North", "South", "Öst 1"], n),
            "temp": rng.normal(80, 5, n).round(2),
            "feed rate": rng.normal(1500, 300, n).round(1),
            "dp": rng.normal(0, 1, n).round(3),
        }
    )
    data["yield"] = (0.5 * data.temp + 2 * data.dp + rng.normal(0, 1, n)).round(2)
    data.loc[4, "dp"] = np.nan
    return data


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *args: CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
