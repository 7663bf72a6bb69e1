"""Held-out figures, against predictions made fold by fold through the public interface."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, r2_score

import plsformula as pf
from tests.tables import fit, plain

FOLDS = np.arange(60) % 4


def held_out(method, data, **options):
    parts = (
        fit(method, data[k != FOLDS], cv=None, **options).predict(data[k == FOLDS])
        for k in range(4)
    )
    return pd.concat(parts).sort_index()


def test_rmse_its_standard_error_and_q2_and_the_best_method():
    data, options = plain(60), {"lasso": {"fraction": 0.5}, "stepwise": {"alpha": 0.01}}
    model = pf.VariableSelection.from_formula("y ~ .", data)
    res = model.fit(list(options), options=options, cv=3, outer_cv=FOLDS)
    for method, own in options.items():
        predicted = held_out(method, data, **own)
        squares = (data.y - predicted) ** 2
        rmse = np.sqrt(squares.mean())
        kept = len(fit(method, data, **own).selected)
        expected = [kept, rmse, squares.sem() / (2 * rmse), r2_score(data.y, predicted)]
        found = res.performance.loc[method, ["n_selected", "rmse", "se", "q2"]]
        assert found.tolist() == pytest.approx(expected)
    assert res.best == "stepwise"


def test_balanced_accuracy_counts_a_rare_class_as_much_as_a_common_one():
    data = plain(60).assign(y=lambda d: np.where(d.y > 4, "rare", "usual")).drop(columns="b")
    predicted = held_out("pls", data, ncomp=1)
    expected = balanced_accuracy_score(data.y, predicted)
    assert abs(expected - (predicted == data.y).mean()) > 0.005
    found = fit("pls", data, ncomp=1, cv=FOLDS).performance["balanced_accuracy"]
    assert found == pytest.approx(expected)
