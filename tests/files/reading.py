"""What the tests of the reader share."""

import warnings
from pathlib import Path

import pandas as pd
from click.testing import CliRunner
from pandas.testing import assert_frame_equal

import plsformula as pf
from plsformula.cli import main

SAVED = Path(__file__).with_name("saved")
PLAIN = pd.read_csv(SAVED / "plain.csv")
NUMBERS = ["temp", "ph", "flow", "purity"]


def read(path, response="purity", **options):
    with warnings.catch_warnings(action="ignore", category=pf.ReadingWarning):
        data = pf.read(SAVED / path, response, **options)
    return data, " ".join(data.attrs["reading_notes"])


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def assert_plain(data, expected=PLAIN[NUMBERS]):
    assert_frame_equal(data[expected.columns].reset_index(drop=True), expected)
