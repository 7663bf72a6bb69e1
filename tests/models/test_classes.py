import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from scipy.stats import chi2, ttest_rel
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import plsformula as pf
from plsformula.cli import main
from plsformula.methods import sample
from tests.rates import assert_mean, seeds
from tests.tables import fit, prose
from validation.problems import classed

CASES = [
    *((method, "AB") for method in ("pls", "vip", "beta", "interval", "lasso", "stepwise")),
    *((method, "ABCD") for method in ("pls", "sr", "wold", "lasso")),
]


@pytest.mark.parametrize(("method", "levels"), CASES)
def test_the_figures_are_scikit_learns(method, levels):
    shares = np.arange(1, len(levels) + 1) / np.arange(len(levels) + 1).sum()
    data, new = (classed(n, 6, n, levels, shares=shares) for n in (150, 200))
    res = fit(method, data)
    chances, decided = res.predict(new, which="probability"), res.predict(new)
    assert chances.columns.tolist() == [*levels]
    assert_allclose(chances.sum(axis=1), 1)
    ratios = chances / data["y"].value_counts(normalize=True)
    assert decided.tolist() == ratios.idxmax(axis=1).tolist()
    ratios = ratios.div(ratios.sum(axis=1), axis=0)
    areas = [metrics.roc_auc_score(new["y"] == level, ratios[level]) for level in levels]
    hits = [f(new["y"], decided) for f in (metrics.accuracy_score, metrics.balanced_accuracy_score)]
    tested = res.evaluate(new)
    assert_allclose(tested[:4], [200, *hits, np.mean(areas)])
    if len(levels) == 2:
        recalls = metrics.recall_score(new["y"], decided, average=None)
        assert_allclose(tested[["specificity", "sensitivity"]], recalls)
    assert_allclose(res.confusion(new), metrics.confusion_matrix(new["y"], decided))
    held = res.held_out
    assert_allclose(res.confusion(), metrics.confusion_matrix(held["observed"], held["predicted"]))
    loss = metrics.log_loss(held["observed"], held.filter(like="probability"))
    assert res.performance["log_loss"] == pytest.approx(loss, abs=1e-5)
    assert res.performance["auc"] > 0.7
    assert max(map(len, str(res.summary()).splitlines())) <= 80
    frame = res.get_prediction(new).summary_frame()
    assert frame.columns.tolist() == [
        "class",
        *map("probability[{}]".format, levels),
        "unusual",
        "reason",
    ]
    line = res.plot_roc(data=new).lines[1]
    assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(areas[0])


@pytest.mark.parametrize("method", ["lasso", "stepwise"])
def test_params_are_the_log_odds_of_the_class_that_sorts_last(method):
    data = classed()
    res = fit(method, data)
    log_odds = res.params["Intercept"] + data.iloc[:, :-1] @ res.params[1:]
    assert_allclose(res.predict(data, which="probability")["B"], expit(log_odds))
    assert_allclose(res.predict(data, which="score"), log_odds)
    assert_allclose(res.fittedvalues, expit(log_odds))


@pytest.mark.parametrize("levels", ["AB", "ABC"])
@pytest.mark.parametrize("options", [{}, {"ncomp": 3, "cv": None}])
def test_probabilities_are_calibrated_though_pls_fits_its_own_rows_perfectly(levels, options):
    gaps = []
    for seed in range(4):
        res = fit("pls", classed(100, 150, seed, levels, 2.5), **options)
        new = classed(1000, 150, 99, levels, 2.5)
        chances = res.predict(new, which="probability")
        gaps.append(chances.max(axis=1).mean() - (chances.idxmax(axis=1) == new["y"]).mean())
    assert abs(np.mean(gaps)) < 0.05


def test_rare_failures_among_many_sensors_are_explained():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.standard_normal((600, 250))).add_prefix("s")
    fails = rng.random(600) < expit(1.3 * x[["s1", "s2", "s3"]].sum(axis=1) - 4.2)
    res = pf.VariableSelection.from_formula(
        "y ~ .", x.assign(y=np.where(fails, "fail", "ok")), positive="fail"
    ).fit()
    assert res.pls.cv_results["rmse"].idxmin() == 0 < res.pls.ncomp
    assert res.methods == ["vip", "beta", "lasso", "stepwise"]
    assert res.selection.loc[["s1", "s2", "s3"]].all(axis=None)
    # s1 has a z statistic of only 3.4 here, which an idle column reaches in one table of six.
    assert sorted(res.drivers["terms"]) in ([["s2"], ["s3"]], [["s1"], ["s2"], ["s3"]])
    false, found = res.confusion()["fail"]
    sentence = (
        f'Class "fail" has sensitivity {found / fails.sum():.0%} ({found} of {fails.sum()}), '
        f"specificity {1 - false / (~fails).sum():.0%}"
    )
    assert sentence in prose(res.summary())


