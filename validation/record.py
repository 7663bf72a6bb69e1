"""Write R's answers where the tests, which have no R, can read them."""

import json
from pathlib import Path

import numpy as np

from plsformula.r import session
from validation.answers import from_r
from validation.problems import recorded_problems

FOLDER = Path(__file__).parents[1] / "tests" / "r_answers"


def load(name):
    """Return the recorded answers to one problem."""
    record = json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))
    del record["versions"]
    return {quantity: np.array(values) for quantity, values in record.items()}


def main():
    """Record every problem, a quantity to a line, to 12 significant digits."""
    FOLDER.mkdir(exist_ok=True)
    rounded = np.vectorize(lambda value: float(f"{value:.12g}"))
    for name, problem in recorded_problems().items():
        answers = {key: rounded(values).tolist() for key, values in from_r(problem).items()}
        record = {"versions": session.versions(), **answers}
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(v)}" for key, v in record.items())
        (FOLDER / f"{name}.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
        print(f"Recorded {len(answers)} quantities for {name}.")


if __name__ == "__main__":
    main()
