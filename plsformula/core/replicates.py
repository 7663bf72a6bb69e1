"""Rows that measure one sample again. A model that sees one of them knows the others."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plsformula.core.arrays import Floats, Ints, reciprocal
from plsformula.core.classes import codes_of, is_categorical
from plsformula.core.excerpt import Excerpt, excerpt, group_means, row_codes, spread_over, within

#: The most rows that are compared with each other.
MOST_ROWS = 20_000
#: Fewer samples than this cannot be told from a few operating regimes, unless they are set points.
FEWEST_SAMPLES = 5

_MOST_REPLICATES, _SHORTEST_CAMPAIGN = 30, 10
_PROBES, _JUDGED_ROWS = 40, 1000
_BLOCK_CELLS = 1 << 20
#: Spectra of one shape whose size varies by more than this share are dilutions, and not scans.
_WIDEST_GAIN = 0.3
#: Minus the log of the chance of so wide a gap around a clique: of many, and of one alone.
_SURPRISING, _CERTAIN = 4.0, 20.0


def find_replicates(
    x: Floats, y: Floats, columns: Excerpt | None, factors: Sequence[Ints] = ()
) -> Ints | None:
    """Give each sample's rows one code, or return None if no sample was measured twice.

    The runs of a designed experiment share settings, but are samples in their own right. So are
    the rows of a level of one of the `factors`, which the model can learn.
    `columns` is the excerpt of all the rows. Without it, only exact copies are looked for.
    """
    n = x.shape[1]
    codes = _same_predictors(x, y)
    if columns is not None and n >= 2 * FEWEST_SAMPLES and columns.telling.sum() >= 3:
        found = (_close_predictors(view, y) for view in columns.views)
        codes = _join(codes, min(found, key=lambda c: ((np.bincount(c) == 1).sum(), -c.max())))
    codes = _without_whole_classes(codes, y)
    count = codes.max() + 1
    throughout = FEWEST_SAMPLES <= count <= n / 5
    if columns and not throughout and (campaigns := _campaigns(columns, y)) is not None:
        codes = campaigns
    elif not FEWEST_SAMPLES <= count < n:
        return None
    for levels in factors:
        if columns and _pairs(row_codes(levels[None], codes)) > 0.75 * _pairs(levels):
            inside = replace(columns, z=within(columns.z, levels), levels=0 * columns.levels)
            return find_replicates(x, y, inside)
    return codes


def names_samples(codes: Ints, x: Floats, y: Floats, text: bool) -> bool:
    """Tell whether labels name samples, and not the levels of a factor.

    They do if each one's rows are alike, and the fewer the labels the more so. They do not if the
    response follows a column within large sets, or if they are not `text` and could be readings.
    """
    n, count, sizes = len(codes), len(np.unique(codes)), np.bincount(codes)[codes]
    if not 3 <= count <= n - 3 or _holds_a_class(codes, y):
        return False
    rows = np.lexsort([codes, sizes == 1])[:_JUDGED_ROWS]
    columns, labels, mates = excerpt(x, rows), codes[rows], sizes[rows] - 1
    many, freedom = count**2 >= max(n, FEWEST_SAMPLES**2), len(rows) - len(np.unique(labels))
    if text and many and count >= 10 and row_codes(y, codes).max() == codes.max():
        return bool(columns.telling.any())
    if columns.telling.sum() < 3:
        return False
    probes = spread_over(int((mates > 0).sum()), _PROBES)
    nearest = np.array([_neighbours(view, probes)[1] for view in columns.views])
    closest = np.arange(nearest.shape[2]) < mates[probes, None]
    together = (labels[nearest] == labels[probes, None])[:, closest].mean(axis=1).max()
    dx, dy = within(columns.z[columns.telling], labels), within(y[:, rows], labels)
    unlike = (dx**2).mean() * len(rows) / freedom
    r2 = (dx @ dy.T) ** 2 * reciprocal(np.outer((dx**2).sum(axis=1), (dy**2).sum(axis=1)))
    moving = dy.var(axis=1) / y.var(axis=1)
    chance = r2.size * abs(1 - r2.max()) ** (freedom / 2)  # Of so high a correlation, at most.
    if n > 5 * count and moving.max() > 1e-12 and chance < 1e-3:
        return False
    if many:
        return bool(together > 0.6 or unlike < 0.2 if text else together > 0.9)
    enough = count >= FEWEST_SAMPLES or moving.max() < 0.05
    return bool(text and (unlike < 0.02 or (together > 0.95 and enough)))


def fill_names(codes: Ints, x: Floats) -> Ints:
    """Make a sample of each row without a name, coded -1, unless it is as near one as its scans."""
    n, blank = len(codes), codes < 0
    codes = np.where(blank, n + np.arange(n), codes)
    if not blank.any() or n > MOST_ROWS or not (columns := excerpt(x, np.arange(n))).telling.any():
        return codes
    found = (_neighbours(view, np.arange(n)) for view in columns.views)
    distances, nearest = max(found, key=lambda near: (codes[near[1][:, 0]] == codes).sum())
    close = distances <= distances[codes[nearest] == codes[:, None]].max(initial=0)
    best = nearest[np.arange(n), (close & ~blank[nearest]).argmax(axis=1)]  # Named, if any is.
    scans = blank & close[:, 0]
    return _components(2 * n, codes[scans], codes[best[scans]])[codes]


def _pairs(codes: Ints) -> int:
    return int((np.bincount(codes)[codes] - 1).sum())


def _whole_classes(codes: Ints, y: Floats) -> list[int]:
    """List the groups that hold a whole class, which could not be learnt without them."""
    if not is_categorical(y):
        return []
    classes = codes_of((y - y.min()) / np.ptp(y))
    members = (codes[classes == c] for c in np.unique(classes))
    return [int(own[0]) for own in members if np.ptp(own) == 0]


def _holds_a_class(codes: Ints, y: Floats) -> bool:
    return bool(_whole_classes(codes, y))


def _without_whole_classes(codes: Ints, y: Floats) -> Ints:
    """Break up a group that is a class of like rows, unless it is of the other samples' size."""
    if not (whole := _whole_classes(codes, y)):
        return codes
    sizes = np.bincount(codes)
    usual = np.median(np.delete(sizes, whole)) if len(set(whole)) < len(sizes) else 1
    apart = np.isin(codes, whole) & (sizes[codes] > 2 * usual)
    return np.unique(
        np.where(apart, len(sizes) + np.arange(len(codes)), codes), return_inverse=True
    )[1]


