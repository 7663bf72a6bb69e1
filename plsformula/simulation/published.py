"""The cases and results that Chong and Jun (2005) printed."""

from importlib.resources import files

import pandas as pd

FACTORS = ["coefficients", "location", "p", "rho", "k"]
#: The columns of each of the paper's tables, and its subject.
TABLES = {
    2: (["g_vip", "g_lasso", "g_stepwise"], "mean G"),
    3: (["rmse_pls", "rmse_lasso", "rmse_stepwise"], "mean in-sample RMSE"),
    4: (["top10_vip", "top10_beta"], "relevant predictors among the top 10"),
    5: (["cutoff"], "mean best VIP cutoff"),
}


def published() -> pd.DataFrame:
    """Return Tables 2 to 5 of Chong and Jun (2005), with a row for each of the 108 cases."""
    with files(__package__).joinpath("published.csv").open(encoding="utf-8") as source:
        return pd.read_csv(source, comment="#")


def paper_cases() -> pd.DataFrame:
    """Return the 108 cases, with a column for each argument of `make_data` that varies."""
    return published()[FACTORS]
