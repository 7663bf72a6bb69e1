"""A report, read back as its reader sees it."""

from html.parser import HTMLParser

import pandas as pd

RESAMPLES = 10


class Page(HTMLParser):
    """The `text`, `headings`, `paragraphs`, `tags`, `addresses` and tables of a result's report."""

    def __init__(self, result, folder):
        super().__init__()
        self.tags, self.addresses, self.text, self.headings = [], [], "", ""
        self.tables, self.paragraphs, self.open = [], [], None
        result.save_report(folder / "report.html", n_resamples=RESAMPLES)
        self.feed((folder / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("th", "td", "p"):
            self.open = self.paragraphs if tag == "p" else self.tables[-1][-1]
            self.open.append("")

    def handle_endtag(self, tag):
        if tag in ("th", "td", "p"):
            self.open = None

    def handle_data(self, data):
        self.text += data
        self.headings += data if self.tags[-1:] == ["h2"] else ""
        if self.open is not None:
            self.open[-1] += data

    def table(self, column):
        """The table with this column, by its rows' names."""
        ((head, *body),) = (rows for rows in self.tables if column in rows[0])
        return pd.DataFrame(body, columns=head).set_index(head[0])

    @property
    def drivers(self):
        """What the first table says, by driver."""
        return self.table("How sure").set_axis(["sure", "does"], axis=1)

    def paragraph(self, start):
        (found,) = (text for text in self.paragraphs if text.startswith(start))
        return found