def _same_predictors(x: Floats, y: Floats) -> Ints:
    """Group rows with identical predictors, unless they repeat a setting or agree by chance."""
    n, settings = x.shape[1], row_codes(x)
    count = int(settings.max()) + 1
    if count == n:
        return settings
    columns = excerpt(x, np.unique(settings, return_index=True)[1][spread_over(count, MOST_ROWS)])
    tallies = (np.unique(column, return_counts=True)[1] / len(column) for column in columns.z)
    by_chance = count**2 / 2 * math.prod(tally @ tally for tally in tallies) > 0.01
    designed = columns.is_setting.all() and len(columns.z) < count
    if not (by_chance or designed or np.bincount(settings).max() > max(n / 4, _MOST_REPLICATES)):
        return settings
    whole = row_codes(y, settings)
    copies, repeats = n - whole.max() - 1, whole.max() - settings.max()
    return whole if copies > 4 * repeats and whole.max() + 1 >= 10 else np.arange(n)


def _campaigns(columns: Excerpt, y: Floats) -> Ints | None:
    """Group long runs at a few set points, where most columns that are set change all at once.

    In a designed experiment, by contrast, a factor takes each of its levels in several settings.
    """
    graded = [len(np.unique(column)) > 2 for column in columns.z[columns.is_setting]]
    codes = row_codes(columns.levels[columns.is_setting][graded])
    sizes = np.bincount(codes)
    long = sizes >= _SHORTEST_CAMPAIGN
    if long.sum() < 3 or long[codes].mean() < 0.9 or _holds_a_class(codes, y):
        return None
    jitter = within(columns.z, codes).var(axis=1)
    steps = np.diff(np.sort(group_means(columns.z, codes)[:, long]))
    distinct = steps > 4 * np.sqrt(jitter[:, None] / sizes[long].min() + 1e-12)
    changes_each_time = distinct[jitter < 0.1].mean(axis=1) > 0.6
    return codes if changes_each_time.sum() >= max(3, len(changes_each_time) / 2) else None


def _close_predictors(columns: Excerpt, y: Floats) -> Ints:
    """Group rows that are far closer to each other than to any other row."""
    n = columns.z.shape[1]
    alone, probes = np.arange(n), spread_over(n, _PROBES)
    distances, nearest = _neighbours(columns, probes)
    tied, surprise = _same_response(y, probes, nearest[:, 0]), _widest_gaps(distances)[1]
    if np.mean(surprise > 2 * _SURPRISING) < 0.1 and surprise.max() < _CERTAIN:
        return tied
    distances, nearest = _neighbours(columns, alone)
    size, surprise = _widest_gaps(distances)
    inside = np.arange(nearest.shape[1]) < size[:, None]
    # In a clique every member finds the same rows, and so the same size and sum of positions.
    key = (alone + (nearest * inside).sum(axis=1)) * n + size
    clique = ((key[nearest] == key[:, None]) | ~inside).all(axis=1) & (surprise > _SURPRISING)
    width, isolation = distances[alone, size - 1], distances[alone, size]
    if clique.mean() >= 0.4:  # The table is replicated throughout, so one radius finds the rest.
        typical = np.median(width[clique])
        radius = min(2 * typical, math.sqrt(typical * np.median(isolation[clique])))
        linked = (inside & clique[:, None]) | (distances <= radius)
    else:
        clique &= (surprise > _CERTAIN) & (width < 0.5 * np.median(distances[:, 0]))
        linked = inside & clique[:, None]
    codes = _components(n, np.nonzero(linked)[0], nearest[linked])
    codes = row_codes(columns.levels[~columns.telling], codes)
    if columns.log_gain is not None:
        spread = (within(columns.log_gain, codes) ** 2).sum() / max(n - codes.max() - 1, 1)
        if spread > _WIDEST_GAIN**2:
            return tied
    means = excerpt(group_means(columns.z, codes), np.arange(codes.max() + 1))
    designed = means.is_setting.mean() >= 0.8 and len(means.z) <= codes.max()
    return tied if designed or np.bincount(codes).max() > n / 4 else _join(codes, tied)


