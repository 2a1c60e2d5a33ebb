"""Regions of the data in which different members of a super model are best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from Orange.data import Variable

from ..engine.coding import Array, Matrix, dense
from ..engine.work import Progress, silent

_N_CUTS = 32
_SMALLEST_SHARE, _FEWEST_ROWS = 0.05, 20


@dataclass(frozen=True)
class Cut:
    """Parts a region in two. Its rows at or above `value`, or of that category, form a new one."""

    region: int
    place: int  # of the variable
    value: float
    is_category: bool

    def takes(self, values: Array) -> Array:
        return values == self.value if self.is_category else values >= self.value

    def describe(self, variable: Variable, taken: bool) -> str:
        if self.is_category:
            return f"{variable.name} {'is' if taken else 'is not'} {variable.str_val(self.value)}"
        value = variable.str_val(self.value) if variable.is_time else f"{self.value:.10g}"
        return f"{variable.name} {'≥' if taken else '<'} {value}"


def region_numbers(cuts: Sequence[Cut], x: Matrix) -> Array:
    """Each row's region. A missing value stays below a threshold, and outside a category."""
    numbers = np.zeros(x.shape[0], np.intp)
    for new, cut in enumerate(cuts, 1):
        numbers[(numbers == cut.region) & cut.takes(dense(x[:, [cut.place]]).ravel())] = new
    return numbers


def describe_regions(cuts: Sequence[Cut], variables: Sequence[Variable]) -> list[str]:
    rules: list[list[str]] = [[]]
    for cut in cuts:
        rules.append([*rules[cut.region], cut.describe(variables[cut.place], True)])
        rules[cut.region].append(cut.describe(variables[cut.place], False))
    return [" and ".join(rule) or "All rows" for rule in rules]


def find_regions(
    x: Matrix, variables: Sequence[Variable], losses: Array, most: int, progress: Progress = silent
) -> list[Cut]:
    """Cuts that part the rows by how the members' `losses` (rows by members) compare: a small regression tree."""
    x = x.tocsc() if sp.issparse(x) else x
    advantages = losses - losses.mean(axis=1, keepdims=True)
    fewest = max(_FEWEST_ROWS, int(_SMALLEST_SHARE * len(losses)))
    # In variances: the best of n cuts gains about 2 ln n by chance alone.
    evidence = 2 * np.log(_N_CUTS * max(len(variables), 1)) + 4

    def best_in(region: int) -> tuple[float, Cut | None]:
        rows = np.flatnonzero(region_numbers(cuts, x) == region)
        centred = advantages[rows] - advantages[rows].mean(axis=0)
        best: tuple[float, Cut | None] = 0.0, None
        needed = evidence * np.square(centred).sum() / len(rows)
        for place, variable in enumerate(variables if len(rows) >= 2 * fewest else ()):
            progress(len(cuts) / most)
            gain, value = _best_cut(dense(x[:, [place]]).ravel()[rows], variable.is_discrete, centred, fewest)
            if gain > max(best[0], needed):
                best = gain, Cut(region, place, value, variable.is_discrete)
        return best

    cuts: list[Cut] = []
    offers = {0: best_in(0)}
    while len(cuts) + 1 < most and (cut := max(offers.values(), key=lambda offer: offer[0])[1]) is not None:
        cuts.append(cut)
        offers |= {region: best_in(region) for region in (cut.region, len(cuts))}
    return _without_idle_cuts(cuts, x, losses)


def _best_cut(values: Array, is_category: bool, centred: Array, fewest: int) -> tuple[float, float]:
    """The fall in the sum of squares, and the threshold or category."""
    known = ~np.isnan(values)
    if not known.any():
        return 0, 0
    present = values[known]
    options = np.unique(present if is_category else np.quantile(present, np.arange(_N_CUTS) / _N_CUTS, method="lower"))
    bins = np.searchsorted(options, present, "right") - 1
    sums = np.column_stack([np.bincount(bins, column, len(options)) for column in (None, *centred[known].T)])
    sums = sums if is_category else sums[::-1].cumsum(axis=0)[::-1]
    taken, left = sums[:, 0], len(values) - sums[:, 0]
    gains = np.square(sums[:, 1:]).sum(axis=1) * len(values) / np.maximum(taken * left, 1)
    gains[np.minimum(taken, left) < fewest] = 0
    return float(gains.max()), float(options[gains.argmax()])


def best_members(cuts: Sequence[Cut], x: Matrix, losses: Array) -> Array:
    numbers = region_numbers(cuts, x)
    return np.column_stack([np.bincount(numbers, column) for column in losses.T]).argmin(axis=1)


def _without_idle_cuts(cuts: list[Cut], x: Matrix, losses: Array) -> list[Cut]:
    """Undo each cut whose two sides were not cut again and have the same best member."""
    for new in range(len(cuts), 0, -1):
        cut, later, best = cuts[new - 1], cuts[new:], best_members(cuts, x, losses)
        if best[cut.region] == best[new] and not any(each.region in (cut.region, new) for each in later):
            renumbered = [Cut(c.region - (c.region > new), c.place, c.value, c.is_category) for c in later]
            cuts = cuts[: new - 1] + renumbered
    return cuts
