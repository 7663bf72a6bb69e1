"""Every plot draws the numbers that its result gives."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import plsformula as pf
from plsformula.report.parts import row_plots
from plsformula.report.render import axes
from plsformula.simulation import plot_eigenvalues, run_study
from tests.tables import correlated, fit, noise, plain

WAVELENGTHS = np.arange(900, 1100, 2)
TABLES = {
    "few": plain().rename(columns={"a": r"$\frac$ cost", "b": "_hidden"}),
    "many": correlated(0, 40, 45).rename(columns={"x1": "feed"}),
    "spectrum": correlated(0, 40, 100).rename(
        columns={f"x{j}": f"{w} nm" for j, w in enumerate(WAVELENGTHS, 1)}
    ),
}
#: y rises with a and falls with b, and the columns' units differ.
SIGNED = plain().assign(b=lambda d: -10 * d.b, d=noise(40, 1, 7).y).set_axis(range(100, 140))
FOLDS = np.arange(40) % 4


def plots(result):
    return [getattr(result, name) for name in dir(result) if name.startswith("plot_")]


def labelled(ax, start):
    handles, labels = ax.get_legend_handles_labels()
    (found,) = (
        h for h, text in zip(handles, labels, strict=True) if text.strip().startswith(start)
    )
    return found


def ticks(labels):
    return [label.get_text() for label in labels]


def bars(ax):
    """Each bar's length and legend entry, by the name beside it, from the top down."""
    assert ax.yaxis_inverted()
    rows = sorted(
        (round(bar.get_center()[1]), bar.get_width(), group.get_label())
        for group in ax.containers
        for bar in group
    )
    names = ticks(ax.get_yticklabels())
    return pd.DataFrame(rows, columns=["row", "length", "label"]).set_axis(names)


def points(collection):
    return np.asarray(collection.get_offsets())


def names_at(ax):
    return {text.get_text(): text.xy for text in ax.texts}


def assert_names_sit_on(ax, frame):
    assert ax.texts
    for name, place in names_at(ax).items():
        assert_allclose(place, frame.rename(index=str).loc[name])


def runs(line):
    """The positions in each unbroken piece of a line."""
    x, y = line.get_xydata().T
    return [x[piece].tolist() for piece in np.ma.clump_unmasked(np.ma.masked_invalid(y))]


def drawn(line):
    return pd.DataFrame(line.get_xydata()).dropna().to_numpy()


@pytest.mark.parametrize("table", TABLES)
def test_every_plot_draws_on_the_axes_it_is_given(table, monkeypatch):
    monkeypatch.setattr(plt, "show", pytest.fail)
    res = pf.VariableSelection.from_formula("y ~ .", TABLES[table]).fit(outer_cv=2)
    every = [plot for result in (res, res["beta"], res["lasso"]) for plot in plots(result)]
    # The first is for classes, and the second makes a whole figure.
    every = [plot for plot in every if plot.__name__ not in ("plot_roc", "plot_profiles")]
    assert len(every) >= 13
    for plot in every:
        ax = Figure().add_subplot()
        assert plot(ax=ax) is ax
        ax.figure.draw_without_rendering()
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("method", "options", "plot", "values"),
    [
        ("vip", {"ncomp": 2}, "plot_vip", "vip"),
        ("vip", {"ncomp": 2}, "plot_coefficients", "std_params"),
        ("lasso", {"fraction": 0.6}, "plot_coefficients", "std_params"),
        ("spikeslab", {}, "plot_inclusion", "inclusion"),
    ],
)
def test_bars_have_each_variables_value_largest_first(method, options, plot, values):
    res = fit(method, SIGNED, **options)
    shown, values = bars(getattr(res, plot)()), getattr(res, values)
    assert_allclose(shown["length"], values[shown.index])
    assert_allclose(shown["length"].abs(), sorted(values.abs(), reverse=True))
    assert shown["label"].to_dict() == {
        name: "Selected" if name in res.selected else "Not selected" for name in "abcd"
    }


