"""The stage in which the kernels for resampling, distances and segments are compiled."""

import numpy as np

from ..engine.compiling import Stage
from .bilinear import blend
from .outlines import Outline
from .segment_kernels import add_moments, find_runs, fit_boxes, group_ends


def measuring() -> None:
    none, numbers, pairs = np.zeros(0), np.zeros(0, np.int64), np.zeros((0, 2), np.int64)
    for kind in (np.float32, np.float64):
        blend(np.zeros((1, 1, 1), kind), none, none)
        add_moments(np.zeros((1, 1), kind), pairs, numbers, np.zeros((0, 4)))
    Outline(np.zeros((1, 2)), np.zeros(1)).distances(np.zeros((1, 2)))
    find_runs(np.zeros((2, 2)), pairs, none, none)
    group_ends(pairs, numbers, numbers, pairs)
    fit_boxes(pairs, numbers, pairs, numbers, none)


MEASURING = (Stage(measuring),)
