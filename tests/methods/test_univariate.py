import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.multivariate.manova import MANOVA
from statsmodels.stats.oneway import anova_oneway

import plsformula as pf
from tests.rates import assert_mean, seeds
from tests.tables import noise
from validation.problems import classed, confounded


def table(data, formula="y ~ .", test="auto", **options):
    return pf.PLS.from_formula(formula, data, **options).univariate(test)


@pytest.mark.parametrize("test", ["auto", "student"])
def test_two_classes_get_a_t_test_on_the_cells_that_are_there(test):
    data = classed()
    data[data.columns[:-1]] = np.exp(data.iloc[:, :-1])
    data.loc[::3, "x1"] = np.nan
    a, b = (rows.drop(columns="y") for _, rows in data.groupby("y"))
    found = table(data, test=test)
    p = stats.ttest_ind(a, b, nan_policy="omit", equal_var=test == "student").pvalue
    assert_allclose(found["p"], p)
    assert_allclose(found["q"], stats.false_discovery_control(p))
    assert_allclose(found["fold_change"], b.mean() / a.mean())
    assert_allclose(found["difference"], b.mean() - a.mean())
    assert found["n"].tolist() == data.count()[:-1].tolist()
    geometric = np.exp(np.log(b).mean() - np.log(a).mean())
    assert_allclose(table(data, "y ~ log10(.)")["fold_change"], geometric)
    assert_allclose(table(data, "y ~ np.log2(x0)")["fold_change"], geometric["x0"])
    assert_allclose(*(table(data, f"y ~ {f}")["fold_change"] for f in ("log1p(x0)", "log(x0 + 1)")))
    assert table(data, "y ~ sqrt(x0)")["fold_change"].isna().all()
    assert table(classed().assign(x0=lambda d: d["x0"] - 1))["fold_change"].isna()["x0"]


def test_more_classes_get_the_analysis_of_variance_and_a_factor_pillais_trace():
    data = classed(levels="ABC").assign(g=list("uvw") * 50, k=1.0)
    groups = [rows.filter(like="x") for _, rows in data.groupby("y")]
    welch = [anova_oneway([group[name] for group in groups]).pvalue for name in groups[0]]
    assert_allclose(table(data)["p"][:8], welch)
    found = table(data, test="student")
    assert_allclose(found["p"][:8], stats.f_oneway(*groups).pvalue)
    codes = pd.get_dummies(data["g"], dtype=float).assign(y=data["y"])
    peer = MANOVA.from_formula("u + v ~ y", codes).mv_test()["y"]["stat"]
    assert found["p"]["g"] == pytest.approx(peer.loc["Pillai's trace", "Pr > F"])
    assert found.loc["k", ["effect", "p", "q"]].isna().all()


def test_a_number_gets_its_correlation_and_with_covariates_its_regression():
    data = confounded()
    plain = table(data)
    assert_allclose(plain.loc["proxy", ["effect", "p"]], stats.pearsonr(data["proxy"], data["y"]))
    welch = anova_oneway(data["y"], data["site"]).pvalue
    assert plain["p"]["site"] == pytest.approx(welch)
    assert table(data, test="student")["p"]["site"] == pytest.approx(
        smf.ols("y ~ site", data).fit().f_pvalue
    )
    for name, row in table(data, adjust=["age", "site"]).iterrows():
        assert row["p"] == pytest.approx(
            smf.ols(f"y ~ age + site + {name}", data).fit().pvalues[name]
        )
    assert_allclose(table(data, "y + c ~ proxy")["y"]["p"], plain["p"]["proxy"])


@pytest.mark.parametrize("kind", ["replicates", "series"])
def test_dependent_rows_do_not_make_noise_significant(kind):
    shares, naive = [], []
    for seed in range(8):
        if kind == "replicates":
            data = noise(30, 100, seed).loc[np.arange(30).repeat(4)].reset_index(drop=True)
            data += 0.05 * noise(120, 100, seed + 50).assign(y=0)
        else:
            data = noise(300, 100, seed).ewm(alpha=0.1, adjust=False).mean()[50:]
        shares.append((table(data)["p"] < 0.05).mean())
        naive.append((stats.pearsonr(data.iloc[:, 1:], data[["y"]]).pvalue < 0.05).mean())
    assert 0.02 < np.mean(shares) < 0.08
    assert np.mean(naive) > 0.25


