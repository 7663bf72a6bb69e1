"""What a spreadsheet cannot compute as `predict` does is refused. LibreOffice checks the rest."""

import numpy as np
import pandas as pd
import pytest

import plsformula as pf
from tests.tables import noise

DAYS = pd.date_range("2024-01-01", periods=40)
DATA = noise(40, 1, 0).assign(t=DAYS, g=np.resize(["a b", "a  b", "B"], 40))


@pytest.mark.parametrize(
    ("term", "why"),
    [
        ("I(t > '2024-01-20')", "holds dates or durations"),
        ("I(t %in% c('2024-01-20'))", "holds dates or durations"),
        ("I(g < 'a')", "puts text in another order"),
        ("g", "cannot tell 'a +b' from another level"),
        ("factor(g + 'x')", "cannot be written for a spreadsheet"),
    ],
)
def test_it_is_refused_with_the_way_out(term, why):
    res = pf.PLS.from_formula(f"y ~ {term}", DATA).fit(1)
    with pytest.raises(pf.OptionError, match=f"{why}.*plsformula predict"):
        res.equation(sheet=DATA.columns)


def test_a_duration_that_was_read_in_minutes_is_refused_also_after_saving(tmp_path):
    DATA.assign(hold=pd.to_timedelta(DATA.y.abs(), "h")).to_parquet(tmp_path / "t.parquet")
    with pytest.warns(pf.ReadingWarning, match="in minutes"):
        data = pf.read(tmp_path / "t.parquet")
    res = pf.PLS.from_formula("y ~ hold", data).fit(1)
    res.save(tmp_path / "m.json")
    for model in (res, pf.load(tmp_path / "m.json")):
        with pytest.raises(pf.OptionError, match="'hold' holds dates or durations"):
            model.equation(sheet=data.columns)
