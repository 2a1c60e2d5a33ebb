"""Variables that stand in for each other."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from Orange.data import Variable
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from ..engine.coding import Array, Matrix, dense
from ..engine.errors import InputError

MAX_GROUPED = 10_000


def correlated_groups(x: Matrix, variables: tuple[Variable, ...], threshold: float) -> Array:
    """Groups in which every pair has a Spearman correlation of at least ±`threshold`.

    Variables with over two categories have no order to correlate, and stay alone.
    """
    ordered = np.flatnonzero([not variable.is_discrete or len(variable.values) <= 2 for variable in variables])
    if len(ordered) > MAX_GROUPED:
        raise InputError(f"Correlated variables can be grouped among {MAX_GROUPED:,}, but there are {len(ordered):,}.")
    labels = -1 - np.arange(len(variables))
    if len(ordered) > 1:
        sample = np.random.default_rng(0).permutation(x.shape[0])[:2000]
        ranks = pd.DataFrame(dense((x.tocsr() if sp.issparse(x) else x)[sample][:, ordered])).rank()
        centred = (ranks - ranks.mean()).fillna(0).to_numpy()
        centred = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
        distances = np.maximum(1 - np.abs(squareform(centred.T @ centred, checks=False)), 0)
        labels[ordered] = fcluster(linkage(distances, "complete"), 1 - threshold + 1e-9, "distance")
    return pd.factorize(labels)[0]
