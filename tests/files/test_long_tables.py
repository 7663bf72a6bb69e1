"""A table with a row for each reading gives what its wide form gives."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import plsformula as pf
from tests.files.reading import NUMBERS, PLAIN, SAVED, assert_plain, read, run
from tests.tables import SEEDS, prose

TIMES = pd.date_range("2024-03-01 18:00", periods=14, freq="h")
BY_TAG = PLAIN[NUMBERS].assign(time=TIMES).melt("time", var_name="tag")
BY_TIME = BY_TAG.sort_values("time", kind="stable")


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def test_a_historians_export_is_pivoted_and_says_so():
    long = pd.read_csv(SAVED / "long-table.csv")
    wide = long.pivot(index="Timestamp", columns="Tag", values="Value")
    data, notes = read("long-table.csv")
    assert data.shape == (60, 6)
    assert_allclose(data[wide.columns], wide)
    assert "long table, so it was pivoted" in notes
    done = run("fit", SAVED / "long-table.csv", "purity ~ .")
    assert "Observations: 60" in prose(done.stdout)
    assert "pivoted" in done.stderr


FORMS = {
    "by tag": csv(BY_TAG),
    "by time": csv(BY_TIME),
    "tag first": csv(BY_TAG[["tag", "time", "value"]]),
    "no header": csv(BY_TIME, header=False),
    "a title and decimal commas": "Export 7\n\n" + csv(BY_TIME, sep=";", decimal=","),
    "units and a status": csv(BY_TIME.assign(unit=BY_TIME.tag.str[0], status="Good", quality=192)),
    "a row counter": BY_TIME.rename(columns={"value": "PV"}).to_csv(),
    "date and time apart": csv(
        BY_TIME.assign(day=BY_TIME.time.dt.date, time=BY_TIME.time.dt.strftime("%I %p"))
    ),
    "overlapping exports": csv(pd.concat([BY_TIME[:40], BY_TIME[20:]])),
    "a laboratory's": csv(PLAIN.melt("sample", var_name="analyte", value_name="conc")),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_wide_table(form, from_text):
    assert_plain(from_text(FORMS[form])[0])


@pytest.mark.parametrize("first", ["", "Bad"])
def test_the_responses_first_reading_may_be_no_number(first, from_text):
    text = csv(BY_TIME).replace(f"purity,{PLAIN.purity[0]}\n", f"purity,{first}\n", 1)
    data, _ = from_text(text, na="Bad")
    assert_plain(data[1:], PLAIN[NUMBERS][1:].reset_index(drop=True))


def test_other_formats_are_pivoted_too(tmp_path):
    BY_TIME.to_excel(tmp_path / "t.xlsx", index=False)
    BY_TIME.to_parquet(tmp_path / "t.parquet")
    for name in ("t.xlsx", "t.parquet"):
        assert_plain(read(tmp_path / name)[0])


@given(SEEDS)
@settings(max_examples=15)
def test_any_size_and_order_with_readings_lost(tmp_path_factory, seed):
    """The response may first appear far below the rows in which the header is sought."""
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("t") / "t.csv"
    n, p = rng.permutation([rng.integers(8, 20), rng.integers(8, 300)])
    times = pd.date_range("2024-01-01", periods=n, freq="min").astype(str)
    wide = pd.DataFrame(rng.normal(size=(n, p)).round(3), times).add_prefix("T")
    wide = wide.mask(rng.random(wide.shape) < 0.05).assign(purity=rng.normal(size=n).round(3))
    long = wide.reset_index(names="time").melt("time").dropna()
    long = [long, long.sort_values("time"), long.sample(frac=1, random_state=0)][seed % 3]
    long[rng.permutation(long.columns)].to_csv(path, index=False)
    data = read(path)[0].set_index("time")
    assert_allclose(data.loc[times, wide.columns], wide)


def test_what_describes_a_row_is_kept_and_a_status_is_pointed_out(from_text):
    status = np.where(np.arange(56) == 9, "Bad", "Good")
    data, notes = from_text(csv(BY_TIME.assign(shift=BY_TIME.time.dt.day, status=status)))
    assert data["shift"].tolist() == TIMES.day.tolist()
    assert "whatever its status: Good (55) and Bad (1)" in notes


def test_what_cannot_be_pivoted_is_refused(from_text):
    with pytest.raises(pf.DataError, match="line 2 and line 58 give one tag two values"):
        from_text(csv(pd.concat([BY_TIME, BY_TIME[:1].assign(value=0)])))
    own_times = BY_TIME.assign(time=BY_TIME.time + pd.to_timedelta(np.arange(56), "s"))
    with pytest.raises(pf.DataError, match=r"long table.*common times"):
        from_text(csv(own_times))


def test_a_table_is_long_only_if_the_response_is_a_tag(from_text):
    for response in ("value", "tag == 'purity' ~ value"):
        assert from_text(csv(BY_TIME), response)[0].shape == (56, 3)


def test_a_saved_model_predicts_a_long_table(tmp_path):
    res = pf.PLS.from_formula("purity ~ temp + flow", PLAIN).fit(2)
    res.save(tmp_path / "m.json")
    BY_TIME.query("tag != 'purity'").to_csv(tmp_path / "new.csv", index=False)
    run("predict", tmp_path / "m.json", tmp_path / "new.csv")
    assert_allclose(pd.read_csv(tmp_path / "new-predictions.csv")["mean"], res.fittedvalues)


def test_the_response_may_have_a_column_of_its_own(from_text):
    long = PLAIN.melt(["sample", "purity"])
    assert_plain(from_text(csv(long))[0])
    renamed = long.rename(columns={"variable": "what", "value": "size"})
    assert_plain(from_text(csv(renamed), "purity ~ temp + ph")[0])
    assert from_text(csv(long), "purity ~ value + variable")[0].shape == (42, 4)
    each_its_own = long.assign(purity=np.arange(42.0) ** 2 % 17)
    assert from_text(csv(each_its_own))[0].shape == (42, 4)


def test_a_rows_own_cell_may_stand_beside_only_one_reading(from_text):
    ages = (BY_TIME.time.dt.hour + 20).where(BY_TIME.tag == "purity")
    assert from_text(csv(BY_TIME.assign(age=ages)))[0]["age"].tolist() == list(TIMES.hour + 20)


def test_a_tag_whose_unit_changes_is_refused(from_text):
    units = BY_TIME.tag.map({"temp": "degC", "ph": "pH", "flow": "m3/h", "purity": "%"})
    units[(BY_TIME.tag == "temp") & (BY_TIME.time > TIMES[8])] = "degF"
    with pytest.raises(pf.DataError, match="'temp' has degC and degF as its unit"):
        from_text(csv(BY_TIME.assign(unit=units)))


def test_tags_that_each_have_their_own_times_must_agree(from_text):
    def export(delay):
        times = {name: TIMES + pd.Timedelta(hours=delay * (name == "ph")) for name in NUMBERS}
        pairs = (pd.DataFrame({f"{n} time": times[n], n: PLAIN[n]}) for n in NUMBERS)
        return csv(pd.concat(pairs, axis=1))

    assert_plain(from_text(export(0))[0])
    with pytest.raises(pf.DataError, match="'temp time' and 'ph time' differ"):
        from_text(export(3))
