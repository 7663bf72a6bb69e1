from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import plsformula as pf
from tests.spectra.instruments import on_second, samples


@pytest.fixture
def saved(run):
    samples(60, 0).to_csv("training.csv", index=False)
    samples(10, 1).to_csv("first.csv", index=False, sep=";", decimal=",")
    on_second(10, 1).to_csv("second.csv", index=False)
    on_second(30, 2).to_csv("new.csv", index=False)
    done = run("fit", "training.csv", "y ~ .", "--method", "stepwise", "--save", "m.json")
    assert done.exit_code == 0
    return pf.load("m.json")


@pytest.mark.parametrize("master", [[], ["--master", "first.csv"]])
def test_it_adapts_as_the_library_does(run, saved, master):
    done = run("adapt", "m.json", "second.csv", *master, "--save", "new.json")
    expected = saved.adapt(on_second(10, 1), samples(10, 1) if master else None)
    assert done.stdout.strip() == str(expected.summary()).strip()
    run("predict", "new.json", "new.csv")
    predicted = pd.read_csv("new-predictions.csv")["mean"]
    assert_allclose(predicted, expected.predict(on_second(30, 2)), rtol=1e-6)


def test_it_never_replaces_the_old_model(run, saved):
    before = Path("m.json").read_text()
    done = run("adapt", "m.json", "second.csv", "--save", "m.json")
    assert "would overwrite an input" in done.stderr
    assert Path("m.json").read_text() == before
