"""Predicting one window of a map. The job pickles, so that windows can be computed anywhere."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from Orange.base import Model
from Orange.data import Domain, Table, Variable

from ..analysis.applicability import Applicability
from ..analysis.models import Cutoff, variables_of
from ..engine.coding import Array, dense
from ..engine.voting import winners
from ..engine.work import Progress, blocks, silent
from ..learners.matching import Reading
from ..learners.model import EnsembleModel, ForestModel
from ..learners.targets import by_target, decided
from .cells import covered
from .distances import Ruler
from .feeds import Coordinate, category_codes, computed
from .grid import Grid, Window
from .sampling import read_window
from .stack import Band
from .writing import Product

_VALUES_AT_ONCE = 2**20


class Piece(NamedTuple):
    cells: list[Array]  # for each product, bands by cells
    counts: Counter[tuple[str, str]]  # of cells, by what and by which variable


#: Runs `job(window)` for each window, and yields the results in order. It calls `progress` often.
WindowRunner = Callable[["MapJob", Sequence[Window], Progress], Iterator[Piece]]


@dataclass(frozen=True)
class MapJob:
    model: Model
    grid: Grid
    feeds: Mapping[Variable, Band | Ruler | Coordinate | float]
    #: In this order: the prediction, each of `levels`, the probabilities, and what `applicability` gives.
    products: Sequence[Product]
    levels: Sequence[float] = ()
    probabilities: bool = False
    cutoff: Cutoff | None = None
    applicability: Applicability | None = None
    area: Array | None = None  # polygons in the grid's columns and rows

    def __call__(self, window: Window, check: Progress = silent) -> Piece:
        piece = Piece([product.blank(window.height * window.width) for product in self.products], Counter())
        valid = np.ones(window.height * window.width, np.bool_) if self.area is None else self._in_area(window)
        if not valid.any():
            return piece
        bands = {variable: feed for variable, feed in self.feeds.items() if isinstance(feed, Band)}
        layers = dict(zip(bands, read_window(bands.values(), self.grid, window, progress=check), strict=True))
        for layer in layers.values():
            valid &= ~np.isnan(layer)
        cells = np.flatnonzero(valid)
        widest = max(len(self.feeds), *(len(product.variables) for product in self.products))
        for some in blocks(len(cells), min(2**16, _VALUES_AT_ONCE // widest + 256)):
            check(0)
            first, last = cells[some][[0, -1]]
            where = slice(first, last + 1) if last - first == some.stop - some.start - 1 else cells[some]
            x, unseen = self._inputs(window, cells[some], {v: layer[where] for v, layer in layers.items()}, check)
            for product, filled, columns in zip(
                self.products, piece.cells, self._predict(x, unseen, piece, check), strict=True
            ):
                product.fill(filled, where, columns)
        piece.counts["predicted", ""] = len(cells)
        return piece

    def _in_area(self, window: Window) -> Array:
        (top, bottom), (left, right) = window.ranges
        boxes = shapely.bounds(self.area)
        near = (boxes[:, 0] <= right) & (boxes[:, 2] >= left) & (boxes[:, 1] <= bottom) & (boxes[:, 3] >= top)
        return covered(list(np.asarray(self.area)[near]), window).ravel()

    def _inputs(
        self, window: Window, cells: Array, layers: Mapping[Variable, Array], check: Progress
    ) -> tuple[Array, dict[Variable, Array]]:
        """Cells by `feeds`, and the cells whose category a variable does not list."""
        x, unseen = np.empty((len(cells), len(self.feeds)), order="F"), {}
        for place, (variable, feed) in enumerate(self.feeds.items()):
            if isinstance(feed, float):
                x[:, place] = feed
            elif not isinstance(feed, Band):
                centres = self.grid.centres(cells // window.width + window.row, cells % window.width + window.column)
                x[:, place] = computed(feed, *centres, self.grid.crs, check)
            elif variable.is_discrete:
                x[:, place] = category_codes(feed, variable, layers[variable])
                unseen[variable] = np.isnan(x[:, place])
            else:
                x[:, place] = layers[variable]
        return x, unseen

    def _predict(
        self, x: Array, foreign: dict[Variable, Array], piece: Piece, check: Progress
    ) -> Iterator[Sequence[Array]]:
        """The columns of each product in turn."""
        model, variables = self.model, variables_of(self.model)
        if tuple(self.feeds) != variables:
            x = dense(Table.from_numpy(Domain(list(self.feeds)), x).transform(Domain(variables)).X)
            x = np.where(np.isinf(x), np.nan, x)  # as where a band ratio divides by zero
        unseen = {variables.index(v): rows for v, rows in foreign.items() if v in variables and rows.any()}
        if isinstance(model, EnsembleModel):
            unseen = model.unseen(Reading(x, unseen))
        for variable, rows in (foreign | {variables[place]: rows for place, rows in unseen.items()}).items():
            piece.counts["unseen", variable.name] += int(rows.sum())

        if (
            isinstance(model, ForestModel)
            and model.domain.has_discrete_class
            and not (self.probabilities or self.cutoff)
        ):
            predictions, probabilities = (
                [winners(model.packed, model.preprocess(x), model.n_jobs, check)],
                list[Array](),
            )
        else:
            predictions, probabilities = _outputs(model, x, check)
        if self.cutoff is not None:
            predictions = [self.cutoff.decide(probabilities[self.cutoff.positive])]
        yield predictions
        if self.levels:
            yield from model.quantiles(x, self.levels, check).reshape(len(x), -1, len(self.levels)).transpose(2, 1, 0)
        if self.probabilities:
            yield probabilities
        if self.applicability is not None:
            columns = self.applicability.assess(x, unseen, 1, check)
            for variable, count in zip(
                variables, np.bincount(columns[-1], minlength=len(variables) + 1)[1:], strict=True
            ):
                piece.counts["out of range", variable.name] += int(count)
            if len(columns) > 1:
                piece.counts["applicable", ""] += int(columns[1].sum())
            yield from ([column] for column in columns)


def _outputs(model: Model, x: Array, check: Progress) -> tuple[list[Array], list[Array]]:
    """A column for each target, and one for each class."""
    targets = model.domain.class_vars
    if isinstance(model, EnsembleModel):
        parts = list(zip(targets, by_target(model.outputs(x, check), targets), strict=True))
        predictions = [decided(each, target) for target, each in parts]
        return predictions, [column for target, each in parts if target.is_discrete for column in each.T]
    table = Table.from_numpy(Domain(variables_of(model), targets), x, np.full((len(x), len(targets)), np.nan))
    if not model.domain.has_discrete_class:
        return list(np.reshape(model(table), (len(x), -1)).T), []
    values, shares = model(table, model.ValueProbs)
    return [values], list(shares.T)
