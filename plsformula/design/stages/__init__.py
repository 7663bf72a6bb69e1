"""The stages by which ``design.pipeline`` turns a table and a formula into a `Dataset`.

``working_table``
    Takes the subset, orders the rows in time, and adds lags and preprocessed spectra as columns.
``screening``
    Classifies the columns, and leaves out those that cannot be predictors.
``missing_rows``
    Decides which rows are dropped for missing values.
``encoding``
    Turns the responses, predictors and covariates into arrays of numbers.
``formula_warnings``
    Lists the ways in which the formula may not mean what the user intended.
"""