def test_a_rare_class_and_one_that_lies_between_two_are_found():
    rng = np.random.default_rng(0)
    codes = rng.choice(4, 400, p=[0.32, 0.31, 0.32, 0.05])
    x = rng.standard_normal((400, 10))
    x[:, 0] += np.array([-4, 0, 4, 0])[codes]
    x[:, 1] += 3.5 * (codes == 3)
    res = pf.VariableSelection(pd.Series(codes, dtype="category"), x).fit()
    for name in res:
        counts = res[name].confusion().to_numpy()
        assert (counts.diagonal() / counts.sum(axis=1) > 0.75).all(), name
    assert (["x2"], 3) in zip(res.drivers["terms"], res.drivers["response"], strict=True)


@pytest.mark.parametrize("levels", ["AB", "ABC"])
def test_noise_is_seldom_called_convincing_and_has_no_auc(levels):
    results = [fit("pls", classed(60, 40, seed, levels, 0)) for seed in range(20)]
    assert sum(res.run.beats_baseline for res in results) <= 3
    assert np.mean([res.performance["auc"] for res in results]) == pytest.approx(0.5, abs=0.05)
    assert np.mean([res.ncomp == 0 for res in results]) >= 0.5


def test_a_table_sorted_by_class_gets_stratified_folds():
    for seed in range(10):
        data = classed(120, 10, seed, "ABCD", 3).sort_values("y")
        res = fit("pls", data)
        assert "5 stratified folds" in prose(res.summary())
        counts = pd.crosstab(res.held_out["fold"], data["y"])
        assert (counts.max() - counts.min() <= 1).all()


def test_a_class_of_two_rows_does_not_stop_the_fit():
    data = classed(60, levels="AB", shift=3)
    data.loc[[5, 17], "y"] = "C"
    res = pf.VariableSelection.from_formula("y ~ .", data).fit()
    assert np.isfinite(res.performance.to_numpy(float)).all()
    assert res.selection.loc["x0"].all()


def test_thinning_the_common_class_hardly_moves_the_probabilities(monkeypatch):
    data = classed(3000, 3, shares=[0.97, 0.03])
    whole = fit("pls", data, ncomp=1).predict(which="probability")
    monkeypatch.setattr(sample, "_CALIBRATION_ROWS", 600)
    thinned = fit("pls", data, ncomp=1).predict(which="probability")
    assert 0 < (whole - thinned).abs().mean()["B"] < 0.004


@pytest.mark.parametrize("levels", ["AB", "ABC"])
@pytest.mark.parametrize("method", ["pls", "lasso"])
def test_the_equation_gives_the_class(method, levels):
    data = classed(levels=levels, p=3)
    res = fit(method, data)
    lines = dict(line.split(" = ") for line in res.equation().splitlines())
    found = pd.DataFrame(
        {k: [eval(v, row) for row in data.to_dict("records")] for k, v in lines.items()}
    )
    decided = found["y"] if levels == "AB" else found.idxmax(axis=1).str[2]
    assert decided.tolist() == res.predict().tolist()


def test_whole_number_codes_get_a_hint_that_works():
    data = classed(levels="ABC")
    codes = data.assign(y=data["y"].map({"A": 1, "B": 2, "C": 3}))
    assert "write factor(y) on the left" in prose(fit("lasso", codes).summary())
    res = fit("lasso", codes, "factor(y) ~ .")
    assert_allclose(res.params, fit("lasso", data).params)
    assert set(res.predict()) == {1, 2, 3}
    assert "factor(y) on" not in prose(res.summary())
    with pytest.raises(pf.OptionError, match=r"numeric.*factor\(y\)"):
        fit("pls", codes).predict(which="probability")


def test_the_path_for_classes_passes_through_the_fit():
    res = fit("lasso", classed(levels="ABC"))
    knot = (res.lambdas - res.lambda_).abs().idxmin()
    assert_allclose(
        res.path.loc[knot].unstack().T.loc[res.params.index[1:]], res.params[1:], atol=1e-7
    )
    assert set(map(tuple, res.steps[["term", "response"]][:2].to_numpy())) == {
        ("x0", "B"),
        ("x1", "C"),
    }
    assert res.plot_path().lines
    with pytest.raises(pf.OptionError, match="no fraction"):
        fit("lasso", classed(), fraction=0.5)


