import base64
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

import plsformula as pf
from plsformula.analysis.resampling import stability_as_tuned
from tests.pages import RESAMPLES, Page
from tests.tables import fit, noise, plain, spectra


def test_a_comparison_page(tmp_path):
    data = plain(80).assign(copy=lambda d: d.b + 0.01 * d.c, id=[f"r{i}" for i in range(80)])
    data = data.rename(columns={"a": "<b>x</b><script>"})
    data.loc[3, "y"], data.loc[9, "c"] = np.nan, 9
    model = pf.VariableSelection.from_formula("y ~ .", data, missing="drop")
    page = Page(model.fit(rng=42), tmp_path)
    headings = ["Each driver", "not seen", "methods compared", "Diagnostics", "equation", "repeat"]
    places = [page.headings.index(heading) for heading in headings]
    assert places == sorted(places)
    for expected in ("<b>x</b><script>", "b and copy", "1 of 80 rows dropped", "y ~ .", "Seed42"):
        assert expected in page.text
    assert f"plsformula {pf.__version__}" in page.text
    assert page.table("Mostly because of").index[0] == "9"
    assert not {"b", "script", "link"} & set(page.tags)
    assert len(page.addresses) >= 6
    for address in page.addresses:
        assert b"<svg" in base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"))


@pytest.mark.parametrize(
    ("method", "formula", "expected"),
    [
        ("lasso", "y ~ .", "Lasso Regression"),
        ("spikeslab", "y ~ .", "The probability that each matters"),
        ("pls", "y + c ~ .", "pooled over the responses"),
        ("vip", "C(y > 0) ~ .", "guessing gives 50%"),
    ],
)
def test_a_single_methods_page(method, formula, expected, tmp_path):
    assert expected in Page(fit(method, plain(), formula), tmp_path).text


def test_a_page_on_noise_says_so(tmp_path):
    res = fit("pls", noise(40, 20, 1), ncomp=3).select("beta", n_select=10)
    assert res.performance["q2"] < 0
    page = Page(res, tmp_path)
    assert page.paragraph("None of the 20 variables can be named")
    assert "explained" not in page.paragraph("Poorly")
    assert not re.search("firm|likely|How sure", page.text)


def test_a_comparison_without_held_out_errors_has_a_page(tmp_path):
    res = pf.VariableSelection.from_formula("y ~ .", plain()).fit(["lasso"], outer_cv=None)
    assert "Lasso, with" in Page(res, tmp_path).paragraph("On rows")


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """y rises with a and falls with b. The Lasso is held to one variable, so it is not the best."""
    extra = noise(60, 8, 3)
    data = plain(60).assign(b=lambda d: -d.b).join(extra.drop(columns="y"))
    options = {"lasso": {"fraction": 0.05}, "beta": {"n_select": 5}, "stepwise": {"alpha": 0.4}}
    model = pf.VariableSelection.from_formula("y ~ .", data)
    res = model.fit(["lasso", "beta", "stepwise"], options=options, cv=3, outer_cv=3)
    return res, Page(res, tmp_path_factory.mktemp("page")), data


def test_the_drivers_lead_and_the_halves_are_evidence_without_a_verdict(compared):
    res, page, _ = compared
    assert page.paragraph("Among 11 variables, 2 drivers stand out")
    assert page.drivers["sure"].to_dict() == {"a": "over 99%", "b": "over 99%"}
    assert not re.search("firm|doubtful", page.text)
    (halves,) = (
        rows
        for rows in page.tables
        if rows[0] == ["", "Lasso", "PLS-BETA", "Stepwise"] and "%" in rows[1][1]
    )
    # The halves keep the tuning values, so they select as if those had been given.
    options = {
        "lasso": {"fraction": 0.05},
        "beta": {"n_select": 5, "ncomp": res.pls.ncomp},
        "stepwise": {"alpha": 0.4},
    }
    as_given = res.model.fit(res.methods, options=options, cv=3, outer_cv=None)
    shares = as_given.stability(RESAMPLES)[res.methods].map("{:.0%}".format)
    assert {row[0]: row[1:] for row in halves[1:]} == shares.T.to_dict("list")