#: Cushny and Peebles' hours of extra sleep under two drugs (Student, 1908), which R has as `sleep`.
SLEEP = pd.DataFrame(
    {
        "extra": [
            *[0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
            *[1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
        ],
        "group": np.repeat([1, 2], 10),
        "ID": np.tile(range(10), 2),
    }
)


@pytest.mark.parametrize("formula", ["extra ~ factor(group)", "factor(group) ~ extra"])
@pytest.mark.parametrize(
    ("groups", "test", "in_r"),
    [
        ("ID", "auto", 0.002833),
        (False, "auto", 0.07939),
        ("ID", "rank", 0.009091),
        (False, "rank", 0.06933),
    ],
)
def test_the_sleep_data_get_the_p_values_of_r(formula, groups, test, in_r):
    found = table(SLEEP, formula, test, groups=groups, time=False)
    assert found["p"].item() == pytest.approx(in_r, rel=2e-4)


def cases_and_controls(seed, ratio=1.0, n_columns=200):
    """Return 15 cases, with `ratio` times the mean and twice the deviation of 85 controls."""
    rng = np.random.default_rng(seed)
    is_case = rng.permutation(100) < 15
    age = rng.normal(size=100) + is_case
    x = 10 + rng.normal(size=(100, n_columns)) * np.where(is_case, 2, 1)[:, None]
    x += 10 * (ratio - 1) * is_case[:, None]
    return pd.DataFrame(x).add_prefix("m").assign(y=is_case, age=age)


@pytest.mark.parametrize("adjust", [None, "age"])
def test_a_small_class_that_varies_more_keeps_the_level(adjust):
    def share_significant(seed, test):
        data = cases_and_controls(seed)
        found = table(data, "y ~ . - age", test, adjust=adjust, groups=False, time=False)
        return (found["p"] < 0.05).mean()

    assert_mean(
        [share_significant(seed, "auto") for seed in seeds(10)], at_least=0.04, at_most=0.06
    )
    assert_mean([share_significant(seed, "student") for seed in seeds(3)], at_least=0.12)


@pytest.mark.parametrize("design", ["independent", "adjusted", "pairs", "replicates"])
@pytest.mark.parametrize("term", [".", "log(.)"])
def test_a_fold_changes_interval_covers_and_agrees_with_its_test(design, term):
    def coverage(seed):
        rng = np.random.default_rng(seed)
        subjects = np.arange(40) if design in ("independent", "adjusted") else np.arange(40) // 2
        is_case = np.arange(40) % 2 == 0 if design == "pairs" else subjects % 2 == 0
        logs = 0.2 * (rng.normal(size=(40, 100))[subjects] + rng.normal(size=(40, 100)))
        data = pd.DataFrame(np.exp(logs) * np.where(is_case, 1.2, 1)[:, None]).add_prefix("m")
        data["y"] = is_case
        options = {"groups": subjects if subjects.max() < 39 else False, "time": False}
        if design == "adjusted":
            data["age"] = rng.normal(size=40)
            options["adjust"] = "age"
        found = table(data, f"y ~ {term}", **options)
        lower, upper = found["fold_change_lower"], found["fold_change_upper"]
        assert ((lower < found["fold_change"]) & (found["fold_change"] < upper)).all()
        assert (((lower > 1) | (upper < 1)) == (found["p"] < 0.05)).mean() >= 0.98
        return ((lower < 1.2) & (upper > 1.2)).mean()

    assert_mean([coverage(seed) for seed in seeds(8)], at_least=0.94, at_most=0.97)


def test_a_logarithms_fold_change_has_welchs_interval():
    data = cases_and_controls(0, ratio=1.3, n_columns=3).drop(columns="age")
    logs = np.log10(data.drop(columns="y"))
    limits = stats.ttest_ind(
        logs[data["y"]], logs[~data["y"]], equal_var=False
    ).confidence_interval()
    found = table(data, "y ~ log10(.)")
    assert_allclose(found[["fold_change_lower", "fold_change_upper"]].T, 10 ** np.array(limits))


def test_ranks_give_kruskal_and_wallis_and_spearman():
    data = classed(levels="ABC")
    groups = [rows.filter(like="x") for _, rows in data.groupby("y")]
    assert_allclose(table(data, test="rank")["p"], stats.kruskal(*groups).pvalue)
    spearman = stats.spearmanr(data["x0"], data["x1"]).pvalue
    assert table(data, "x0 ~ x1", "rank")["p"].item() == pytest.approx(spearman)


def test_a_yes_or_no_is_not_significant_because_a_small_class_has_only_noes():
    data = pd.DataFrame({"y": np.arange(100) < 8, "smokes": (np.arange(100) >= 80) * 1.0})
    assert table(data, groups=False, time=False)["p"].item() > 0.1


def test_the_volcano_plot_draws_the_table():
    data = cases_and_controls(0, ratio=1.3, n_columns=5).drop(columns="age")
    model = pf.PLS.from_formula("y ~ .", data)
    found = model.univariate()
    ax = model.plot_volcano()
    points = np.vstack([collection.get_offsets() for collection in ax.collections])
    assert_allclose(points, np.column_stack([np.log2(found["fold_change"]), -np.log10(found["q"])]))
    assert ax.get_xlabel() == "log2 fold change, True over False"
    assert "Difference" in pf.PLS.from_formula("y ~ sqrt(.)", data).plot_volcano().get_xlabel()
    with pytest.raises(pf.OptionError, match="two classes"):
        pf.PLS.from_formula("m0 ~ m1", data).plot_volcano()


def test_incomplete_pairs_leave_the_paired_test_of_the_others():
    data = SLEEP.drop([0, 11, 2])
    whole = SLEEP[SLEEP["ID"] > 2].pivot(index="ID", columns="group", values="extra")
    found = table(data, "factor(group) ~ extra", groups="ID", time=False)
    assert found["p"].item() == pytest.approx(stats.ttest_rel(whole[1], whole[2]).pvalue)


@pytest.mark.parametrize("formula", ["condition ~ y", "y ~ condition"])
def test_a_crossover_with_replicates_gets_the_paired_test_of_its_means(formula):
    rng = np.random.default_rng(0)
    cell = np.arange(24).repeat(5)
    data = pd.DataFrame({"id": cell // 2, "condition": np.where(cell % 2, "B", "A")})
    data["y"] = rng.normal(size=24)[cell] + rng.normal(size=120)
    means = data.groupby(["id", "condition"])["y"].mean().unstack()
    found = table(data, formula, groups="id", time=False)
    assert found["p"].item() == pytest.approx(stats.ttest_rel(means["A"], means["B"]).pvalue)


def test_slopes_that_differ_between_subjects_and_average_0_keep_the_level():
    def is_significant(seed):
        rng = np.random.default_rng(seed)
        subject, day = np.divmod(np.arange(180), 10)
        y = rng.normal(size=18)[subject] * day / 2 + rng.normal(size=180)
        data = pd.DataFrame({"day": day, "y": y})
        return table(data, "y ~ day", groups=subject, time=False)["p"].item() < 0.05

    assert_mean(map(is_significant, seeds(200)), at_most=0.06)
