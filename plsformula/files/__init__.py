"""Read a data file into a DataFrame, allowing for titles, units, totals and other layouts.

The entry point is `reading.read`. The modules, in the order in which a file meets them, are:

1. `formats`. `text` (with `delimited`) and `workbook` present a file as a `grid.Grid` of
   cells. `frames` (with `r_data`) reads the formats that already hold a table, such as Parquet.
   Those skip step 2.
2. `layout`. `grid_to_table` turns a grid into a `table.Table`. It finds the `header`, the table's
   `orientation` and the start of any second table (`sections`), and then calls `samples_in_rows`
   or `samples_in_columns`. Both parse the `body` into `columns`, and leave out the rows that are
   not observations (`non_data`, with `row_labels` and `summary_rows`).
   Then `long_table` recognises a table with one row per reading, and `pivoting` widens it.
3. `meaning`. `spelling` restores labels such as 01 that were parsed as numbers. `quantities`
   converts dates, durations and `missing_codes` such as -9999.

`joining` then brings two tables together by their times, if the results are in a file of their own.

The rules for recognising a layout are our own heuristics, not published methods. What they skip
or reinterpret is therefore recorded in the table's notes, which the user is shown, and the user
can override them with the `options`.
"""