@pytest.mark.parametrize(
    ("method", "tuned"), [("pls", "ncomp"), ("lasso", "lambda_"), ("stepwise", "alpha")]
)
@pytest.mark.parametrize("has_classes", [False, True])
def test_the_halves_of_a_tuned_method_keep_its_value(method, tuned, has_classes, compared):
    data = compared[2].assign(y=compared[2].y > 0) if has_classes else compared[2]
    res = fit(method, data)
    expected = fit(method, data, **{tuned: getattr(res, tuned)}).stability(8)["frequency"]
    assert stability_as_tuned([res.run], 8, 0, None)[method].tolist() == expected.tolist()


def test_a_single_methods_page_has_the_same_drivers_and_no_other_verdict(compared, tmp_path):
    page = Page(fit("pls", compared[2], ncomp=2, cv=3).select("beta", n_select=6), tmp_path)
    assert page.drivers.equals(compared[1].drivers)
    assert not re.search("firm|likely|doubtful", page.text)


def figures(text):
    return [
        float(number.replace(",", ""))
        for number in re.findall(r"(?<= )\(?-?\d[\d,.]*", text.replace("(", ""))
    ]


def test_a_change_is_told_in_each_variables_own_units(tmp_path):
    rng = np.random.default_rng(0)
    temp, dose = rng.normal(80, 5, 300), np.exp(rng.normal(3, 1, 300))
    line, flag = rng.choice([*"ABC"], 300), rng.random(300) < 0.5
    logs = (
        5
        + 0.02 * temp
        - 0.1 * np.log(dose)
        + 0.3 * (line == "B")
        - 0.1 * (line == "C")
        + 0.2 * flag
    )
    data = pd.DataFrame({"temp": temp, "dose": dose, "line": line, "flag": flag})
    data["y"] = np.exp(logs + rng.normal(0, 0.01, 300))
    does = Page(fit("lasso", data, "log(y) ~ temp + log(dose) + line + flag"), tmp_path).drivers[
        "does"
    ]

    def at_the_median(change):
        return data["y"].median() * 2 * np.sinh(change / 2)

    for name, column, slope in (("temp", temp, 0.02), ("log(dose)", np.log(dose), -0.1)):
        low, high, size, least, most = figures(does[name])
        quartiles = data[name.removeprefix("log").strip("()")].quantile([0.25, 0.75]).tolist()
        assert [low, high] == pytest.approx(quartiles, rel=0.02)
        assert ("raises y by" if slope > 0 else "lowers y by") in does[name]
        spread = np.ptp(np.quantile(column, [0.25, 0.75]))
        assert least <= size <= most
        assert size == pytest.approx(at_the_median(abs(slope) * spread), rel=0.03)
    assert does["line"].startswith("line B instead of C raises y by")
    assert figures(does["line"])[0] == pytest.approx(at_the_median(0.4), rel=0.03)
    assert does["flag"].startswith("flag from 0 to 1 raises y by")
    assert figures(does["flag"])[2] == pytest.approx(at_the_median(0.2), rel=0.03)


def test_a_series_a_spectrum_and_a_bend_get_their_pictures(tmp_path):
    data = noise(150, 3, 0).cumsum()
    data = data.assign(y=data["x0"] + 0.2 * data["y"], day=pd.date_range("2024-01-01", periods=150))
    page = Page(fit("lasso", data), tmp_path)
    assert "x0 over time" in page.text
    assert page.paragraph("Drift.")
    assert (
        "on the mean spectrum"
        in Page(fit("pls", spectra().drop(columns="temp"), "y ~ snv(.)"), tmp_path).text
    )
    bent = plain(100).assign(y=lambda d: d.a**2 + 0.1 * d.c)
    does = Page(fit("pls", bent, "y ~ bs(a, df=4) + b"), tmp_path).drivers["does"]
    assert float(re.search(r"is lowest at (-?[\d.]*\d)", does.iloc[0])[1]) == pytest.approx(
        0, abs=0.1
    )


