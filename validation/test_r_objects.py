"""R's own data frames, matrices and vectors are accepted as data."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.r import session


def r(code):
    return session.robjects().r(code)


def test_a_data_frame_with_a_matrix_column_fits_and_predicts():
    ours = pf.r.dataset("gasoline", "pls")
    expected = pf.PLS.from_formula("octane ~ NIR", ours).fit(3)
    res = pf.PLS.from_formula("octane ~ NIR", r("pls::gasoline")).fit(3)
    assert_allclose(res.params, expected.params)
    assert_allclose(res.predict(r("pls::gasoline[1:5, ]")), expected.predict(ours[:5]))


def test_factors_keep_their_order_and_missing_cells_stay_missing():
    frame = r("""data.frame(
        y = factor(rep(c("ill", "well"), 20), c("well", "ill")),
        x = c(NA, sin(1:39)),
        k = rep(c(1L, 2L, 3L, NA), c(13, 13, 13, 1)),
        t = as.POSIXct("2024-01-01", tz = "UTC") + 3600 * 0:39
    )""")
    model = pf.Stepwise.from_formula("y ~ x + k", frame, time="t", missing="drop")
    assert_allclose(model.endog, np.arange(1, 39) % 2 == 0)
    assert_allclose(model.exog[:, 1], np.sin(np.arange(1, 39)))


def test_a_matrix_and_vectors_serve_as_arrays():
    model = pf.Lasso(r("mtcars$mpg"), r("as.matrix(mtcars[2:5])"), groups=r("rep(1:16, 2)"))
    mtcars = pf.r.dataset("mtcars")
    assert model.exog_names == ["Intercept", "cyl", "disp", "hp", "drat"]
    assert_allclose(model.exog[:, 1:], mtcars.iloc[:, 1:5])
    assert_allclose(model.endog, mtcars["mpg"])
    assert pd.Series(model.structure.groups).nunique() == 16
    unnamed = pf.Lasso(r("mtcars$mpg"), r("unname(as.matrix(mtcars[2:5]))"))
    assert unnamed.exog_names == ["Intercept", "x1", "x2", "x3", "x4"]
