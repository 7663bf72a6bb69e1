"""The reader's time and peak memory, over pandas' on the same file.

python -m benchmarks.reading [--large]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

_MEASURE = """
import time, warnings, pandas as pd, plsformula as pf
warnings.simplefilter("ignore")
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before, start = peak(), time.perf_counter()
{call}
print(time.perf_counter() - start, peak() - before)
"""


def table(n, p):
    """Draw numbers with four decimals, the last named y."""
    values = np.random.default_rng(0).normal(50, 10, (n, p)).round(4)
    return pd.DataFrame(values, columns=[*(f"x{j}" for j in range(p - 1)), "y"])


def historian(n):
    """Add time stamps, labels and gaps."""
    data = table(n, 20)
    data.insert(0, "time", pd.date_range("2024-01-01", periods=n, freq="min").astype(str))
    return data.assign(y=data["y"].where(data.index % 10 == 0), line=np.resize(["A", "B"], n))


def files(folder, large):
    """Yield a name, a file, and the call that reads it with pandas."""
    path, book = folder / "t.csv", folder / "t.xlsx"
    plain = f"pd.read_csv({str(path)!r})"
    shapes = [(500_000, 20), (3_000_000, 3), (400, 20_000), *[(3_000_000, 20)] * large]
    for shape in shapes:
        table(*shape).to_csv(path, index=False)
        yield "{:,} x {:,}".format(*shape), path, plain
    historian(400_000).to_csv(path, index=False)
    yield "Time stamps, labels and gaps", path, plain
    historian(400_000).iloc[:, :-1].to_csv(path, index=False, sep=";", decimal=",")
    yield "Semicolons, and gaps in the last column", path, plain[:-1] + ", sep=';', decimal=',')"
    table(200, 20_000).iloc[:, ::-1].rename(index="S{}".format).T.to_csv(path)
    yield "Samples in columns", path, plain
    table(30_000, 20).to_excel(book, index=False)
    yield "A workbook", book, f"pd.read_excel({str(book)!r}, engine='calamine')"


def measure(call):
    """Return the best of three runs' seconds, and of their added peak memory."""
    command = [sys.executable, "-c", _MEASURE.format(call=call)]
    return np.array([subprocess.check_output(command).split() for _ in range(3)], float).min(axis=0)


def main():
    """Print a row for each file."""
    with tempfile.TemporaryDirectory() as folder:
        for name, path, peer in files(Path(folder), "--large" in sys.argv):
            ours = measure(f"pf.read({str(path)!r}, 'y')")
            time, memory = ours / measure(peer)
            size = path.stat().st_size / 1e6
            print(f"| {name} | {size:.0f} MB | {ours[0]:.1f} s | {time:.1f} | {memory:.1f} |")


if __name__ == "__main__":
    main()