def test_many_variables_show_their_largest_and_the_cutoff():
    res = fit("pls", TABLES["many"], ncomp=2).select("vip", cutoff=1.2)
    ax = res.plot_vip()
    assert list(bars(ax).index) == list(res.vip.nlargest(30).index)
    assert ax.get_xlabel() == "VIP (the 30 largest of 45)"
    assert_allclose(labelled(ax, "Cutoff 1.2").get_xdata(), 1.2)


def test_a_spectrum_is_a_line_over_its_wavelengths():
    res = fit("pls", TABLES["spectrum"], ncomp=2).select("vip", cutoff=1.1)
    ax, expected = res.plot_vip(), np.column_stack([WAVELENGTHS, res.vip])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Wavelength (nm)", "VIP")
    assert_allclose(ax.lines[0].get_xydata(), expected)
    assert_allclose(labelled(ax, "Selected").get_xydata(), expected[res.vip >= 1.1])
    assert_allclose(labelled(ax, "Cutoff").get_ydata(), 1.1)


def test_vip_is_drawn_against_the_coefficients_of_the_model_that_selected():
    full = fit("pls", SIGNED, ncomp=2)
    res = full.select("vip", cutoff=0.7)
    ax, expected = res.plot_vip_coefficients(), pd.concat([full.std_params, full.vip], axis=1)
    assert_allclose(points(labelled(ax, "Selected")), expected.loc[["a", "b"]])
    assert_allclose(points(labelled(ax, "Not selected")), expected.loc[["c", "d"]])
    assert_allclose(ax.lines[0].get_ydata(), 0.7)
    assert_names_sit_on(ax, expected)


def test_loadings_are_points_or_for_one_component_bars():
    res = fit("pls", SIGNED, ncomp=3)
    ax = res.plot_loadings(components=[3, 1])
    assert_allclose(points(ax.collections[0]), res.loadings[[3, 1]])
    assert [ax.get_xlabel(), ax.get_ylabel()] == [f"Loading on component {c}" for c in (3, 1)]
    assert_names_sit_on(ax, res.loadings[[3, 1]])
    few = res.select("vip", cutoff=0.7)
    shown = bars(few.plot_loadings(components=[1]))
    assert_allclose(shown["length"].sort_index(), few.loadings.loc[["a", "b"], 1])


def test_the_loadings_of_selected_wavelengths_break_between_bands():
    x = noise(200, 100, 0).drop(columns="y").set_axis([f"{w} nm" for w in WAVELENGTHS], axis=1)
    bands = [[910, 912, 914], [918, 920], [1000], [1050, 1052]]
    kept = [w for band in bands for w in band]
    names = [f"{w} nm" for w in kept]
    x[names] += 3 * noise(200, 0, 1).to_numpy()
    res = fit("vip", x.assign(y=x[names].sum(axis=1)), ncomp=2)
    ax = res.plot_loadings()
    for component in (1, 2):
        line = labelled(ax, f"Component {component}")
        assert runs(line) == bands
        assert_allclose(drawn(line)[:, 1], res.loadings.loc[names, component])
        assert line.get_marker() == "."
        assert line.get_xdata()[line.get_markevery()].tolist() == [1000]
    assert ax.get_xlim()[0] <= 900 < 1098 <= ax.get_xlim()[1]


@pytest.mark.parametrize("plot", ["plot_vip", "plot_coefficients", "plot_loadings"])
def test_lines_break_where_a_formula_leaves_out_wavelengths(plot):
    left_out = [*range(950, 980, 2), 1040]
    formula = "y ~ ." + "".join(f" - `{w} nm`" for w in left_out)
    res = fit("pls", TABLES["spectrum"], formula, ncomp=2)
    line = getattr(res, plot)().lines[0]
    assert [(run[0], run[-1]) for run in runs(line)] == [(900, 948), (980, 1038), (1042, 1098)]
    values = {"plot_vip": res.vip, "plot_coefficients": res.std_params}.get(plot, res.loadings[1])
    assert_allclose(drawn(line)[:, 1], values)


