import joblib
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

from plsformula.selectors import VIPSelector
from plsformula.simulation import paper_cases, published, run_study
from tests.tables import prose

FEW = paper_cases()[:3]


@pytest.fixture(scope="module")
def study():
    return run_study(100, cases=paper_cases().query("p < 100")[::7])


def test_a_slice_matches_the_printed_tables(study):
    """The limits are those set for all 108 cases."""
    limits = {"g_vip": 0.007, "g_lasso": 0.025, "g_stepwise": 0.012, "rmse_lasso": 0.015}
    limits |= {"rmse_pls": 0.01, "rmse_stepwise": 0.01, "top10_vip": 0.08, "top10_beta": 0.08}
    gaps = study.differences["difference"]
    assert {name: gaps[name] for name, limit in limits.items() if not gaps[name] <= limit} == {}
    assert set(published()) <= set(study.cases)


def test_tables_summary_and_figures(study):
    assert study.table(2).loc[("equal", "middle", 20, 0.5, 0.33), "g_vip_paper"] == 0.964
    text = str(study.summary(tables=True))
    assert "(0.964)" in text
    assert max(map(len, text.splitlines())) <= 80
    by_p = study.cases.groupby("p")["g_vip"].mean()
    assert list(study.plot_g().lines[2].get_ydata()) == list(by_p)
    assert len(study.plot_cutoffs().lines) == 10


def test_own_cases_and_selectors():
    cases = [{"p": 12, "n_relevant": 3, "n": 80}, {"p": 15, "coefficients": [3, -2]}]
    selectors = {"all": lambda x, y: list(x), "mine": VIPSelector(ncomp=1)}
    study = run_study(2, cases=cases, methods=["spikeslab"], selectors=selectors)
    assert study.cases["g_all"].tolist() == [0, 0]
    assert (study.cases[["g_mine", "g_spikeslab"]] > 0.5).all(axis=None)
    assert "Beside the paper" not in prose(study.summary())
    with pytest.raises(ValueError, match="columns from among"):
        run_study(1, cases=[{"columns": 5}])


def test_the_study_tunes_as_the_paper_does_unless_asked_for_the_defaults():
    cases = [{"p": 100, "n": 50, "n_relevant": 3, "k": 0.3, "location": "scattered", "rho": 0.1}]
    paper, default = (run_study(3, cases=cases, **o).cases for o in ({}, {"tuning": "default"}))
    assert paper["g_stepwise"].item() < default["g_stepwise"].item()
    assert paper["rmse_lasso"].item() != default["rmse_lasso"].item()
    assert paper["g_vip"].item() == default["g_vip"].item()


def test_workers_do_not_change_the_result():
    assert_frame_equal(run_study(3, cases=FEW).cases, run_study(3, n_jobs=2, cases=FEW).cases)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.get_task_stream()
        with joblib.parallel_config(backend="dask"):
            remote = run_study(3, n_jobs=-1, cases=FEW)
        assert client.get_task_stream()
    assert_frame_equal(remote.cases, run_study(3, cases=FEW).cases)