def test_permutations_and_halves_work_for_classes():
    res = pf.VariableSelection.from_formula("y ~ .", classed(90, 4, levels="ABC")).fit(
        outer_cv=None
    )
    assert res.permutation_test(9).pvalue == 0.1
    assert res.stability(4).loc[["x0", "x1"], "lasso"].min() == 1


@pytest.mark.parametrize("kind", ["VIPSelector", "BetaSelector", "LassoSelector"])
def test_selectors_take_scikit_learns_integer_labels_for_classes(kind):
    data = classed(levels="BAC")  # The middle code, B, differs from neither in its mean code.
    x, codes = data.drop(columns="y"), pd.factorize(data["y"], sort=True)[0]
    x["x0"] = x["x2"] + 2 * (codes == 1)
    make = getattr(pf.selectors, kind)
    assert make().fit(x, codes).get_support()[0]
    assert_allclose(make().fit(x, codes).result_.params, make().fit(x, data["y"]).result_.params)
    assert make(classes=False).fit(x, codes).result_.params.ndim == 1


def test_the_command_line_fits_saves_and_predicts_classes(tmp_path):
    data = classed(levels="ABC").assign(age=np.arange(150) * 7 % 50 + 20.5)
    data.to_csv(table := tmp_path / "t.csv", index=False)
    saved = tmp_path / "m.json"
    arguments = ["fit", table, "y ~ .", "--adjust", "age", "--save", saved, "--test", table]
    done = CliRunner().invoke(main, list(map(str, arguments)))
    assert "with age allowed for" in prose(done.stdout)
    assert CliRunner().invoke(main, ["predict", str(saved), str(table)]).exit_code == 0
    found = pd.read_csv(tmp_path / "t-predictions.csv").filter(like="probability")
    res = pf.VariableSelection.from_formula("y ~ .", data, adjust="age").fit()
    assert_allclose(found, res.predict(data, which="probability"))
    assert_frame_equal(pf.load(saved).confusion(data), res.confusion(data))


def named(data, **model):
    res = pf.VariableSelection.from_formula("y ~ .", data, **model).fit(["vip"], outer_cv=None)
    return sorted(term for terms in res.drivers["terms"] for term in terms)


def sensors(n, p, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.standard_normal((n, p))).add_prefix("x"), rng


def test_well_separated_classes_are_not_taken_for_replicates():
    x, rng = sensors(60, 150, 0)
    codes = rng.permutation(np.arange(60) % 5)
    data = (x + 2 * rng.standard_normal((5, 150))[codes]).assign(y=np.array([*"ABCDE"])[codes])
    assert fit("pls", data).performance["balanced_accuracy"] == pytest.approx(1)
    thrice = data.loc[data.index.repeat(3)].reset_index(drop=True)
    thrice[x.columns] += 0.01 * rng.standard_normal((180, 150))
    assert "replicates or copies of 60 samples" in prose(fit("pls", thrice).summary())


@pytest.mark.slow
def test_long_tails_and_a_rare_class_make_no_findings_of_noise():
    drivers, q = [], []
    for seed in range(6):
        x, rng = sensors(300, 300, seed)
        data = np.exp(1.5 * x).assign(y=rng.random(300) < 0.07)
        drivers.append(bool(named(data)))
        q.append(pf.PLS.from_formula("y ~ .", data).univariate()["q"].min() < 0.05)
    assert sum(drivers) <= 1
    assert sum(q) <= 1


def test_a_skewed_follower_does_not_get_the_credit_for_the_logistic_bend():
    x, rng = sensors(1500, 10, 0)
    data = x.assign(
        y=rng.logistic(size=1500) + 2.5 * x["x0"] > 4.5, x1=np.exp(0.7 * (x["x0"] + x["x1"]))
    )
    assert named(data) == ["x0"]
    assert named(data, adjust="x0") == []
    row = pf.PLS.from_formula("y ~ .", data, adjust="x0").univariate().loc["x1"]
    peer = [smf.logit(f"I(1 * y) ~ {right}", data).fit(disp=0).llf for right in ("x0", "x0 + x1")]
    assert row["logistic"]
    assert row["p"] == pytest.approx(chi2.sf(2 * (peer[1] - peer[0]), 1))


