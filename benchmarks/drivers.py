"""The false share, power, calibration and time of `drivers`, on tables whose truth is known."""

import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import plsformula as pf
from benchmarks import mixed, truths

BANDS = [0.5, 0.7, 0.8, 0.9, 0.97, 1]
SUSIE = """function(x, y) {
  sets <- suppressWarnings(susieR::susie(x, y, L = 12, coverage = 0.9))$sets$cs
  unname(as.list(sets))
}"""


def search(data, formula="y ~ .", groups=None):
    """Return a comparison with the least work beside its drivers."""
    model = pf.VariableSelection.from_formula(formula, data, groups=groups)
    return model.fit(["vip"], options={"pls": {"ncomp": 1}}, outer_cv=None)


def score(findings, drivers):
    """Return the false share, and the power, in which a right finding of k terms counts 1 / k."""
    right = [len(terms) for terms in findings if not set(terms).isdisjoint(drivers)]
    false = 1 - len(right) / len(findings) if len(findings) else 0.0
    return false, sum(1 / size for size in right) / (len(drivers) or np.nan)


def drivers_of(made):
    """Return the columns that have an effect in a `truths.Problem`."""
    return set(made.beta.index[made.beta != 0])


def judge(draw, seed):
    """Return the scores, and each finding's probability, truth and whether its interval covers."""
    made = draw(np.random.default_rng(seed))
    res = search(made.data, groups=made.groups)
    data = made.data.drop(index=res.set_aside)
    rows = []
    for found in res.drivers.itertuples():
        beta = made.beta.reindex(found.terms, fill_value=0)
        covers = np.nan
        if data["y"].dtype.kind == "f":
            # The other terms of a finding move with the first, by as many of their deviations.
            x = data[found.terms].replace(-9999, np.nan)
            slope = np.sign(x.corr().iloc[0]) * x.std() @ beta / x.std().iloc[0]
            covers = found.slope_lower <= slope <= found.slope_upper
        rows.append((found.probability, beta.any(), covers))
    return score(res.drivers["terms"], drivers_of(made)), rows


def judge_mixed(seed, folder):
    """Return a mixed table's traits and scores, and each finding's probability and truth."""
    table = mixed.draw(np.random.default_rng(seed), folder)
    if table is None:
        return None
    drivers = search(table.data, table.formula).drivers
    is_right = [not table.truth.isdisjoint(terms) for terms in drivers["terms"]]
    findings = list(zip(drivers["probability"], is_right, strict=True))
    return table.traits, score(drivers["terms"], table.truth), findings


def print_mixed(seeds, folder, jobs):
    """Print the scores on mixed tables, in all and by trait."""
    judged = Parallel(jobs)(delayed(judge_mixed)(seed, folder) for seed in seeds)
    judged = [each for each in judged if each is not None]
    rows = [(trait, *scores) for traits, scores, _ in judged for trait in ("all", *traits)]
    by_trait = pd.DataFrame(rows, columns=["trait", "false", "power"]).groupby("trait")
    table = by_trait.mean().assign(se=by_trait["false"].sem(), tables=by_trait.size())
    click.echo(table.round(3).to_string())
    findings = [finding for *_, of_table in judged for finding in of_table]
    print_calibration(pd.DataFrame(findings, columns=["stated", "realised"], dtype=float))


def print_calibration(findings):
    """Print the findings' means, in bands of their stated probability."""
    bands = findings.groupby(pd.cut(findings["stated"], BANDS), observed=True)
    click.echo(bands.mean().assign(findings=bands.size()).round(3).to_string())


def susie(draw, seed):
    """Score susieR's 90% sets, on columns whose gaps have the mean."""
    from plsformula.r import session

    made = draw(np.random.default_rng(seed))
    x, y = made.data.drop(columns=["y", made.groups], errors="ignore"), made.data["y"]
    y = y if y.dtype.kind == "f" else 1.0 * (y == "pass")
    sets = session.call(session.robjects().r(SUSIE), x.fillna(x.mean()).to_numpy(), y.to_numpy())
    return score([x.columns[members.astype(int) - 1] for members in sets], drivers_of(made))


def shifted(path, response, runs):
    """Return how often anything is named once the response is moved in time against the columns."""
    data = pd.read_csv(path).select_dtypes("number")
    shifts = (np.linspace(0.15, 0.85, runs) * len(data)).astype(int)
    tables = (data.assign(**{response: np.roll(data[response], k)}) for k in shifts)
    return np.mean([len(search(table, f"`{response}` ~ .").drivers) > 0 for table in tables])


def seconds(data, formula="y ~ ."):
    """Time the findings alone."""
    res, start = search(data, formula), time.perf_counter()
    return len(res.drivers), round(time.perf_counter() - start, 2)


@click.command()
@click.option("--runs", default=100)
@click.option("--seed", default=2027)
@click.option("--jobs", default=1)
@click.option("--data", type=click.Path(path_type=Path), help="The folder of the real tables.")
@click.option(
    "--part", type=click.Choice(["main", "others", "mixed", "susie", "time"]), default="main"
)
def main(runs, seed, jobs, data, part):
    """Print one part of the measurements. "susie" needs rpy2 and R's susieR."""
    designs = truths.SIMULATED | (truths.on_real_columns(data) if data else {})
    designs = truths.OTHERS if part == "others" else designs
    seeds = [[i, seed] for i in range(runs)]
    if part == "mixed":
        print_mixed(seeds, data, jobs)
        return
    if part == "time":
        for n, p in ((50, 10), (500, 100), (200, 20_000)):  # The first loads the compiled code.
            table = pf.simulation.make_data(p=p, n=n, rho=0.9, n_relevant=min(10, p // 2))[0]
            click.echo(f"{n} x {p}: findings, seconds {seconds(table)}")
        if data:
            click.echo(f"gasoline: {seconds(pd.read_csv(data / 'gasoline.csv'), 'octane ~ .')}")
        return
    scores, findings = {}, []
    for name, draw in designs.items():
        if part == "susie":
            scores[name] = np.mean([susie(draw, s) for s in seeds], axis=0)
            continue
        each, rows = zip(*Parallel(jobs)(delayed(judge)(draw, s) for s in seeds), strict=True)
        own = pd.DataFrame([row for run in rows for row in run], columns=range(3), dtype=float)
        error = np.std(each, axis=0)[0] / np.sqrt(runs)
        scores[name] = [*np.mean(each, axis=0), error, own[2].mean()]
        findings.append(own)
    table = pd.DataFrame(scores).T
    table.columns = ["false", "power", "se of false", "coverage"][: table.shape[1]]
    click.echo(pd.concat([table, table.mean().to_frame("mean").T]).round(3).to_string())
    if findings:
        print_calibration(pd.concat(findings).set_axis(["stated", "realised", "coverage"], axis=1))
    if data and part == "main":
        plants = {"kamyr-digester": "Y-Kappa", "distillation_tower": "VapourPressure"}
        for name, response in (plants | {"chem_proc_yield": "yield"}).items():
            click.echo(f"{name}, shifted: {shifted(data / f'{name}.csv', response, runs):.2f}")


if __name__ == "__main__":
    main()
