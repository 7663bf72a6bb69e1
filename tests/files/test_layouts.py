"""Where a table starts and ends, and which way round it lies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import plsformula as pf
from tests.files.reading import NUMBERS, PLAIN, SAVED, assert_plain, read, run
from tests.rates import assert_rare, seeds


def test_samples_in_columns_without_any_names():
    data, _ = read("headless-columns.txt", None, no_header=True, transpose=True)
    assert data.columns.tolist() == ["x1", "x2", "x3", "x4", "x5"]
    assert_allclose(data, np.loadtxt(SAVED / "headless-columns.txt").T)


def test_few_samples_in_columns_are_never_read_as_rows(from_text):
    done = run("fit", SAVED / "one-class-columns.csv", "Label ~ .")
    assert (done.exit_code, "'Label' is constant" in done.stderr) == (2, True)
    text = (SAVED / "one-class-columns.csv").read_text().replace("treated,treated", "sick,well")
    with pytest.raises(pf.DataError, match="transpose=True or transpose=False"):
        from_text(text, "Label")


def test_names_without_samples_cannot_be_transposed(from_text):
    with pytest.raises(pf.DataError, match="no sample beside them"):
        from_text("purity\n1\n2\n", "purity", transpose=True)


def test_sodium_keeps_its_name_in_a_column_of_names(from_text):
    text = PLAIN.rename(columns={"ph": "Na"}).set_index("sample").T.to_csv()
    assert_allclose(from_text(text)[0]["Na"], PLAIN["ph"])


def test_the_first_of_two_sections():
    data, notes = read("two-sections.txt", "Factors")
    assert (len(data), data.filter(like="met_").shape[1]) == (12, 15)
    assert "Another starts on line 23" in notes


@pytest.mark.parametrize("copies", [1, 30])  # The second is beyond where the header is sought.
@pytest.mark.parametrize("sideways", [False, True])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_second_table_is_never_taken_for_more_rows(copies, sideways, suffix, tmp_path):
    rng = np.random.default_rng(0)
    more = pd.DataFrame(rng.normal(size=(14, 10 * copies)).round(2)).add_prefix("m")
    first = PLAIN.join(more).set_index("sample").T.reset_index(names="sample") if sideways else None
    first = pd.concat([PLAIN] * copies) if first is None else first
    rows = [first.columns.tolist(), *first.to_numpy().tolist(), [], ["#FEATURES"]]
    rows += [["name", "mz"], ["met_a", 96.8], ["met_b", 443.1], ["met_c", 372.7]]
    path = tmp_path / f"t{suffix}"
    if suffix == ".csv":
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    else:
        pd.DataFrame(map(pd.Series, rows), dtype=object).to_excel(path, header=False, index=False)
    data, notes = read(path)
    assert len(data) == 14 * (1 if sideways else copies)
    assert_plain(data[:14])
    assert "Read only the first table" in notes


def test_new_names_over_the_same_columns_are_refused(from_text):
    def csv(frame):
        return frame.to_csv(index=False)

    renamed = PLAIN.set_axis(["id", "speed", "load", "torque", "wear"], axis=1)
    with pytest.raises(pf.DataError, match=r"Line 16 has names.*drop_lines='16-30'"):
        from_text(csv(PLAIN) + csv(renamed))
    with pytest.raises(pf.DataError, match="Line 16 is the header again, but with other columns"):
        from_text(csv(PLAIN) + csv(PLAIN.drop(columns="ph")))
    head, *rows = csv(PLAIN).splitlines(keepends=True)
    top = head + ",degC,pH,m3/h,%\n"
    assert_plain(from_text("".join([top, *rows[:7], "Pump, seal changed\n", top, *rows[7:]]))[0])


def test_a_loggers_rows_of_units_and_of_averaging(from_text):
    data, notes = from_text(
        PLAIN.to_csv(index=False).replace("\n", "\n,degC,1,m3/h,1\n,Avg,Avg,Avg,Avg\n", 1)
    )
    assert_plain(data)
    assert "Skipped lines 2 and 3" in notes


def test_a_factorials_runs_are_data_whatever_they_are_called(from_text):
    runs = [(a, b, c, 50 + 5 * a + b + 2 * c) for a in (-1, 1) for b in (-1, 1) for c in (-1, 1)]
    design = pd.DataFrame(runs, columns=NUMBERS)
    design.insert(0, "run", ["low", *(f"R{i}" for i in range(2, 8)), "high"])
    assert len(from_text(design.to_csv(index=False))[0]) == 8


def test_an_earlier_export_is_never_skipped_as_a_title(from_text):
    wider = PLAIN.assign(speed=3.5).to_csv(index=False)
    with pytest.raises(pf.DataError, match="Line 16 is the header again, but with other columns"):
        from_text(PLAIN.to_csv(index=False) + wider)


ORDINARY = {
    "scores by arm": lambda rng: {
        "arm": np.repeat(["Placebo", "Low", "High"], 12),
        "purity": rng.integers(1, 8, 36),
    },
    "counts by site": lambda rng: {"site": np.repeat([*"ABCDEF"], 6), "purity": rng.poisson(2, 36)},
    "a logger that holds its values": lambda rng: pd.DataFrame(
        rng.normal(50, 5, (30, 4)).round(1).repeat(rng.integers(1, 5, 30), axis=0), None, NUMBERS
    ),
    "close triplicates": lambda rng: pd.DataFrame(
        rng.normal(50, 5, (15, 4)).repeat(3, axis=0) + rng.normal(0, 0.1, (45, 4)), None, NUMBERS
    ).round(1),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ORDINARY)
def test_rows_of_data_are_seldom_taken_for_statistics(kind, from_text):
    tables = (pd.DataFrame(ORDINARY[kind](np.random.default_rng(seed))) for seed in seeds(40))
    assert_rare((len(from_text(t.to_csv(index=False))[0]) < len(t) for t in tables), 0.005)


def test_all_rows_and_numbers_can_be_kept():
    assert len(read("mean-sd-rows.csv", keep_all=True)[0]) == 16
    assert read("logger-code.csv", "y", keep_all=True)[0]["y"].min() == -200
