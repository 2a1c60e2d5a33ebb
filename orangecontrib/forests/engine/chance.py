"""Random numbers inside kernels."""

from .coding import Array
from .jit import inlined, signed, unsigned

STRIDE = unsigned(0x9E3779B97F4A7C15)


@inlined
def draw(state: Array, bound: int) -> int:
    """A number below `bound`, which is at most 2**28, by the SplitMix64 generator."""
    state[0] += STRIDE
    return scramble(state[0], bound)


@inlined
def scramble(state: int, bound: int) -> int:
    z = (state ^ state >> unsigned(30)) * unsigned(0xBF58476D1CE4E5B9)
    z = (z ^ z >> unsigned(27)) * unsigned(0x94D049BB133111EB)
    return signed((z >> unsigned(28)) * unsigned(bound) >> unsigned(36))
