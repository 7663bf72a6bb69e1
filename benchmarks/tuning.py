"""How well the Lasso and stepwise regression are tuned."""

import warnings

import click
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit

import plsformula as pf
from benchmarks.speed import fold_labels
from plsformula.simulation.study import PAPER_TUNING

#: Rows, columns, true columns and the noise's standard deviation.
LASSO = [(100, 99, 5, 1.5), (500, 400, 5, 1.5), (1000, 1000, 10, 1.5)]
STEPWISE = [(60, 500, 3, 1), (60, 500, 0, 1), (200, 20, 3, 1), (500, 100, 10, 4), (100, 10, 10, 4)]


def measure(model, options, design, seed):
    """Return the number kept and the true RMSE. Without a model, use LassoCV."""
    n, p, true, sd = design
    rng, beta = np.random.default_rng(seed), 1.0 * (np.arange(p) < true)
    x = rng.standard_normal((n, p))
    y = x @ beta + sd * rng.standard_normal(n)
    folds = PredefinedSplit(fold_labels(pf.PLS(y, x).fit(0))) if model is None else None
    if model is None:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            peer = LassoCV(cv=folds).fit(x, y)
        params = np.append(peer.intercept_, peer.coef_)
    else:
        params = model(y, x).fit(**options).params.to_numpy()
    error = params - np.append(0, beta)
    return np.count_nonzero(params[1:]), np.sqrt(sd**2 + error @ error)


@click.command()
@click.option("--tables", default=60, help="Of each design. The large designs get a twentieth.")
def main(tables):
    """Print a row for each design: mean terms kept and mean true RMSE."""
    click.echo("| Method | Table | True | Default | The paper's tuning | `LassoCV` |")
    for model, designs in ((pf.Lasso, LASSO), (pf.Stepwise, STEPWISE)):
        rivals = [(model, {}), (model, PAPER_TUNING[model.__name__.lower()])]
        rivals += [(None, {})] if model is pf.Lasso else []
        for design in designs:
            n, p, true, _ = design
            seeds, cells = range(tables if n * p < 100_000 else max(tables // 20, 1)), []
            for rival in rivals:
                kept, rmse = np.array([measure(*rival, design, s) for s in seeds]).T
                cells.append(f"{kept.mean():.1f}, {rmse.mean():.2f}")
            click.echo(f"| {model.__name__} | {n:,} x {p:,} | {true} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
