"""A model for each kind of method, response and formula state that a file can hold.

`CASES` and `SPECTRAL_CASES` map a name to a function that fits the model. Each is also kept in
``stored/``, as the file that was first written and the predictions that it then gave. Run this
module to store new cases.
"""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

import plsformula as pf
from tests.methods.expanding import fit_with
from tests.spectra.instruments import independent, on_second, samples
from tests.tables import fit

STORED = Path(__file__).with_name("stored")


def table(n, seed):
    """Return numbers, factors, classes, a spectrum of seven channels, groups and times."""
    rng = np.random.default_rng(seed)
    a = rng.uniform(1, 5, n)
    b = rng.normal(size=n)
    noise = rng.normal(0, 0.1, (3, n))
    data = pd.DataFrame({"a": a, "b": b, "near b": b + noise[0], "flag": rng.random(n) < 0.5})
    data["g"] = rng.choice(["u", "v", "Öst"], n)
    data["k"] = rng.integers(1, 4, n)
    data["y"] = 10 + 2 * a + b + (data.g == "v") + noise[1]
    data["z"] = b - a + noise[2]
    data["grade"] = np.where(data.z > -3, "good", "poor")
    bump = np.exp(-((np.arange(7) - 3.0) ** 2))
    spectra = (1 + np.arange(7) / 7 + np.outer(a, bump) / 5) * rng.uniform(1, 2, (n, 1))
    data[[f"{900 + 2 * j} nm" for j in range(7)]] = spectra + rng.normal(0, 0.01, (n, 7))
    data["run"] = np.arange(n) // 10
    return data.round(3).assign(time=pd.date_range("2024-01-01", periods=n, freq="h"))


def with_missing(data):
    """Return the table with every fourth value of b missing."""
    return data.assign(b=data.b.mask(np.arange(len(data)) % 4 == 1))


TRAIN = table(60, 0)
#: Rows to predict. Some lack a value, one has an outlier, and the last comes after a pause.
NEW = with_missing(table(8, 1).assign(a=lambda d: d.a.clip(1.5, 4.5)))
NEW.loc[2, "near b"] = 40.0
NEW.loc[7, "time"] += pd.Timedelta(hours=5)
SPAN = "span(`900 nm`, `912 nm`)"
PLAIN = "y ~ a + b + `near b` + g"


def pls(formula, data=TRAIN, **model):
    """Return a function that fits PLS, so that nothing is fitted on import."""
    return lambda: pf.PLS.from_formula(formula, data, **model).fit()


def comparison(formula):
    return pf.VariableSelection.from_formula(formula, TRAIN)


