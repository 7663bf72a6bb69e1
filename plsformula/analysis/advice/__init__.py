"""Answers from the drivers' model to two questions: what to set, and why a period was different.

Both are about *variables*, which are the columns of the user's table. One variable may feed many
columns of the model: its line, its shapes, its lags and the formula's functions of it.

- `variables` traces the model's columns back to the variables, and computes them for other rows.
- `surface` gives the response at any settings of some variables.
- `levers` says how far each variable may be moved, `optimum` which of them are, and `search` finds
  their best settings.
- `outcome` turns the posterior there into an expected response. Its interval allows for the
  `discrepancy` between the model and the truth.
- `periods` reads which rows the user means, and `explanation` compares two sets of them: their
  variables by `changes`, and the model's columns by `column_means`.
"""
