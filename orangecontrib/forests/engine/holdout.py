"""Setting rows aside: in proportion to the target, and never parting a group."""

import numpy as np
import scipy.sparse as sp

from .coding import Array


def hold_out(y: Array, classifies: bool, groups: Array | None, share: float, seed: int) -> Array:
    """For each row, whether it is held out. No class is held out entirely."""
    random = np.random.default_rng(seed)
    units = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
    n_units = units.max() + 1
    if classifies:
        rows_by_class = sp.csr_array((np.ones(len(y)), (units, y.astype(np.intp))))
        strata = y.astype(np.intp) if groups is None else rows_by_class.argmax(axis=1).ravel()
    else:  # tenths of the target
        means = np.bincount(units, y) / np.bincount(units)
        strata = np.argsort(np.argsort(means, kind="stable")) * 10 // n_units

    # Every so many units, from a random start, of the shuffled strata laid end to end.
    order = np.lexsort((random.random(n_units), strata))
    n_held = min(max(1, round(share * n_units)), n_units - 1)
    held = np.zeros(n_units, np.bool_)
    held[order[((np.arange(n_held) + random.random()) * n_units / max(n_held, 1)).astype(np.intp)]] = True
    if classifies:
        if groups is not None:  # groups are few, so a class could easily go unvalidated
            first = order[np.unique(strata[order], return_index=True)[1]]
            held[first[np.bincount(strata, held)[strata[first]] == 0]] = True
        for label in np.flatnonzero(rows_by_class.T @ ~held == 0):
            held[units[y == label][:1]] = False
    return held[units]
