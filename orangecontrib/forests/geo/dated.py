"""Bands whose values depend on a date, such as those of a change analysis, and samples that carry one."""

from abc import abstractmethod
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import scipy.sparse as sp
import shapely
from Orange.data import Domain, Table, Variable
from scipy.sparse.csgraph import connected_components

from ..analysis.places import plain_name
from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, nth_part, silent
from .cells import summarise
from .columns import find_column, texts_of
from .dates import iso, typed_days
from .features import Shapes, own_fields
from .rows import Rows
from .sampling import sample
from .stack import RasterStack, Source, by_source

_UNIX_DAY = date(1970, 1, 1).toordinal()
_DATE_NAMES = ("date", "datetime", "stdtime", "time", "year")


class DatedSource(Source):
    #: The first and the last day that it has values for.
    span: tuple[int, int]

    @abstractmethod
    def on(self, day: int) -> "DatedSource":
        """The same layers as they are on another day."""


def span_of(stack: RasterStack | None) -> tuple[int, int] | None:
    """The days that all dated bands cover; None if there are no such bands."""
    spans = [band.source.span for band in stack or () if isinstance(band.source, DatedSource)]
    return (max(first for first, _ in spans), min(last for _, last in spans)) if spans else None


def describe_span(span: tuple[int, int]) -> str:
    return f"{iso(span[0])} to {iso(span[1])}"


def on_day(stack: RasterStack, day: int) -> RasterStack:
    moved = {id(source): source.on(day) for source, _ in by_source(stack) if isinstance(source, DatedSource)}
    return RasterStack(replace(band, source=moved.get(id(band.source), band.source)) for band in stack)


def at_start(stack: RasterStack) -> RasterStack:
    """On its first day, a cell has values if it ever has."""
    span = span_of(stack)
    return stack if span is None else on_day(stack, span[0])


def date_fields(features: Table) -> list[str]:
    """The fields that could hold dates."""
    return [field.name for field in own_fields(features) if field not in features.domain.class_vars]


def _date_field(features: Table) -> Variable:
    fields = [features.domain[name] for name in date_fields(features)]
    for found in (
        [field for field in fields if plain_name(field.name) in _DATE_NAMES[:3]],
        [field for field in fields if field.is_time or "date" in plain_name(field.name)],
        [field for field in fields if plain_name(field.name) in _DATE_NAMES[3:]],
    ):
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"Choose the date field: {listed(field.name for field in found)} could each be it.")
    raise InputError("The rasters change with time, so each sample needs its date. Add or choose a date field.")


def days_of(features: Table, field: Variable) -> Array:
    """NaN where the date is missing."""
    if field.is_time and field.have_date:
        # The date on the clock where it was written, and not in Greenwich.
        offset = field.timezone.utcoffset(None) if field.timezone else None
        seconds = features.get_column(field).astype(np.float64) + (offset.total_seconds() if offset else 0)
        return seconds // 86_400 + _UNIX_DAY
    codes, texts = pd.factorize(np.array([text.strip() or None for text in texts_of(features, field)], object))
    return np.array([*typed_days(list(texts), f"in the field '{field.name}'"), np.nan])[codes]


def sample_days(features: Table, stack: RasterStack, date_field: str | None = None) -> tuple[Table, Array | None]:
    """The features, with the date out of the predictors, and each one's day; None if no band depends on it."""
    if (span := span_of(stack)) is None:
        return features, None
    field = find_column(features.domain, date_field) if date_field else _date_field(features)
    days, domain = days_of(features, field), features.domain
    if not ((days >= span[0]) & (days <= span[1])).any():
        raise InputError(f"No date in the field '{field.name}' is within the series, {describe_span(span)}.")
    if field in domain.attributes:
        kept = [variable for variable in domain.attributes if variable != field]
        features = features.transform(Domain(kept, domain.class_vars, [field, *domain.metas]))
    return features, days


def first_at_same_place(shapes: Array) -> Array:
    """For each sample, the first of those that it overlaps, directly or through others.

    While a place does not change, its samples of all dates have the same curve, so they cannot test each other.
    """
    codes, encoded = pd.factorize(shapely.to_wkb(shapes), use_na_sentinel=False)
    distinct = shapely.make_valid(shapes[np.unique(codes, return_index=True)[1]])
    pairs = shapely.STRtree(distinct).query(distinct, "intersects")
    pairs = pairs[:, pairs[0] < pairs[1]]
    shared, smaller = shapely.area(shapely.intersection(*distinct[pairs])), shapely.area(distinct)[pairs].min(axis=0)
    pairs = pairs[:, shared >= 0.01 * smaller]  # neighbours share an edge, or a sliver
    links = sp.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(encoded),) * 2)
    places = connected_components(links, directed=False)[1][codes]
    return np.unique(places, return_index=True)[1][places]


def on_dates(
    rows: Rows, stack: RasterStack, days: Array | None, n_jobs: int | None = -1, progress: Progress = silent
) -> Rows:
    """The rows with the dated bands as they were on their features' days. Rows without any are left out."""
    if days is None or (span := span_of(stack)) is None:
        return rows
    places = [place for place, band in enumerate(stack) if isinstance(band.source, DatedSource)]
    changing, own_days = RasterStack(stack.bands[place] for place in places), days[rows.features]
    is_within = (own_days >= span[0]) & (own_days <= span[1])
    is_wide, (x, y) = shapely.get_type_id(rows.shapes.shapes) > shapely.GeometryType.POINT, rows.shapes.places()
    found, distinct = np.full((len(places), len(own_days)), np.nan), np.unique(own_days[is_within])
    for done, day in enumerate(distinct):
        bands, step = list(on_day(changing, int(day))), nth_part(progress, done, len(distinct))
        step(0)
        points, wide = (own_days == day) & ~is_wide, (own_days == day) & is_wide
        # The cell's own period: a blend with neighbours would mix periods from before and after a break.
        found[:, points] = sample(bands, x[points], y[points], rows.shapes.crs, True, n_jobs, step)
        if wide.any():
            found[:, wide] = summarise(bands, rows.shapes.shapes[wide], rows.shapes.crs, n_jobs, step)
    kept = ~np.isnan(found).all(axis=0)
    if not kept.any():
        raise InputError("No sample has a stable period on its date.")
    counts = {
        "Samples without a date": len(set(rows.features[np.isnan(own_days)])),
        f"Samples dated outside {describe_span(span)}": len(set(rows.features[~is_within & ~np.isnan(own_days)])),
        "Rows with no stable period on their date": int((is_within & ~kept).sum()),
    }
    warnings = [f"{what} are left out: {count:,}." for what, count in counts.items() if count]
    values = rows.values.copy()
    values[places] = found
    shapes = Shapes(rows.shapes.shapes[kept], rows.shapes.crs)
    return replace(
        rows, features=rows.features[kept], shapes=shapes, values=values[:, kept], warnings=rows.warnings + warnings
    )