@pytest.mark.parametrize("seed", [31, 101])
def test_idle_skewed_columns_are_not_named_for_separating_a_rare_class_together(seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(np.exp(1.5 * rng.standard_normal((3300, 600)))).add_prefix("x")
    assert named(x.assign(y=np.where(rng.random(3300) < 0.07, "fail", "pass"))[:300]) == []


def test_every_marker_is_named_though_fewer_would_separate_the_classes():
    x, _ = sensors(200, 30, 0)
    x.iloc[::2, :4] += 2.5
    assert named(x.assign(y=x.index % 2 == 0)) == ["x0", "x1", "x2", "x3"]


def test_an_excursion_that_causes_failures_is_a_driver_and_no_fault():
    x, rng = sensors(1000, 10, 0)
    out = rng.random(1000) < 0.03
    data = x.assign(x0=x["x0"] + 100 * out, y=rng.random(1000) < np.where(out, 0.9, 0.04))
    assert named(data) == ["x0"]


def test_drifting_sensors_make_a_series_though_rare_failures_hardly_show_it():
    x, rng = sensors(500, 20, 0)
    data = x.ewm(alpha=0.03, adjust=False).mean()[100:].assign(y=rng.random(400) < 0.07)
    assert "5 contiguous blocks" in prose(fit("pls", data).summary())


@pytest.mark.parametrize("model", [{}, {"groups": "subject"}])
def test_pairs_are_compared_within_themselves(model):
    x, rng = sensors(60, 30, 0)
    data = 0.5 * x + 3 * rng.standard_normal((30, 30)).repeat(2, axis=0)
    data["x0"] += 1.5 * (data.index % 2)
    data = data.assign(y=["before", "later"] * 30, subject=[f"s{i // 2}" for i in range(60)])
    assert named(data, **model) == ["x0"]
    found = pf.PLS.from_formula("y ~ .", data, **model).univariate()
    assert_allclose(found["p"], ttest_rel(data[x.columns][::2], data[x.columns][1::2]).pvalue)


def test_gaps_that_depend_on_the_class_are_pointed_out():
    data = classed(100)
    data.loc[::9, "x2"] = np.nan
    assert "depend on the class" not in prose(fit("pls", data).summary())
    data.loc[data["y"] == "B", "x1"] = np.nan
    count = (data["y"] == "B").sum()
    assert f"depend on the class, in x1 ({count} of {count} B rows, 0 of" in prose(
        fit("pls", data).summary()
    )


def test_the_marker_of_one_class_has_one_row_that_names_it():
    x, rng = sensors(300, 5, 0)
    classes = rng.choice([*"ABC"], 300)
    data = x.assign(x0=x.x0 + 4 * (classes == "B"), y=classes)
    res = pf.VariableSelection.from_formula("y ~ .", data).fit(["vip"], outer_cv=None)
    rows = [line.split() for line in str(res.summary().tables[0]).splitlines()]
    assert [row[-2:] for row in rows if row[0] == "x0"] == [["B", "+"]]


def test_in_pairs_the_effect_is_that_of_a_difference_within_a_pair():
    """Within the pairs, the standardised slope of one column is a correlation."""
    subjects, rng = sensors(30, 4, 0)
    data = (3 * subjects).loc[np.arange(60) // 2] + 0.3 * rng.standard_normal((60, 4))
    data = data.rename_axis("subject").reset_index()
    is_after = np.arange(60) % 2
    data = data.assign(x0=data.x0 + is_after, y=np.where(is_after, "treated", "control"))
    model = pf.VariableSelection.from_formula("y ~ . - subject", data, groups="subject")
    found = model.fit(["vip"], outer_cv=None).drivers.iloc[0]
    within = data.x0 - data.groupby("subject").x0.transform("mean")
    assert found["effect"] == pytest.approx(np.corrcoef(within, is_after)[0, 1], abs=0.03)


@pytest.mark.parametrize("gap", [3, 60])
def test_pls_da_is_as_good_as_discriminant_analysis_on_its_scores(gap):
    """Least squares masks a class that lies between two others, or beside a very distant one."""

    def table(rng, n):
        codes = np.arange(n) % 4
        x = rng.normal(size=(n, 5))
        x[:, 0] += np.array([-gap, 0, 3, 6])[codes]
        x = x @ (np.eye(5) + 3)
        return pd.DataFrame(x).add_prefix("x").assign(y=codes.astype(str))

    def shortfall(seed):
        rng = np.random.default_rng(seed)
        training, new = table(rng, 120), table(rng, 1000)
        res = pf.PLS.from_formula("factor(y) ~ .", training, groups=False, time=False).fit(5)
        peer = LinearDiscriminantAnalysis().fit(res.transform(training), training.y)
        return peer.score(res.transform(new), new.y) - (res.predict(new) == new.y).mean()

    assert_mean(map(shortfall, seeds(8)), at_most=0.01)
