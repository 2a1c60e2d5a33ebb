"""Eight numbers at once, for kernels.

numba vectorises a plain loop only behind checks and remainders, which in a node of a dozen rows
cost more than the work. Lanes are LLVM's own vectors, which it fits to any processor. They take
Python's operators, `min`, `max` and `abs`, with each other or with a number on their right.

The functions that kernels import from here are defined and described in `instructions`.
"""

import math

import numpy as np

from .jit import instruction

LANES = 8
LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
WIDE_LANES = 128

load, load_wide, store, take = map(instruction, ["load", "load_wide", "store", "take"])
repeat, repeat_first, first_lanes = map(instruction, ["repeat", "repeat_first", "first_lanes"])
where, convert, view, pack, sums_to_end = map(instruction, ["where", "convert", "view", "pack", "sums_to_end"])
count, total, union, largest, smallest = map(instruction, ["count", "total", "union", "largest", "smallest"])


def aligned_zeros(dtype: type, *shape: int) -> np.ndarray:
    """An array whose lanes do not straddle cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    return buffer[-buffer.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
