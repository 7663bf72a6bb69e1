"""Test errors of `Calibration` on public near-infrared data, and of `adapt` between instruments.

The data belong to their authors and are not in this repository. Give a folder that has these files,
as CSV or gzipped CSV, each with a row for each sample and a column for each wavelength:

=====================  ===========================================================================
gasoline               Kalivas (1997), from R's pls
tecator                Tecator AB, from R's modeldata, with the channels named x_001 to x_100
wheat                  Pedersen and others (2002), from JchemoData.jl, with its column `set`
tablet_1, tablet_2     The IDRC shoot-out of 2002, from R's ChemometricsWithR, with a column `set`
corn_m5, _mp5, _mp6    Cargill's corn on three instruments, from Eigenvector Research
nirsoil                Chimiometrie 2006, from R's prospectr, with its column `train`
cassava                Harvest Plus, from JchemoData.jl, with its column `year`
=====================  ===========================================================================
"""

import time
import warnings
from pathlib import Path

import click
import numpy as np
import pandas as pd

import plsformula as pf

#: The calibrations on which the method was developed.
DEVELOPMENT = [
    ("gasoline", "octane"),
    ("tecator", "fat"),
    ("wheat", "protein"),
    ("tablet_1", "assay"),
    ("corn_m5", "oil"),
    ("corn_m5", "protein"),
    ("corn_m5", "starch"),
    ("nirsoil", "Ciso"),
    ("cassava", "tbc"),
]
#: Other responses and instruments, which were first tried after it was settled.
LATER = [
    ("tecator", "water"),
    ("tecator", "protein"),
    ("tablet_2", "assay"),
    ("corn_m5", "moisture"),
    *[
        (instrument, response)
        for instrument in ("corn_mp5", "corn_mp6")
        for response in ("moisture", "oil", "protein", "starch")
    ],
    ("nirsoil", "Nt"),
    ("nirsoil", "CEC"),
]
#: The first instrument, the second, and the response.
TRANSFERS = [("tablet_1", "tablet_2", "assay"), ("corn_m5", "corn_mp5", "protein")]
N_STANDARDS = 10
#: The sizes of the small tables, and how many of each are drawn from each calibration.
SMALL_SIZES = (30, 45)
N_DRAWS = 10


def read(folder, name, response):
    """Return a file, and the names of its spectrum's columns."""
    data = pd.read_csv(next(folder.glob(f"{name}.csv*"))).dropna(subset=response)
    return data, [column for column in data if column[0].isdigit() or column.startswith("x_")]


def spanning_rows(data, response, count):
    """Return the labels of so many rows, chosen by Kennard and Stone's method."""
    model = pf.PLS.from_formula(f"{response} ~ .", data)
    return model.standards(count)


def split(folder, name, response):
    """Return the training and the test rows, with only the response and the spectrum."""
    data, spectrum = read(folder, name, response)
    if name.startswith("tablet"):
        data = data[data["set"] != "validate"]
    is_training = {
        "gasoline": lambda: data.index < 50,
        "tecator": lambda: data.index < 172,
        "wheat": lambda: data["set"] == "train",
        "tablet": lambda: data["set"] == "calibrate",
        "corn": lambda: data.index.isin(corn_training_rows(folder)),
        "nirsoil": lambda: data["train"] == 1,
        "cassava": lambda: data["year"] <= 2012,
    }[name.split("_")[0]]()
    data = data[[response, *spectrum]]
    return data[is_training], data[~is_training]


def corn_training_rows(folder):
    """Return the 60 of the 80 samples that span the spectra of the instrument m5."""
    data, spectrum = read(folder, "corn_m5", "oil")
    return spanning_rows(data[["oil", *spectrum]], "oil", 60)


def rmse(model, test):
    """Return a model's root mean squared error in the test rows, whose response comes first."""
    return float(np.sqrt(((model.predict(test) - test.iloc[:, 0]) ** 2).mean(skipna=False)))


def calibrate(folder, name, response):
    """Return plain PLS's test error, the others' over it, and their times."""
    training, test = split(folder, name, response)
    formula = f"{response} ~ ."
    plain = rmse(pf.PLS.from_formula(formula, training).fit(), test)
    start = time.perf_counter()
    calibration = pf.Calibration.from_formula(formula, training).fit()
    fitted = time.perf_counter()
    comparison = pf.VariableSelection.from_formula(formula, training).fit()
    compared = time.perf_counter()
    return {
        "rows": len(training),
        "PLS": plain,
        "calibration": rmse(calibration, test) / plain,
        "comparison": rmse(comparison, test) / plain,
        "held-out / test": calibration.performance["rmse"] / rmse(calibration, test),
        "fit, s": fitted - start,
        "comparison, s": compared - fitted,
    }


def small_tables(folder, name, response, size):
    """Return the calibration's test error over plain PLS's, as a mean over samples of the rows."""
    training, test = split(folder, name, response)
    ratios = []
    for seed in range(N_DRAWS):
        rows = training.sample(size, random_state=seed)
        calibration, plain = (
            rmse(kind.from_formula(f"{response} ~ .", rows).fit(), test)
            for kind in (pf.Calibration, pf.PLS)
        )
        ratios.append(calibration / plain)
    return float(np.exp(np.log(ratios).mean()))


def transfer(folder, first, second, response, kind):
    """Return a model's errors and flags on two instruments, before and after it is adapted."""
    training, test = split(folder, first, response)
    other_training, other_test = split(folder, second, response)
    standards = spanning_rows(training, response, N_STANDARDS)
    model = kind.from_formula(f"{response} ~ .", training).fit()
    standardised = model.adapt(other_training.loc[standards], master=training.loc[standards])

    def flagged(model, rows):
        return model.get_prediction(rows).summary_frame()["unusual"].mean()

    return {
        "first": rmse(model, test),
        "second": rmse(model, other_test),
        "corrected": rmse(model.adapt(other_training.loc[standards]), other_test),
        "standardised": rmse(standardised, other_test),
        "its estimate": standardised.performance["rmse"],
        "flagged: first": flagged(model, test),
        "flagged: second": flagged(model, other_test),
        "flagged: standardised": flagged(standardised, other_test),
    }


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder):
    """Print the calibrations' errors over plain PLS's, also for small tables, and the transfers."""
    warnings.simplefilter("ignore", pf.PredictionWarning)
    calibrate(folder, *DEVELOPMENT[0])  # The first fit also loads the compiled code.
    for jobs in (DEVELOPMENT, LATER):
        table = pd.DataFrame({" ".join(job): calibrate(folder, *job) for job in jobs}).T
        ratios = table[["calibration", "comparison", "held-out / test"]]
        table.loc["geometric mean"] = np.exp(np.log(ratios).mean())
        click.echo(table.round(3).to_string(na_rep=""))

    small = pd.DataFrame(
        {
            f"{size} rows": {" ".join(job): small_tables(folder, *job, size) for job in DEVELOPMENT}
            for size in SMALL_SIZES
        }
    )
    small.loc["geometric mean"] = np.exp(np.log(small).mean())
    click.echo(small.round(3).to_string())

    transfers = {
        (job[1], kind.__name__): transfer(folder, *job, kind)
        for job in TRANSFERS
        for kind in (pf.PLS, pf.Stepwise, pf.Calibration)
    }
    click.echo(pd.DataFrame(transfers).T.round(3).to_string())


if __name__ == "__main__":
    main()
