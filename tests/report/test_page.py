import base64
from html.parser import HTMLParser

import numpy as np
import pytest

import plsformula as pf
from plsformula.report.files import write_whole
from tests.tables import fit, noise, plain


class Page(HTMLParser):
    def __init__(self, result, folder):
        super().__init__()
        self.tags, self.addresses, self.text, self.headings = [], [], "", ""
        result.save_report(folder / "report.html", n_resamples=5)
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data
        self.headings += data if self.tags[-1:] == ["h2"] else ""


def test_a_comparison_page(tmp_path):
    data = plain(80).assign(copy=lambda d: d.b + 0.01 * d.c, id=[f"r{i}" for i in range(80)])
    data = data.rename(columns={"a": "<b>x</b><script>"})
    data.loc[3, "y"], data.loc[9, "c"] = np.nan, 9
    page = Page(pf.VariableSelection.from_formula("y ~ .", data).fit(rng=42), tmp_path)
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
    assert "Mostly because of9" in "".join(page.text.split("\n")).replace("  ", "")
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
    res = pf.VariableSelection.from_formula("y ~ .", noise(40, 20, 1)).fit(outer_cv=None)
    assert "little or no better than the average" in Page(res, tmp_path).text


def test_files_are_written_whole_or_not_at_all(tmp_path):
    (tmp_path / "old").write_text("before")
    with pytest.raises(UnicodeError):
        write_whole({tmp_path / "old": "after", tmp_path / "new": "\ud800"})
    with pytest.raises(ValueError, match="folder does not exist"):
        write_whole({tmp_path / "old": "after", tmp_path / "no" / "new": ""})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "before")]
