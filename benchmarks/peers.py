"""The peers' version of each job: 5-fold tuning and the final fit, on bare arrays."""

import contextlib
import io

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS as FastCV
from ikpls.numpy import PLS as IKPLS
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Lasso, LassoCV, LassoLarsCV
from sklearn.model_selection import GridSearchCV, PredefinedSplit

MAX_NCOMP = 20

_R_JOBS = {
    "R plsr": """function(x, y, folds) {
        fit <- pls::plsr(y ~ x, ncomp = 20, scale = TRUE, validation = "CV",
                         segments = split(seq_along(y), folds))
        sqrt(fit$validation$PRESS[1, ] / length(y))
    }""",
    "R cv.lars": """function(x, y, folds) {
        errors <- lars::cv.lars(x, y, K = 5, plot.it = FALSE)
        length(lars::lars(x, y)$lambda)
    }""",
    "R cv.glmnet": """function(x, y, folds) {
        glmnet::cv.glmnet(x, y, foldid = folds + 1, lambda.min.ratio = 0.01)$lambda.min
    }""",
    "R cv.glmnet, classes": """function(x, y, folds) {
        family <- if (max(y) > 1) "multinomial" else "binomial"
        glmnet::cv.glmnet(x, y, family = family, foldid = folds + 1)$lambda.min
    }""",
    "R cv.glmnet, classes to 0.001": """function(x, y, folds) {
        family <- if (max(y) > 1) "multinomial" else "binomial"
        fit <- glmnet::cv.glmnet(x, y, family = family, foldid = folds + 1, lambda.min.ratio = 1e-3)
        fit$lambda.min
    }""",
}


def _squares(observed, predicted):
    return ((predicted - observed) ** 2).sum(axis=(1, 2))


def ikpls_fast(x, y, folds):
    """Return the RMSE by component count, from ikpls's fast cross-validation, algorithm 2."""
    with contextlib.redirect_stdout(io.StringIO()):
        press = FastCV(algorithm=2, scale_Y=False).cross_validate(
            x, y, MAX_NCOMP, folds, _squares, n_jobs=1, verbose=0
        )
    rmse = np.sqrt(sum(press.values()) / len(y))
    IKPLS(algorithm=2, scale_Y=False).fit(x, y, int(rmse.argmin()) + 1)
    return rmse


def ikpls_plain(x, y, folds):
    """Return the RMSE by component count, from ikpls's algorithm 1 in each fold."""
    press = 0
    for test in (folds == k for k in np.unique(folds)):
        model = IKPLS(algorithm=1, scale_Y=False)
        model.fit(x[~test], y[~test], MAX_NCOMP)
        press += _squares(y[test, None], model.predict(x[test]))
    rmse = np.sqrt(press / len(y))
    IKPLS(algorithm=1, scale_Y=False).fit(x, y, int(rmse.argmin()) + 1)
    return rmse


def lasso_at(x, y, lambda_):
    """Return scikit-learn's coefficients at one of our penalties, for columns of variance 1."""
    return Lasso(lambda_ / np.sqrt(len(y)), tol=1e-13, max_iter=100_000).fit(x, y).coef_


def sklearn_lasso(x, y, folds):
    """Return scikit-learn's tuned Lasso, by coordinate descent."""
    return LassoCV(cv=PredefinedSplit(folds)).fit(x, y)


def sklearn_lars(x, y, folds):
    """Return scikit-learn's tuned Lasso, by least angle regression."""
    return LassoLarsCV(cv=PredefinedSplit(folds)).fit(x, y)


def sklearn_study(x, y, folds):
    """Return scikit-learn's tuned PLS, having also tuned its Lasso."""
    grid = {"n_components": range(1, MAX_NCOMP + 1)}
    search = GridSearchCV(
        PLSRegression(), grid, scoring="neg_mean_squared_error", cv=PredefinedSplit(folds)
    )
    sklearn_lars(x, y, folds)
    return search.fit(x, y).best_estimator_


def r_job(name, x, y, folds):
    """Return a call of one of R's functions, on data that is already in R."""
    from plsformula.r import session

    function = session.robjects().r(_R_JOBS[name])
    arguments = [session.to_r(part) for part in (x, y, folds)]
    return lambda: session.call(function, *arguments)
