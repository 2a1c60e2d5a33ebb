"""Raster stacks: named bands that know where their cells come from, and hold none."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..learners.matching import match_names
from .crs import Crs
from .grid import Grid, Window, common_grid


class Source(ABC):
    """Layers on one grid: a file, or anything computed from other sources.

    Extraction, maps and the viewer read through `read` alone, from several threads at once.
    A source must pickle, to reach a cluster. Bands are read together when they share the object.
    """

    grid: Grid
    #: Rows and columns that are cheapest to read together.
    block: tuple[int, int] = (256, 256)
    #: What is read, so that no output replaces it.
    files: tuple[Path, ...] = ()

    @abstractmethod
    def read(self, indexes: Sequence[int], window: Window) -> Array:
        """Layers by rows by columns, as float32 or float64 with NaN for NoData. The window is within the grid."""

    def overview(self, factor: float) -> "Source":
        """For display: the same layers with cells up to `factor` times as wide, if those are quicker to read."""
        return self


@dataclass(frozen=True, eq=False)
class Band:
    name: str
    source: Source
    index: int = 0  # among the source's layers
    categorical: bool = False
    labels: Mapping[int, str] = field(default_factory=dict)  # by cell value
    colours: Mapping[int, tuple[int, int, int]] = field(default_factory=dict)
    channel: str = ""  # "red", "green" or "blue" in a colour image

    @property
    def grid(self) -> Grid:
        return self.source.grid

    def label(self, value: float) -> str:
        return self.labels.get(int(value), number_label(value)) if value == int(value) else number_label(value)


def number_label(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:.7g}"


def unique_names(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with _2, _3, ... after those that came before. Letter case tells no two apart, as in GIS files."""
    names, used = list(names), {name.casefold() for name in taken}
    wanted, result = {name.casefold() for name in names}, []
    for name in names:
        free, number = name, 1
        while free.casefold() in used or (number > 1 and free.casefold() in wanted):
            number += 1
            free = f"{name}_{number}"
        used.add(free.casefold())
        result.append(free)
    return result


class RasterStack:
    """Bands with distinct names. They may differ in coordinate system, cell size and extent."""

    def __init__(self, bands: Iterable[Band] = ()) -> None:
        given = list(bands)
        names = unique_names(band.name for band in given)
        self.bands = tuple(replace(band, name=name) for band, name in zip(given, names, strict=True))

    def __len__(self) -> int:
        return len(self.bands)

    def __iter__(self) -> Iterator[Band]:
        return iter(self.bands)

    def __add__(self, other: "RasterStack") -> "RasterStack":
        return RasterStack([*self, *other])

    def __getitem__(self, name: str) -> Band:
        (place,) = match_names([name], self.names)
        if place is None:
            raise InputError(f"There is no band '{name}'. The rasters have {listed(self.names, 12)}.")
        return self.bands[place]

    def __repr__(self) -> str:
        return f"RasterStack({self.names})"

    @property
    def names(self) -> list[str]:
        return [band.name for band in self]

    @property
    def crs(self) -> Crs:
        return next((band.grid.crs for band in self if band.grid.crs), None)

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(path for band in self for path in band.source.files))

    def grid(self, cell_size: float | None = None) -> Grid:
        """The bands' intersection, at the coarsest cell size unless one is given in the units of `crs`."""
        if not self.bands:
            raise InputError("There are no raster bands.")
        return common_grid({band.name: band.grid for band in self}, cell_size)

    def select(self, names: Iterable[str]) -> "RasterStack":
        return RasterStack(self[name] for name in names)

    def with_categorical(self, names: Collection[str]) -> "RasterStack":
        marked = {self[name].name for name in names}
        return RasterStack(replace(band, categorical=True) if band.name in marked else band for band in self)


def by_source(bands: Iterable[Band]) -> list[tuple[Source, list[int]]]:
    """Each source, and the places of its bands."""
    groups: dict[int, tuple[Source, list[int]]] = {}
    for place, band in enumerate(bands):
        groups.setdefault(id(band.source), (band.source, []))[1].append(place)
    return list(groups.values())
