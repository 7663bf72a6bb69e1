from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.plant_tables import slow

FORMULA = "yield ~ lags(., '20min', step='10min')"
QUICK = ("--method", "spikeslab")


@pytest.fixture
def exports(run):
    """Write a log and a lab sheet. The yield rises by 1 per unit of a tag, 10 minutes later."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-01", periods=1440, freq="5min", name="time")
    tags = pd.DataFrame({name: slow(rng, 1440, 0.5) for name in ("<b>temp", "feed")}, times)
    tags.loc["2024-03-03", "<b>temp"] -= 3
    tags.round(3).to_csv("tags.csv")
    tags.round(3).melt(var_name="Tag", ignore_index=False).to_csv("long.csv", sep=";", decimal=",")
    y = (90 + tags["<b>temp"].shift(2) + rng.normal(0, 0.1, 1440))[10::20]
    pd.DataFrame({"Taken": y.index + pd.Timedelta("40s"), "Yield": y.array}).to_csv(
        "lab.csv", index=False
    )
    return run


def test_from_two_exports_to_a_report(exports):
    questions = ("--optimize", "max", "--vary", "<b>temp=-1:0.5", "--explain", "2024-03-03")
    done = exports("fit", "lab.csv", FORMULA, "--join", "tags.csv", *questions, "--html", "r.html")
    page = Path("r.html").read_text("utf-8")
    assert "<b>temp" not in page
    assert "72 samples among 1,440 logged rows" in page
    for text in (" ".join(done.stdout.split()), page.replace("&lt;b&gt;", "<b>")):
        assert "<b>temp, 10 minutes earlier" in text
        assert "Set <b>temp to 0.5." in text
        assert "What happened on 2024-03-03?" in text


def test_either_file_may_come_first_and_be_long(exports):
    expected = exports("fit", "lab.csv", FORMULA, "--join", "tags.csv", *QUICK).stdout
    assert "10 minutes earlier" in expected
    assert exports("fit", "tags.csv", FORMULA, "--join", "lab.csv", *QUICK).stdout == expected
    assert exports("fit", "long.csv", FORMULA, "--join", "lab.csv", *QUICK).stdout == expected


def test_a_test_file_of_tags_is_joined_to_the_lab(exports):
    tags = pd.read_csv("tags.csv")
    tags[:1000].to_csv("early.csv", index=False)
    tags[1000:].to_csv("late.csv", index=False)
    done = exports("fit", "lab.csv", FORMULA, "--join", "early.csv", "--test", "late.csv", *QUICK)
    assert "Rows tested 22" in " ".join(done.stdout.split())


def test_a_long_log_with_its_own_times_is_predicted_as_a_wide_one(exports):
    exports(
        "fit",
        "lab.csv",
        FORMULA,
        "--join",
        "tags.csv",
        "--time",
        "Taken",
        "--save",
        "m.json",
        *QUICK,
    )
    long = pd.read_csv("long.csv", sep=";", decimal=",", parse_dates=["time"])
    long["time"] -= pd.to_timedelta(np.where(long.Tag == "feed", 7, 31), unit="s")
    long.to_csv("own.csv", index=False)
    means = []
    for name in ("tags", "own"):
        exports("predict", "m.json", f"{name}.csv")
        means.append(pd.read_csv(f"{name}-predictions.csv")["mean"])
    assert means[0].count() > 1400
    pd.testing.assert_series_equal(*means)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--join", "long.csv"], "--join takes one file"),
        (["--vary", "feed"], "--vary needs --optimize"),
        (["--optimize", "most"], "Give max, min or a target"),
        (["--optimize", "max", "--vary", "fed"], "--vary names 'fed'"),
        (["--explain", "2023-03-03"], "--explain selects no row on 2023-03-03"),
        (["--html", "tags.csv"], "would overwrite an input"),
    ],
)
def test_mistakes(exports, options, message):
    done = exports("fit", "lab.csv", FORMULA, "--join", "tags.csv", *QUICK, *options)
    assert done.exit_code == 2
    assert message in " ".join(done.stderr.split())


def test_one_file_must_have_the_response(exports):
    done = exports("fit", "lab.csv", "purity ~ .", "--join", "tags.csv")
    assert "Neither lab.csv nor tags.csv has 'purity'" in done.stderr