GRIDS = {
    "falling": np.arange(4000.0, 3000, -4),
    "even in wavenumber": 1e7 / np.arange(12000, 4000, -32),
    "rounded": np.round(900 + 1.4 * np.arange(250)),
    "two detectors": np.append(np.arange(900, 1000, 0.5), np.arange(1000, 1100, 2)),
}


@given(st.sampled_from(list(GRIDS)), st.integers(1, 240), st.integers(0, 8).filter((1).__ne__))
def test_uneven_steps_are_no_gaps_but_a_missing_band_is(grid, start, width):
    ax = Figure().add_subplot()
    width += width and grid in ("two detectors", "rounded") and 6
    start = min(start, len(GRIDS[grid]) - width - 1)
    before, after = GRIDS[grid][:start].tolist(), GRIDS[grid][start + width :].tolist()
    axes.spectrum_line(ax, np.array(before + after), pd.Series(before + after))
    expected = [before, after] if width else [before + after]
    assert runs(ax.lines[0]) == sorted(map(sorted, expected))


def test_the_lasso_path_passes_through_the_fit_at_every_fraction():
    res = fit("lasso", SIGNED, fraction=0.6)
    ax = res.plot_path()
    assert_allclose(labelled(ax, "Chosen: 0.60").get_xdata(), 0.6)
    for fraction in (0.2, 0.6, 1.0):
        expected = fit("lasso", SIGNED, fraction=fraction).std_params
        for name in "ab":
            height = np.interp(fraction, *labelled(ax, name).get_data())
            assert height == pytest.approx(expected[name])
    assert labelled(ax, "b").get_ydata()[-1] < 0 < labelled(ax, "a").get_ydata()[-1]


def test_the_selection_map_fills_a_dot_for_each_selection():
    options = {"lasso": {"fraction": 0.1}, "beta": {"n_select": 3}}
    model = pf.VariableSelection.from_formula("y ~ .", SIGNED[["d", "c", "b", "a", "y"]])
    res = model.fit(["lasso", "beta"], options=options, outer_cv=None)
    ax = res.plot_selection()
    names = ticks(ax.get_yticklabels())
    assert names[:2] == ["a", "b"]
    assert ticks(ax.get_xticklabels()) == ["Lasso", "PLS-BETA"]
    for i, (method, dots) in enumerate(zip(res.methods, ax.collections, strict=True)):
        assert points(dots).tolist() == [[i, row] for row in range(4)]
        filled = [to_hex(face) != "#ffffff" for face in dots.get_facecolors()]
        assert filled == res.selection.loc[names, method].tolist()


def test_the_selection_map_of_a_spectrum_marks_wavelengths():
    model = pf.VariableSelection.from_formula("y ~ .", TABLES["spectrum"])
    res = model.fit(["vip", "beta"], options={"pls": {"ncomp": 2}}, outer_cv=None)
    ax = res.plot_selection()
    assert ticks(ax.get_yticklabels()) == ["PLS-VIP", "PLS-BETA"]
    for i, (method, marks) in enumerate(zip(res.methods, ax.collections, strict=True)):
        middles = np.mean(marks.get_segments(), axis=1)
        assert_allclose(middles, [[w, i] for w in WAVELENGTHS[res.selection[method]]])


@pytest.mark.parametrize(
    ("method", "choice"),
    [("pls", "ncomp"), ("beta", "n_select"), ("lasso", None), ("stepwise", "alpha")],
)
def test_the_cv_curve_has_the_errors_and_marks_the_choice(method, choice):
    res = fit(method, correlated(0), rule="onesigma")
    ax, errors = res.plot_cv(), res.cv_results
    assert_allclose(ax.lines[0].get_xydata(), errors["rmse"].reset_index())
    band = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1]
    assert_allclose(band.min(), (errors["rmse"] - errors["se"]).sort_index())
    assert_allclose(band.max(), (errors["rmse"] + errors["se"]).sort_index())
    ((x, y),) = labelled(ax, "Chosen").get_xydata()
    assert x == pytest.approx(getattr(res, choice or errors.index.name))
    assert y == errors["rmse"].loc[x]