def _neighbours(columns: Excerpt, rows: Ints) -> tuple[Floats, Ints]:
    """Return the distances to some rows' nearest others, rising, and which rows those are."""
    telling = slice(None) if columns.telling.all() else columns.telling
    z, gaps = columns.z[telling], columns.gaps[telling]
    n, whole = z.shape[1], not gaps.any()
    most, distances, nearest = min(n - 1, 4 * _MOST_REPLICATES), [], []
    if whole:
        lengths = np.einsum("ij,ij->j", z, z)
    else:
        seen = 1.0 - gaps
        squares = z**2 * seen
    for part in np.array_split(rows, 1 + len(rows) * n // _BLOCK_CELLS):
        if whole:
            block = (lengths + lengths[part, None] - 2 * z[:, part].T @ z) / len(z)
        else:  # Compare two rows on the columns that both have, if those are most.
            block = squares[:, part].T @ seen + seen[:, part].T @ squares
            shared = seen[:, part].T @ seen
            block -= 2 * (z * seen)[:, part].T @ (z * seen)
            block = np.where(2 * shared > len(z), block / np.maximum(shared, 1), 2.0)
        block[np.arange(len(part)), part] = np.inf
        found = np.argpartition(block, most - 1, axis=1)[:, :most]
        order = np.argsort(np.take_along_axis(block, found, axis=1), axis=1, kind="stable")
        nearest.append(np.take_along_axis(found, order, axis=1))
        distances.append(np.take_along_axis(block, nearest[-1], axis=1))
    return np.sqrt(np.maximum(np.vstack(distances), 1e-10)), np.vstack(nearest)


def _widest_gaps(distances: Floats) -> tuple[Ints, Floats]:
    """Return for each row how many neighbours come before its widest gap, and the gap's surprise.

    Among rows scattered in d dimensions, m d log(distance m + 1 / distance m) is exponential with
    mean 1. The neighbours beyond the gap give d.
    """
    most = distances.shape[1]
    m = np.arange(1, most // 4 + 1)
    logs, far = np.log(distances), np.minimum(8 * (m + 1), max(3 * most // 4, m[-1] + 2))
    growth = np.median(logs[:, far - 1] - logs[:, m], axis=0) / np.log(far / (m + 1))
    gaps = logs[:, m] - logs[:, m - 1]
    surprise = np.where(gaps > math.log(1.15), m * gaps / np.maximum(growth, 0.01), 0.0)
    return surprise.argmax(axis=1) + 1, surprise.max(axis=1)


def _same_response(y: Floats, probes: Ints, nearest: Ints) -> Ints:
    """Group rows by their response, if it repeats as neither rounding nor a design would make it.

    Either nearest rows share it far oftener than the next value, or its values are unevenly
    spaced and come in threes, say.
    """
    n, values = y.shape[1], row_codes(y)
    sizes, steps = np.bincount(values), np.diff(np.unique(y[0]))
    if not FEWEST_SAMPLES <= len(sizes) < n or sizes.max() > n / 5 or is_categorical(y):
        return np.arange(n)
    apart = np.abs(values[probes] - values[nearest])
    same, adjacent = (apart == 0).sum(), (apart == 1).sum()
    uneven, usual = steps.max() > 1.5 * steps.min(), np.bincount(sizes).argmax()
    odd = np.count_nonzero(sizes % usual)
    in_sets = (len(sizes) - odd) * math.log(usual) - odd * math.log(len(sizes)) > 10
    shared = same >= max(len(probes) / 4, 2 * adjacent + 5)
    if not (shared or (uneven and in_sets) if len(sizes) >= 10 else uneven and not apart.any()):
        return np.arange(n)
    runs = np.append(0, np.cumsum(np.diff(values) != 0))
    return runs if runs[-1] < 0.7 * n else values


def _join(first: Ints, second: Ints) -> Ints:
    """Merge two groupings, so that rows that share either code share the new one."""
    n = len(first)
    if min(first.max(), second.max()) == n - 1:
        return first
    return np.unique(_components(2 * n, first, n + second)[first], return_inverse=True)[1]


def _components(count: int, starts: Ints, ends: Ints) -> Ints:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)
