"""Bring a laboratory's results and a plant's log together, by their time stamps.

The log's columns are its *tags*, and it has many rows for each result. `timed` reads the times of
either table, `widening` gives a long table a column for each tag, and `join` is the entry point.
"""