def test_a_method_with_nothing_to_tune_has_one_point():
    for res in (fit("stepwise", plain(), criterion="aic"), fit("spikeslab", plain())):
        assert_allclose(res.plot_cv().lines[0].get_ydata(), res.cv_results["rmse"])
        assert len(res.cv_results) == 1


@pytest.mark.parametrize(
    ("name", "simplest_first", "scale"),
    [
        ("lambda_", np.geomspace(30, 0.03, 50), "log"),
        ("lambda_", [30, 3, 0.3, 0], "symlog"),
        ("lambda_", [0.0], "linear"),
        ("alpha", [1e-6, 1e-4, 0.01, 0.05, 0.2], "log"),
        ("alpha", [0.05, 0.1, 0.15, 0.2], "linear"),
        ("fraction", np.linspace(0, 1, 100), "linear"),
    ],
)
def test_penalties_and_levels_get_a_log_axis_with_the_simplest_model_left(
    name, simplest_first, scale
):
    errors = pd.DataFrame({"rmse": 1.0, "se": 0.1}, pd.Index(simplest_first, name=name))
    ax = row_plots.cv_curve(errors, 0, None)
    assert ax.get_xscale() == scale
    ax.autoscale_view()
    across = (ax.transData - ax.transAxes).transform(ax.lines[0].get_xydata())[:, 0]
    assert (np.diff([0, *across, 1]) > 0).all()


def test_scores_sit_in_the_t2_ellipse_and_rows_beyond_it_are_named():
    data = SIGNED.copy()
    data.loc[107] *= 8
    res = fit("pls", data, ncomp=2)
    ax, found = res.plot_scores(alpha=0.01), res.diagnostics(alpha=0.01)
    assert_allclose(points(ax.collections[0]), res.scores)
    ellipse, limit = labelled(ax, "99% T² limit"), found["t2_limit"].iloc[0]
    assert_allclose([ellipse.width, ellipse.height], 2 * np.sqrt(limit) * res.scores.std())
    assert set(names_at(ax)) == set(found.index[found["t2"] > limit].map(str)) >= {"107"}
    assert_names_sit_on(ax, res.scores)
    assert ax.get_ylabel() == f"Component 2 ({res.explained_variance['x'][2]:.0%} of X)"


def test_two_classes_are_told_apart():
    data = SIGNED.assign(y=np.where(SIGNED.y > 0, "good", "bad"))
    res = fit("pls", data, ncomp=1)
    ax, by_row = res.plot_scores(), np.column_stack([np.arange(1, 41), res.scores[1]])
    for name in ("good", "bad"):
        assert_allclose(points(labelled(ax, name)), by_row[data.y == name])
    reach = np.sqrt(res.diagnostics()["t2_limit"].iloc[0]) * res.scores[1].std()
    assert_allclose([line.get_ydata()[0] for line in ax.lines], [reach, -reach])
    ax = res.plot_predictions()
    score, height = points(ax.collections[0]).T
    classes = np.array(ticks(ax.get_yticklabels()))[np.round(height).astype(int)]
    assert sorted(classes) == sorted(data.y)
    assert score[classes == "bad"].mean() < 0.5 < score[classes == "good"].mean()


def test_predictions_are_held_out_and_of_the_response_named():
    res = fit("pls", SIGNED, "y + a ~ .", ncomp=2, cv=FOLDS)
    held_out = pd.concat(
        fit("pls", SIGNED[k != FOLDS], "y + a ~ .", ncomp=2).predict(SIGNED[k == FOLDS])
        for k in range(4)
    )
    for response, name in ((None, "y"), ("a", "a")):
        ax = res.plot_predictions(response=response)
        shown, order = points(ax.collections[0]), SIGNED[name].sort_values().index
        assert ax.get_ylabel() == f"Observed {name}"
        assert_allclose(
            shown[shown[:, 1].argsort()].T, [held_out[name][order], SIGNED[name][order]]
        )
        lengths = bars(res.plot_coefficients(response=response))["length"]
        assert_allclose(lengths, res.std_params[name][lengths.index])


