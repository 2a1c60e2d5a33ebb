"""Where rows are, for validation in spatial blocks."""

import math
import re

import numpy as np
from Orange.data import Domain, Table, Variable
from scipy.spatial.distance import pdist

from ..engine.coding import Array
from ..engine.errors import InputError
from ..engine.training import number_groups
from ..learners.matching import columns_of

EARTH_RADIUS = 6_371_008.8
#: The key in `Table.attributes` that names the meta with the shapes, as the orange-gis add-on has it.
GEOMETRY_KEY = "orange_gis_geometry_column"
#: The plain names of columns with longitudes and latitudes.
DEGREES = [
    ("longitude", "latitude"),
    *((east, "lat") for east in ("lon", "long", "lng")),
    ("decimallongitude", "decimallatitude"),
    ("londd", "latdd"),
    ("longdd", "latdd"),
]


def plain_name(name: str) -> str:
    """Without case, punctuation or a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.casefold())


def _degree_columns(domain: Domain) -> tuple[Variable, Variable] | None:
    numeric = {plain_name(column.name): column for column in columns_of(domain) if column.is_continuous}
    return next(((numeric[x], numeric[y]) for x, y in DEGREES if x in numeric and y in numeric), None)


def _geometry_name(table: Table) -> str | None:
    name = table.attributes.get(GEOMETRY_KEY, "geometry")
    return name if name in table.domain and table.domain[name].is_string else None


def has_places(table: Table) -> bool:
    return _degree_columns(table.domain) is not None or _geometry_name(table) is not None


def places_of(table: Table) -> tuple[Array, str]:
    """Each row's position on a plane, and its unit."""
    columns, geometry = _degree_columns(table.domain), _geometry_name(table)
    if columns is not None:
        longitude, latitude = (np.radians(table.get_column(column).astype(np.float64)) for column in columns)
        if np.isfinite(longitude + latitude).any() and np.nanmax(np.abs(latitude)) <= np.pi / 2:
            # A sinusoidal projection about the data's own middle, which may be the date line.
            turn = np.exp(1j * longitude)
            east = np.angle(turn * np.conj(np.nanmean(turn))) * np.cos(latitude)
            return EARTH_RADIUS * np.column_stack([east, latitude]), "m"
    if geometry is None:
        raise InputError(
            "Spatial blocks need places: columns named longitude and latitude, or features with a geometry."
        )
    import shapely

    bounds = shapely.bounds(shapely.from_wkt(table.get_column(geometry), on_invalid="ignore"))
    if np.isnan(bounds).all():
        raise InputError(f"Spatial blocks need places, but '{geometry}' holds no geometry.")
    return (bounds[:, :2] + bounds[:, 2:]) / 2, "map units"


def block_numbers(places: Array, size: float) -> Array:
    """The square block of each row. A row with no place is a block of its own."""
    cells = np.floor((places - np.nanmin(places, axis=0)) / size)
    return number_groups(cells[:, 0] * (np.nanmax(cells[:, 1]) + 1) + cells[:, 1])


def suggested_block_size(places: Array, y: Array, classifies: bool, n_folds: int) -> float:
    """The distance at which targets differ about as much as any two do, to two digits.

    It is at least a twentieth of the area's diagonal, and small enough to give each fold two blocks.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(places).any(axis=1)))
    diagonal = float(np.hypot(*np.ptp(places[rows], axis=0)))
    if diagonal == 0:
        raise InputError("All rows are in the same place, so there are no spatial blocks.")
    sample, step = rows[:1500], diagonal / 40
    differences = pdist(y[sample, None] / (np.abs(y).max() or 1), "hamming" if classifies else "sqeuclidean")
    lags = (pdist(places[sample]) / step).astype(np.intp)
    counts = np.bincount(lags)
    level = np.flatnonzero((counts >= 30) & (np.bincount(lags, differences) >= 0.95 * differences.mean() * counts))
    size = float(np.clip((level[0] + 1) * step if len(level) else diagonal, diagonal / 20, diagonal / 3))
    while size > diagonal / 100 and block_numbers(places[rows[:50_000]], size).max() + 1 < 2 * n_folds:
        size *= 0.8
    return round(size, 1 - math.floor(math.log10(size)))
