"""The daily tools of a chemometrician, against R's pls, `prcomp` and `lm` on the gasoline data."""

import numpy as np
import pytest

import plsformula as pf
from plsformula.r.agreement import Check, difference
from validation.r_code import call_r

N_TRAINING = 50


@pytest.fixture(scope="module")
def gasoline():
    return pf.r.dataset("gasoline", "pls")


def test_errors_and_predictions_by_component(gasoline, agree):
    test = gasoline[N_TRAINING:]
    model = pf.PLS.from_formula("octane ~ NIR", gasoline[:N_TRAINING], groups=False, time=False)
    res = model.fit(scale=False, cv="loo", max_ncomp=10)
    code = """function(n) {
      test <- pls::gasoline[-(1:n), ]
      fit <- pls::plsr(octane ~ NIR, 10, data = pls::gasoline[1:n, ], validation = "LOO")
      list(
        RMSEC = c(pls::RMSEP(fit, "train")$val),
        RMSECV = c(pls::RMSEP(fit, "CV")$val),
        RMSEP = c(pls::RMSEP(fit, "test", newdata = test)$val),
        predicted = c(predict(fit, newdata = test, ncomp = 2))
      )
    }"""
    theirs = call_r(code, N_TRAINING)
    errors = res.errors_by_component(test)
    checks = [
        Check(f"PLS: {name} by component", difference(errors[name], theirs[name]))
        for name in ("RMSEC", "RMSECV", "RMSEP")
    ]
    predicted = res.predict(test, ncomp=2)
    agree([*checks, Check("PLS: predict(ncomp=)", difference(predicted, theirs["predicted"]))])


@pytest.mark.parametrize("scale", [False, True])
def test_pca(gasoline, scale, agree):
    pca = pf.PLS.from_formula("octane ~ NIR", gasoline).pca(4, scale=scale)
    code = """function(scale) {
      fit <- prcomp(unclass(pls::gasoline$NIR), scale. = scale, rank. = 4)
      list(scores = fit$x, loadings = fit$rotation, shares = fit$sdev[1:4]^2 / sum(fit$sdev^2))
    }"""
    theirs = call_r(code, scale)
    signs = np.sign((pca.loadings.to_numpy() * theirs["loadings"]).sum(axis=0))
    agree(
        [
            Check("PCA: scores", difference(pca.scores * signs, theirs["scores"])),
            Check("PCA: loadings", difference(pca.loadings * signs, theirs["loadings"])),
            Check("PCA: explained variance", difference(pca.explained_variance, theirs["shares"])),
        ]
    )


def test_detrend(gasoline, agree):
    ours = pf.PLS.from_formula("octane ~ detrend(NIR)", gasoline).exog[:, 1:]
    code = """function() {
      spectra <- t(unclass(pls::gasoline$NIR))
      t(residuals(lm(spectra ~ poly(seq_len(nrow(spectra)), 2))))
    }"""
    agree([Check("Formulas: detrend", difference(ours, call_r(code)))])


def test_the_default_comparison_of_a_spectrum_says_that_r_has_no_calibration(gasoline):
    res = pf.VariableSelection.from_formula("octane ~ NIR", gasoline).fit()
    agreement = res.compare_with_r()
    assert agreement.passed, agreement
    assert any("Calibration" in item for item in agreement.not_checked)