CASES = {
    **{
        method: lambda method=method: fit(method, TRAIN, PLAIN)
        for method in ("pls", "vip", "beta", "wold", "lasso", "stepwise", "spikeslab")
    },
    "mean-alone": lambda: pf.PLS.from_formula(PLAIN, TRAIN).fit(0),
    "arrays": lambda: pf.Lasso(TRAIN["y"], TRAIN[["a", "b"]]).fit(),
    "several-responses": pls("log(y) + z ~ a + b"),
    "two-classes": pls("grade ~ a + b"),
    "pls-da": pls("grade ~ a + b"),
    "three-classes": pls("g ~ y + a + b", adjust=["z"]),
    "logistic-lasso": lambda: fit("lasso", TRAIN, "grade ~ a + b + z"),
    "multinomial-lasso": lambda: fit("lasso", TRAIN, "g ~ a + b + y", lambda_=0.2),
    "logistic-stepwise": lambda: fit("stepwise", TRAIN, "grade ~ a + b", {"adjust": ["g"]}),
    "covariates": pls(
        "y ~ a + b",
        with_missing(TRAIN),
        adjust=["g", "bs(z, df=4, lower_bound=-99, upper_bound=99)"],
    ),
    "boolean-response": pls("z > -3 ~ a + b"),
    "computed-response": pls("scale(y - z) ~ a + g"),
    "imputed": pls(PLAIN, with_missing(TRAIN)),
    "imputed-by-mean": pls(PLAIN, with_missing(TRAIN), missing="mean"),
    "factors": pls("y ~ a * C(g, Sum) + factor(k) + b:flag + g:k + C(flag)"),
    "arithmetic": pls("y ~ I(a^2 / 3) + log(a, 2) + ifelse(flag, a, b) + I(g %in% c('v') & !flag)"),
    "scalings": pls("y ~ scale(a) + center(log(a)) + standardize(b) + np.clip(scale(k), 0, 1)"),
    "polynomials": pls("y ~ poly(a, 3) + poly(center(b), 2, raw=TRUE)"),
    "splines": pls("y ~ bs(a, df=4) + cr(b, df=3, constraints='center') + cc(k, df=2)"),
    "spectra": pls(f"y ~ savgol(msc(log10({SPAN})), 5, 2, deriv=1) + snv(sqrt({SPAN})) + b"),
    "logarithms": pls(f"y ~ log({SPAN})"),
    "interval": lambda: fit("interval", TRAIN, f"y ~ snv({SPAN})"),
    "sr": lambda: fit("sr", TRAIN, PLAIN),
    "lags": pls("y ~ lags(a + b, 2) + lag(g, 1) + lag(y, 1) + log(lag(a, 1))", with_missing(TRAIN)),
    "lags-in-groups": pls("y - lag(y, 1) ~ lags(a, 1)", groups="run"),
    "lags-by-declared-time": pls("y ~ lags(a, 1)", groups=False, time="time"),
    "lags-by-clock": pls("y ~ lags(a, '2h') + lag(g, '1h') + lag(b, 1)"),
    "dates": pls("y ~ a + I(time > '2024-01-01 04:00')"),
    "unused-factor": lambda: fit("stepwise", with_missing(TRAIN), "z ~ g + a + b + `near b`"),
    "derived-bends": lambda: fit_with("bends", comparison("y ~ b + g + a"), alpha=1),
    "derived-shapes": lambda: fit_with("shapes", comparison("y ~ g + factor(k) + z + b + a")),
    "derived-spectrum": lambda: fit_with("corrected", comparison(f"grade ~ {SPAN}")),
    "tensor": pls("y ~ te(cr(a, df=3), cr(b, df=3), constraints='center')"),
    "counts": lambda: fit(
        "stepwise", TRAIN, "k ~ a + b + offset(log(a))", {"family": "poisson"}, alpha=1
    ),
    "elastic-net": lambda: fit("lasso", TRAIN, PLAIN, l1_ratio=0.5),
    "discriminant-rule": pls("g ~ y + a + b", adjust=["z"]),
    "matched-sets": pls(
        "grade ~ a + b + `near b`", with_missing(TRAIN), groups="run", matched=True
    ),
    "detection-limits": pls(
        "y ~ log(a) + b", TRAIN.assign(a=TRAIN.a.astype(object).mask(TRAIN.a < 2, "<LOD"))
    ),
    "baselines": pls(f"y ~ detrend(emsc(log2({SPAN}), 1)) + normalize(pqn(log1p({SPAN})), 1)"),
}


def curved_calibration():
    """Fit a response that is far from linear in the spectra, so that the scores get products."""
    data = samples(80, 0, scatter=0.05).assign(y=lambda d: d.y + 0.2 * (d.y - 5) ** 2)
    res = independent(pf.Calibration, data).fit(max_ncomp=4)
    assert res.members["curved"].any()
    return res


def few_channels():
    return independent(pf.Stepwise, samples(60, 0)).fit(0.001)


#: Models of a spectrum of fifty channels.
SPECTRAL_CASES = {
    "calibration": curved_calibration,
    "whole-spectrum": few_channels,
    "corrected": lambda: few_channels().adapt(on_second(10, 1)),
    "standardised": lambda: few_channels().adapt(on_second(10, 1), master=samples(10, 1)),
}
#: The rows that they predict: three from each of two instruments.
NEW_SPECTRA = pd.concat([samples(3, 2), on_second(3, 2)], ignore_index=True).round(4)


def predictions(model, new=NEW):
    """Return a model's predictions, intervals and flags for some rows, in one flat table."""
    frame = model.get_prediction(new).summary_frame()
    frame.columns = [" ".join(c).strip() if isinstance(c, tuple) else c for c in frame.columns]
    decided = pd.DataFrame(model.predict(new)).iloc[:, 0]
    return frame.assign(decided=decided, reason=frame["reason"].str.partition(":")[0])


def store(name, result, new):
    """Write a model and its predictions of the `new` rows, and record both files' checksums."""
    model_path = STORED / f"{name}.json"
    predictions_path = STORED / f"{name}.csv"
    result.save(model_path)
    pd.concat([new, predictions(result, new)], axis=1).to_csv(predictions_path, index=False)
    with (STORED / "SHA256SUMS").open("a") as sums:
        for path in (model_path, predictions_path):
            sums.write(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n")


if __name__ == "__main__":
    for cases, new_rows in [(CASES, NEW), (SPECTRAL_CASES, NEW_SPECTRA)]:
        for case, fit_case in cases.items():
            if not (STORED / f"{case}.json").exists():
                store(case, fit_case(), new_rows)