def reds(ax):
    return [to_hex(face) == axes.ORANGE.lower() for face in ax.collections[0].get_facecolors()]


def test_t2_against_q_has_new_rows_and_their_limits():
    res, new = fit("pls", SIGNED, ncomp=2), SIGNED[:6].drop(columns="y")
    new.loc[102, "c"] = 30
    ax, found = res.plot_diagnostics(data=new, alpha=0.01), res.diagnostics(new, alpha=0.01)
    assert_allclose(points(ax.collections[0]), found[["t2", "q"]])
    assert_allclose(labelled(ax, "99% limits").get_xdata(), found["t2_limit"].iloc[0])
    assert_allclose(ax.lines[1].get_ydata(), found["q_limit"].iloc[0])
    assert reds(ax) == found["outlier"].tolist()
    assert "102" in names_at(ax)
    assert_names_sit_on(ax, found[["t2", "q"]])


def test_t2_against_q_skips_empty_rows_and_names_a_large_residual_inside_the_limits():
    rows = {"empty": (np.nan, np.nan, np.nan, True), "usual": (1, 1, 0, False)}
    rows |= {"bad y": (2, 3, -9, True)} | {f"far {i}": (9, 5 + i, 0, True) for i in range(10)}
    frame = pd.DataFrame(rows.values(), list(rows), ["t2", "q", "resid", "outlier"])
    ax = row_plots.t2_against_q(frame.assign(t2_limit=6.0, q_limit=4.0, resid_limit=3.0), 0.9, None)
    assert_allclose(points(ax.collections[0]), frame[["t2", "q"]][1:])
    assert reds(ax) == [False, *[True] * 11]
    assert points(labelled(ax, "Large residual")).tolist() == [[2, 3]]
    assert set(names_at(ax)) == {"bad y", *(f"far {i}" for i in range(2, 10))}
    assert_names_sit_on(ax, frame[["t2", "q"]])


def test_a_studys_plots_have_the_mean_at_each_level():
    study = run_study(1, cases=[{"p": p, "k": k, "n": 60} for p in (20, 30) for k in (0.4, 0.8)])
    for ax, column in ((study.plot_g(), "g_vip"), (study.plot_cutoffs(), "cutoff")):
        assert ticks(ax.get_xticklabels()) == ["20", "30", "0.4", "0.8"]
        for line, factor in zip(ax.lines, ("p", "k"), strict=False):
            assert_allclose(line.get_ydata(), study.cases.groupby(factor)[column].mean())


def test_the_eigenvalues_of_two_columns_are_one_plus_and_minus_rho():
    assert_allclose(plot_eigenvalues(2, 0.6).lines[0].get_xydata(), [[1, 1.6], [2, 0.4]])


@pytest.mark.parametrize(("alpha", "level"), [(0.05, "95%"), (0.025, "97.5%"), (0.001, "99.9%")])
def test_a_limit_is_labelled_with_its_exact_level(alpha, level):
    data, _ = pf.simulation.make_data(p=6, n=40, coefficients=[2, 1], rng=0)
    res = pf.PLS.from_formula("y ~ .", data).fit(2)
    assert f"{level} T² limit" in res.plot_scores(alpha=alpha).get_legend_handles_labels()[1]


def test_a_legend_of_long_names_leaves_the_axes_their_room():
    data = correlated(0).rename(columns=lambda name: name.replace("x", "a rather long tag name "))
    ax = fit("lasso", data).plot_path()
    ax.figure.draw_without_rendering()
    assert ax.get_position().width > 0.75
