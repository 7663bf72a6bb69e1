"""Small plant tables, each with one lesson. A docstring gives the right answer for `y ~ .`.

The columns `idle0` to `idle4` never matter. Each function takes a Generator.
"""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter


def slow(rng: Generator, n: int, persistence: float) -> np.ndarray:
    """Draw a stationary autoregression with a variance of 1."""
    return lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], rng.normal(size=n + 2000))[
        2000:
    ]


def table(
    rng: Generator, persistence: float = 0.0, every: str | None = None, **columns: np.ndarray
) -> pd.DataFrame:
    """Add the idle columns and, if the time between rows is given, a column of dates."""
    n = len(columns["y"])
    clock = {"time": pd.date_range("2024-01-01", periods=n, freq=every)} if every else {}
    return pd.DataFrame(clock | columns | {f"idle{j}": slow(rng, n, persistence) for j in range(5)})


def _with_feed(rng: Generator, effect: np.ndarray, **columns: np.ndarray) -> pd.DataFrame:
    feed = rng.normal(50, 2, len(effect))
    return table(
        rng,
        **columns,
        feed=feed,
        y=90 + effect + 0.25 * (feed - 50) + rng.normal(0, 0.5, len(effect)),
    )


def optimum(rng: Generator) -> pd.DataFrame:
    """Make a table in which temp peaks at 180, and feed acts at 0.25 per unit."""
    temp = rng.normal(180, 5, 500)
    return _with_feed(rng, -0.1 * (temp - 180) ** 2, temp=temp)


def overshoot(rng: Generator) -> pd.DataFrame:
    """Make a table in which temp peaks at 183, and feed acts."""
    temp = rng.normal(180, 5, 500)
    return _with_feed(rng, -0.05 * (temp - 183) ** 2, temp=temp)


def threshold(rng: Generator) -> pd.DataFrame:
    """Let moisture do nothing up to 12.5 and then cost 8 per unit, beside feed."""
    moisture = rng.normal(11.2, 1, 500)
    return _with_feed(rng, -8 * (moisture - 12.5).clip(0), moisture=moisture)


def cliff(rng: Generator) -> pd.DataFrame:
    """Let moisture cost 10 in the 4% of rows above 13, beside feed. Those rows are no faults."""
    moisture = rng.normal(11.2, 1, 500)
    return _with_feed(rng, -10.0 * (moisture > 13), moisture=moisture)


def upset(rng: Generator) -> pd.DataFrame:
    """Let twelve spikes of sulphur cause twelve bad days, beside feed."""
    sulphur = rng.normal(2, 0.3, 700)
    sulphur[rng.choice(700, 12, replace=False)] = rng.normal(40, 4, 12)
    return _with_feed(rng, -0.4 * (sulphur - 5).clip(0), sulphur=sulphur)


def interaction(rng: Generator) -> pd.DataFrame:
    """Let temp and press act only together, beside feed."""
    temp, press = rng.normal(180, 5, 500), rng.normal(10, 1, 500)
    return _with_feed(rng, 0.4 * (temp - 180) * (press - 10), temp=temp, press=press)


def slope_by_grade(rng: Generator) -> pd.DataFrame:
    """Let grade act, and temp at +1 per unit in grade A and -1 in B."""
    is_b, temp = rng.integers(0, 2, 600), rng.normal(180, 2, 600)
    y = 50 + 5 * is_b + (1 - 2 * is_b) * (temp - 180) + rng.normal(0, 0.5, 600)
    return table(rng, grade=np.where(is_b, "B", "A"), temp=temp, y=y)


def coded_grades(rng: Generator) -> pd.DataFrame:
    """Let grade act, whose numbers are product codes, and temp at -0.5 per unit, but not speed.

    Without the column `grade`, the slope of temp is still -0.5, and the three states are mentioned.
    """
    grade, offset = rng.integers(0, 3, 600), rng.normal(0, 1.5, 600)
    speed = np.array([100, 140, 120])[grade] + rng.normal(0, 3, 600)
    y = 50 + 10 * grade - 0.5 * offset + rng.normal(0, 0.5, 600)
    return table(
        rng,
        temp=170 + 10 * grade + offset,
        speed=speed,
        grade=np.array([4010, 7200, 5150])[grade],
        y=y,
    )


