import base64
import re

import numpy as np
import pytest

import plsformula as pf
from tests.pages import RESAMPLES, Page
from tests.tables import fit, noise, plain


def test_a_comparison_page(tmp_path):
    data = plain(80).assign(copy=lambda d: d.b + 0.01 * d.c, id=[f"r{i}" for i in range(80)])
    data = data.rename(columns={"a": "<b>x</b><script>"})
    data.loc[3, "y"], data.loc[9, "c"] = np.nan, 9
    model = pf.VariableSelection.from_formula("y ~ .", data, missing="drop")
    page = Page(model.fit(rng=42), tmp_path)
    headings = [
        "Findings",
        "methods compared",
        "Plots",
        "Collinear",
        "Outlying",
        "left out",
        "repeat",
    ]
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
    assert page.paragraph("Which variables?").startswith("Which variables? None")
    assert "explained" not in page.paragraph("How well")


def test_a_comparison_without_held_out_errors_has_a_page(tmp_path):
    res = pf.VariableSelection.from_formula("y ~ .", plain()).fit(["lasso"], outer_cv=None)
    assert "Lasso, with" in Page(res, tmp_path).paragraph("How well")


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
    assert page.paragraph("Which variables?").startswith("Which variables? a; b. 2 drivers")
    assert not re.search("firm|doubtful", page.text)
    (halves,) = (
        rows
        for rows in page.tables
        if rows[0] == ["", "Lasso", "PLS-BETA", "Stepwise"] and "%" in rows[1][1]
    )
    shares = res.stability(RESAMPLES)[res.methods].map("{:.0%}".format)
    assert {row[0]: row[1:] for row in halves[1:]} == shares.T.to_dict("list")


def test_a_methods_page_gives_directions_and_firm_likely_or_doubtful(compared, tmp_path):
    res = fit("pls", compared[2], ncomp=2, cv=3).select("beta", n_select=6)
    page = Page(res, tmp_path)
    shown = page.table("Chosen again in halves")
    direction, verdicts = shown["When it is higher, the response is"], shown.iloc[:, 1]
    assert set(direction.index) == set(res.selected)
    assert list(direction[:2].items()) == [("a", "higher"), ("b", "lower")]
    assert f"{len(direction)} of 11 were selected: a, b" in page.paragraph("Which variables?")
    shares = res.stability(RESAMPLES)["frequency"][verdicts.index]
    expected = np.select([shares >= 0.8, shares >= 0.5], ["firm", "likely"], "doubtful")
    assert set(expected) == {"firm", "likely", "doubtful"}
    assert list(verdicts) == [f"{s:.0%} ({word})" for s, word in zip(shares, expected, strict=True)]
    for word, lead in (("firm", "at least 80% of the time"), ("doubtful", "so doubtful")):
        listed = re.search(f"{lead}: (.*?)\\.", page.paragraph("How sure?"))[1]
        assert re.split(", | and ", listed) == list(shares.index[expected == word])


def test_the_page_quotes_the_best_methods_held_out_figures(compared):
    res, page, data = compared
    title = {"beta": "PLS-BETA", "stepwise": "Stepwise"}[res.best]
    text, errors = page.paragraph("How well"), res.performance.loc[res.best]
    assert f"{title}, with {errors['n_selected']:.0f} variables" in text
    percent, rmse, sd = map(float, re.findall(r"\d+\.?\d*", text.partition("explained")[2]))
    assert percent == pytest.approx(100 * errors["q2"], abs=0.1)
    assert [rmse, sd] == pytest.approx([errors["rmse"], data.y.std()], rel=0.005)
    assert f"{title}: predictions of held-out rows" in page.text


def test_a_class_is_called_likelier_or_less_likely(tmp_path):
    data = plain(80).assign(b=lambda d: -d.b, y=lambda d: np.where(d.y > 0, "pass", "fail"))
    res = fit("pls", data, ncomp=2).select("beta", n_select=2)
    page = Page(res, tmp_path)
    column = "When it is higher, pass is"
    assert page.table(column)[column].to_dict() == {"a": "likelier", "b": "less likely"}
    assert f"a balanced accuracy of {res.performance['balanced_accuracy']:.0%}" in page.text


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
