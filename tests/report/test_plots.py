import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import plsformula as pf
from tests.tables import correlated, fit, noise, plain

TABLES = {
    "few": plain().rename(columns={"a": r"$\frac$ cost", "b": "_hidden"}),
    "many": correlated(0, 40, 45).rename(columns={"x1": "feed"}),
    "spectrum": correlated(0, 40, 400).rename(
        columns=lambda n: n.replace("x", "9") + " nm" * (n != "y")
    ),
}


def plots(result):
    return [getattr(result, name) for name in dir(result) if name.startswith("plot_")]


@pytest.mark.parametrize("table", TABLES)
def test_every_plot_draws_on_the_axes_it_is_given(table, monkeypatch):
    monkeypatch.setattr(plt, "show", pytest.fail)
    res = pf.VariableSelection.from_formula("y ~ .", TABLES[table]).fit(outer_cv=2)
    every = [plot for result in (res, res["beta"], res["lasso"]) for plot in plots(result)]
    assert len(every) == 13
    for plot in every:
        figure, ax = plt.subplots()
        assert plot(ax=ax) is ax
        assert ax.has_data()
        figure.canvas.draw()
        plt.close(figure)


def test_a_spectrum_is_a_line_over_its_wavelengths_and_a_few_variables_are_bars():
    res = fit("pls", TABLES["spectrum"], ncomp=2)
    ax = res.plot_vip()
    assert ax.get_xlabel() == "Wavelength (nm)"
    assert_allclose(ax.lines[0].get_xydata()[0], [91, res.vip.iloc[0]])
    res = fit("spikeslab", plain())
    assert sorted(bar.get_width() for bar in res.plot_inclusion().patches) == sorted(res.inclusion)


def test_the_cv_curve_marks_the_choice():
    res = fit("pls", correlated(0), rule="onesigma")
    assert_allclose(
        res.plot_cv().lines[1].get_xydata(), [[res.ncomp, res.cv_results.rmse[res.ncomp]]]
    )
    for other in (fit("stepwise", plain(), criterion="aic"), fit("spikeslab", plain())):
        assert len(other.plot_cv().lines[0].get_xdata()) == 1


def test_the_ellipse_is_the_t2_limit_and_the_predictions_are_held_out():
    res = fit("pls", noise(40, 100, 0), ncomp=2)
    (ellipse,) = res.plot_scores().patches
    limit = res.diagnostics()["t2_limit"][0]
    assert_allclose([ellipse.width, ellipse.height], 2 * np.sqrt(limit) * res.scores.std())
    predicted, observed = res.plot_predictions().collections[0].get_offsets().T
    assert np.corrcoef(predicted, observed)[0, 1] < 0.4 < 0.9 < res.rsquared


def test_one_component_two_classes_and_several_responses():
    classes = fit("pls", plain().assign(y=lambda d: d.y > 0), ncomp=1)
    several = fit("pls", plain(), "y + a ~ .", ncomp=2)
    assert all(plot().has_data() for plot in plots(classes) + plots(several))
    assert several.plot_predictions(response="a").get_ylabel() == "Observed a"
