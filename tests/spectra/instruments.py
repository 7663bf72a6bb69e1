"""Simulated near-infrared spectra, and a second instrument on which to measure them."""

import numpy as np
import pandas as pd

NM = np.arange(1000, 1200, 4)
CHANNELS = [f"{nm} nm" for nm in NM]
#: The analyte absorbs at the first of these.
CENTRES = np.array([[1050], [1075], [1150]])


def samples(n, seed, scatter=0.0, shift=0.0, gain=1.0, offset=0.0, noise=0.002):
    """Return spectra and the analyte y. One seed gives the same samples on every instrument."""
    rng = np.random.default_rng(seed)
    amounts = rng.uniform(0, 1, (n, 3))
    y = 10 * amounts[:, 0] + rng.normal(0, 0.05, n)
    bands = np.exp(-0.5 * ((NM + shift - CENTRES) / 12) ** 2)
    matrix = 8 * np.exp(-0.5 * ((NM + shift - 1130) / 20) ** 2)
    x = (amounts @ bands + matrix) * rng.lognormal(0, scatter, (n, 1))
    x = gain * x + offset * np.linspace(1, 2, len(NM))
    x += np.random.default_rng([seed, int(100 * (shift + gain + offset))]).normal(0, noise, x.shape)
    return pd.DataFrame(x, columns=CHANNELS).assign(y=y)


def on_second(n, seed):
    return samples(n, seed, shift=2.0, gain=1.1, offset=0.3)


def independent(kind, data, formula="y ~ .", **model):
    """Build a model without the search for groups and time, which only slows these tests."""
    return kind.from_formula(formula, data, groups=False, time=False, **model)


def rmse(model, data):
    return float(np.sqrt(((model.predict(data) - data["y"]) ** 2).mean()))


def flagged(model, data):
    return model.get_prediction(data).summary_frame()["unusual"].mean()