def noisy_sensor(rng: Generator) -> pd.DataFrame:
    """Let temp act at 2 per unit. It moves slowly, and its transmitter adds noise."""
    true = slow(rng, 1500, 0.99)
    y = 90 + 2 * true + 0.5 * slow(rng, 1500, 0.95)
    return table(rng, 0.9, "min", temp=180 + true + rng.normal(0, 0.3, 1500), y=y)


def tank(rng: Generator) -> pd.DataFrame:
    """Let temp act at 2 per unit in the end, through a tank with a time constant of 15 rows."""
    temp, kept = slow(rng, 1500, 0.995), np.exp(-1 / 15)
    y = 90 + 2 * lfilter([1 - kept], [1, -kept], temp) + rng.normal(0, 0.05, 1500)
    return table(rng, 0.9, "min", temp=180 + temp, y=y)


def ageing(rng: Generator) -> pd.DataFrame:
    """Let temp act at 0.3 per unit. y also falls by 6, and age cannot be told from time itself."""
    age, temp = np.arange(700.0), slow(rng, 700, 0.7)
    return table(
        rng,
        0.7,
        "D",
        age=age,
        temp=180 + temp,
        y=90 - 6 * age / 700 + 0.3 * temp + 0.5 * slow(rng, 700, 0.8),
    )


def turnaround(rng: Generator) -> pd.DataFrame:
    """Let feed act at 0.5 per unit, and the slope of temp turn from +1 to -1 at row 400."""
    temp, feed = slow(rng, 800, 0.7), slow(rng, 800, 0.7)
    y = 90 + np.where(np.arange(800) < 400, 1, -1) * temp + 0.5 * feed + rng.normal(0, 0.4, 800)
    return table(rng, 0.7, "4h", temp=180 + temp, feed=50 + feed, y=y)


def computed(rng: Generator) -> pd.DataFrame:
    """Let temp and catalyst act. tonnes is computed from y and feed, and feed does nothing.

    No data can show which column was computed. So the answer opens by saying that y follows almost
    exactly from tonnes and feed, and gives the formula without tonnes.
    """
    temp, catalyst, feed = rng.normal(180, 5, 400), rng.normal(2, 0.2, 400), rng.normal(100, 8, 400)
    y = 85 + 0.3 * (temp - 180) + 5 * (catalyst - 2) + rng.normal(size=400)
    return table(
        rng, temp=temp, catalyst=catalyst, feed=feed, tonnes=(y * feed / 100).round(2), y=y
    )


def controlled(rng: Generator) -> pd.DataFrame:
    """Let a controller open valve when y is high, which lowers y. valve reacts to y."""
    upsets, valve, y = slow(rng, 1500, 0.9), np.zeros(1500), np.zeros(1500)
    for t in range(1, 1500):
        y[t] = upsets[t] - valve[t - 1] + rng.normal(0, 0.2)
        valve[t] = 0.7 * valve[t - 1] + 0.5 * y[t] + rng.normal(0, 0.05)
    return table(rng, 0.8, "min", valve=50 + valve, y=120 + y)


def tags_and_lab(rng: Generator) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Tags by the minute, and a lab result about every four hours, on its own time stamps.

    temp acts at 1 per unit, as its mean over 30 to 90 minutes earlier. feed acts at -0.5 per unit,
    20 minutes earlier.
    """
    n = 20 * 24 * 60
    temp, feed = pd.Series(slow(rng, n, 0.99)), pd.Series(slow(rng, n, 0.99))
    y = 90 + temp.shift(30).rolling(60).mean() - 0.5 * feed.shift(20) + rng.normal(0, 0.2, n)
    tags = table(rng, 0.99, "min", temp=180 + temp, feed=50 + feed, y=y)
    lab = tags[["time", "y"]].iloc[
        np.arange(200, n - 30, 240) + rng.integers(-20, 20, len(range(200, n - 30, 240)))
    ]
    return tags.drop(columns="y"), lab.assign(time=lab.time + pd.Timedelta("17s")).reset_index(
        drop=True
    )