def test_a_bend_an_interaction_and_an_opposite_twin_are_told_in_their_variables(tmp_path):
    grid = product([160, 170, 180], [25, 35], range(6))
    data = pd.DataFrame(grid, columns=["temp", "time", "run"]).drop(columns="run")
    u, v = (data["temp"] - 170) / 10, (data["time"] - 30) / 5
    data["y"] = 80 + 3 * u + v - 3 * u**2 + 2.5 * u * v + 0.1 * noise(36, 1, 0)["y"]
    does = Page(fit("lasso", data, "y ~ temp * time + I(temp^2)"), tmp_path).drivers["does"]
    assert does["I(temp^2)"].startswith("temp at 160 or 180 instead of 170 lowers y by 3.0")
    assert does["temp:time"].startswith(
        "time from 25 to 35 raises the effect of temp (160 to 180) on y by 10"
    )
    twins = plain(60).assign(inverse=lambda d: 1 / (d.a + 300))
    does = Page(fit("lasso", twins), tmp_path).drivers["does"]
    assert re.search(
        r"^a .* raises .*For inverse it is|^inverse .* lowers .*For a it is", does.iloc[0]
    )


def test_what_could_overturn_it_comes_before_the_evidence(tmp_path):
    data = plain(60)
    data.loc[5, "y"], data.loc[9, "y"] = np.nan, 500
    (tmp_path / "t.csv").write_text("Plant 7\n" + data.to_csv(index=False))
    with pytest.warns(pf.ReadingWarning):
        read = pf.read(tmp_path / "t.csv")
    top = Page(fit("lasso", read), tmp_path).text.partition("Each driver")[0]
    for said in ("1 of 60 rows dropped", "Skipped line 1", "Line 12 is far from the rest"):
        assert said in top


def test_the_page_quotes_the_best_methods_held_out_figures(compared):
    res, page, data = compared
    title = {"beta": "PLS-BETA", "stepwise": "Stepwise"}[res.best]
    text, errors = page.paragraph("On rows"), res.performance.loc[res.best]
    assert f"{title}, with {errors['n_selected']:.0f} variables" in text
    percent, rmse, sd = map(float, re.findall(r"\d+\.?\d*", text.partition("explained")[2]))
    assert percent == pytest.approx(100 * errors["q2"], abs=0.1)
    assert [rmse, sd] == pytest.approx([errors["rmse"], data.y.std()], rel=0.005)
    assert f"{title}: predictions of held-out rows" in page.text


def test_of_two_classes_the_page_speaks_of_the_positive_one(tmp_path):
    data = plain(200).assign(b=lambda d: -d.b, y=lambda d: np.where(d.y > -3, "pass", "fail"))
    res = pf.PLS.from_formula("y ~ .", data, positive="fail").fit(2).select("beta", n_select=2)
    page = Page(res, tmp_path)
    assert "lowers the chance of fail by" in page.drivers["does"]["a"]
    assert "raises the chance of fail by" in page.drivers["does"]["b"]
    assert f"{res.performance['balanced_accuracy']:.0%} of each class" in page.text
    assert (
        page.table("as fail").iloc[:2, :2].astype(int).to_numpy().tolist()
        == res.confusion().to_numpy().tolist()
    )
    assert "ROC of held-out rows" in page.text


def test_the_tables_of_clusters_and_of_outlying_rows(tmp_path):
    wiggle = 0.02 * noise(60, 3, 1)
    data = plain(60).join(noise(60, 4, 2).drop(columns="y"))[["c", "x0", "x1", "x2", "a", "y"]]
    data.loc[9, "x1"] = 12
    data = data.assign(c2=data.c + wiggle.x0, a2=data.a + wiggle.x1, a3=wiggle.x2 - data.a)
    res = fit("pls", data, ncomp=2)
    page = Page(res, tmp_path)

    shown, clusters = page.table("Joint VIP").astype(float), res.cluster_table()
    assert list(shown.index) == ["a, a2 and a3", "c and c2"]
    expected = clusters.loc[shown.index, ["size", "vip", "std_coef"]]
    assert shown.to_numpy() == pytest.approx(expected.to_numpy(), abs=0.005)

    shown, found = page.table("Mostly because of"), res.diagnostics(alpha=0.01)
    assert f"{found['outlier'].sum()} of 60" in page.paragraph("Rows beyond")
    assert set(shown.index) == set(found.index[found["outlier"]].map(str))
    assert shown.index[0] == "9"
    assert shown.loc["9", "Mostly because of"].startswith("x1")
    for column, statistic in (("T² / limit", "t2"), ("Q / limit", "q")):
        ratio = found.loc[9, statistic] / found.loc[9, f"{statistic}_limit"]
        assert shown.loc["9", column] == f"{ratio:.1f}"
