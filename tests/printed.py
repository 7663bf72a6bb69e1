"""A summary's tables, read back from their CSV."""

import csv
import io

import pandas as pd


def tables(summary):
    """Each table, as text."""
    for part in summary.tables:
        head, *body = csv.reader(io.StringIO(part.as_csv()))
        rows = [[cell.removeprefix("'") for cell in row] for row in body]
        yield pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], head[1:])


def table(summary, column):
    """The first table with this column, as text."""
    return next(frame for frame in tables(summary) if column in frame)


def facts(summary):
    """The labelled values at the top."""
    return table(summary, "").iloc[:, 0].rename(lambda label: label.removesuffix(":"))


def assert_printed(cells, values):
    """Each cell is its value, to the decimals that it shows. A dot is 0, and a blank is NaN."""
    for cell, value in zip(cells, values, strict=True):
        if cell in (".", ""):
            assert value == 0 if cell else pd.isna(value), (cell, value)
        elif cell.startswith("<"):
            assert value < float(cell[1:]), (cell, value)
        else:
            digits, _, power = cell.removesuffix("%").replace(",", "").partition("e")
            unit = 10.0 ** int(power or 0) / (100 if cell.endswith("%") else 1)
            half = 0.5001 * 10.0 ** -len(digits.partition(".")[2])
            assert abs(float(digits) - value / unit) <= half, (cell, value)
