"""The public models and their results, in the style of statsmodels.

A model, such as `PLS`, holds the data. Its ``fit`` returns a result, which holds a *run*: the
record, from `plsformula.analysis`, of one method's data, folds, options and fit. The classes here
compute little. They check arguments, and pass each question on to `analysis`, `report` or `saving`.

- `model` has what all models share, `pca` its principal components, and `table` the methods.
- `pls`, `lasso`, `stepwise`, `spikeslab` and `calibration` each have one method's classes.
- `results` has what those results share, and `comparison` runs several methods together.
- `base`, `fitted`, `prediction` and `drivers` have the base classes of the results.
- `saved` saves and adapts a model, and has the one that is loaded from a file.
"""

from importlib import import_module

# Importing a method's module registers it. This order is that in which the methods are listed to
# users, so it is a loop, which an import sorter cannot rearrange.
for _module in ("pls", "lasso", "stepwise", "spikeslab", "calibration"):
    import_module(f"{__name__}.{_module}")
