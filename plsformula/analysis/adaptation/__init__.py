"""Adapting a fitted model to another instrument or to a drift, from a few samples, the *standards*.

It needs no training row, so a model from a file can be adapted too.

- `correction` corrects the bias and the slope, from the standards' reference values.
- `standardising` makes the spectra like the first instrument's, from standards measured on both.
- `pairing` tells which rows of those two tables belong together.
- `replicates` tells which rows of one table are scans of the same sample.
- `adapted` has what either returns, and gives it an error estimate and an applicability domain.
"""
