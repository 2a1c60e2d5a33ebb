"""A map's accuracy and its classes' true areas, from a labelled random sample (Olofsson et al. 2014).

The estimators are written as stratified means and ratios. Where the strata are the map's classes, they are those
of the paper. They stay unbiased for a sample that was drawn on an earlier version of the map.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import NormalDist

import numpy as np
import pandas as pd
from Orange.data import Table, Variable

from ..engine.coding import Array
from ..engine.errors import InputError, listed
from ..engine.work import Progress, silent
from ..learners.matching import folded, label_codes
from . import marks
from .accuracy_sample import REFERENCE, STRATUM, STRATUM_AREA, Census
from .columns import find_column, numbers_of, texts_of
from .crs import describe_extent
from .features import POLYGON_COLUMN, is_coordinate, own_fields, shapes_of
from .fields import class_field
from .sampling import sample

_NO_SAMPLE = (
    "They were chosen by hand, so they would flatter the map. Draw a sample here, label its points and connect those."
)
_FEW_POINTS = 20


@dataclass(frozen=True)
class Assessment:
    overall: float
    overall_margin: float
    #: By class: accuracies and areas, each with half its confidence interval.
    classes: pd.DataFrame
    #: Classes on the map by classes in the reference: points, and estimated shares of the area.
    counts: pd.DataFrame
    shares: pd.DataFrame
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def summary(self) -> pd.DataFrame:
        """`classes` as it is published: each estimate with its margin."""
        classes = self.classes

        def written(name: str, margin: str, write: Callable[[float], str]) -> list[str]:
            pairs = zip(classes[name], classes[margin], strict=True)
            return ["" if np.isnan(value) else f"{write(value)} ± {write(half)}" for value, half in pairs]

        digits = int(np.clip(3 - np.floor(np.log10(classes["Mapped area"].max())), 0, 12))
        area = f"{{:,.{digits}f}}".format
        columns = {
            "Points": classes["Points"],
            "User's accuracy": written("User's", "User's ±", "{:.1%}".format),
            "Producer's accuracy": written("Producer's", "Producer's ±", "{:.1%}".format),
            "Mapped area": classes["Mapped area"].map(area),
            "Adjusted area": written("Adjusted area", "Area ±", area),
        }
        return pd.DataFrame(columns, classes.index)


def estimate(
    mapped: Array,
    reference: Array,
    strata: Array,
    stratum_areas: Array,
    labels: list[str],
    mapped_areas: Array,
    confidence: float = 0.95,
) -> Assessment:
    """For each point, its class on the map and in the reference, as places in `labels`, and its stratum."""
    if not 0 < confidence < 1:
        raise InputError(f"The confidence is a share such as 0.95, not {confidence:g}.")
    sizes, z = np.bincount(strata, minlength=len(stratum_areas)), NormalDist().inv_cdf((1 + confidence) / 2)
    stratum_shares, total = stratum_areas / stratum_areas.sum(), mapped_areas.sum()
    weights = (stratum_shares / sizes)[strata]

    def ratio(part: Array, whole: Array) -> tuple[float, float]:
        """The share of the area with `whole` that has `part`, and its margin."""
        if not whole.any():
            return np.nan, np.nan
        value = weights @ part / (weights @ whole)
        residuals = part - value * whole
        deviations = residuals - (np.bincount(strata, residuals) / sizes)[strata]
        variances = np.bincount(strata, deviations**2) / np.maximum(sizes - 1, 1)
        return value, z * np.sqrt(np.sum(stratum_shares**2 * variances / sizes)) / (weights @ whole)

    everywhere, rows = np.ones(len(mapped), np.bool_), []
    for code in range(len(labels)):
        on_map, in_truth = mapped == code, reference == code
        accuracies = *ratio(on_map & in_truth, on_map), *ratio(on_map & in_truth, in_truth)
        rows.append([on_map.sum(), *accuracies, mapped_areas[code], *np.multiply(ratio(in_truth, everywhere), total)])
    columns = ["Points", "User's", "User's ±", "Producer's", "Producer's ±", "Mapped area", "Adjusted area", "Area ±"]
    counts, shares = (
        pd.DataFrame(
            np.bincount(mapped * len(labels) + reference, each, len(labels) ** 2).reshape(len(labels), -1),
            pd.Index(labels, name="Map \\ Reference"),
            labels,
        )
        for each in (None, weights)
    )
    classes = pd.DataFrame(rows, pd.Index(labels, name="Class"), columns)
    return Assessment(*ratio(mapped == reference, everywhere), classes, counts, shares)


def reference_fields(points: Table) -> list[str]:
    """The fields that could hold the true classes."""
    ours = (STRATUM, STRATUM_AREA, "point_id")
    return [each.name for each in own_fields(points) if folded(each.name) not in ours and not is_coordinate(each.name)]


def _reference_field(points: Table, name: str | None) -> Variable:
    if name:
        return find_column(points.domain, name)
    named = [points.domain[each] for each in reference_fields(points) if folded(each) == REFERENCE]
    found = [each for each in (*named, *points.domain.class_vars, class_field(points)) if each is not None]
    if not found:
        raise InputError(f"Choose the field that has each point's true class, or name it '{REFERENCE}'.")
    return next((each for each in found if (texts_of(points, each) != "").any()), found[0])


def _class_codes(texts: Array, census: Census) -> tuple[Array, list[str]]:
    """By name or else by cell value. Classes that the map lacks follow its own."""
    places, distinct = pd.factorize(texts)
    codes, labels = label_codes(list(distinct), census.labels), list(census.labels)
    for place in np.flatnonzero(np.isnan(codes)):
        number, text = pd.to_numeric(distinct[place], errors="coerce"), distinct[place]
        if np.isfinite(number):
            text = (
                census.labels[list(census.values).index(number)]
                if number in census.values
                else census.band.label(number)
            )
        if np.isnan(label_codes([text], labels)[0]):
            labels.append(text)
        codes[place] = label_codes([text], labels)[0]
    return codes.astype(np.int64)[places], labels


def _refuse_training_data(points: Table, kind: str) -> None:
    if kind != "points":
        raise InputError(f"These are {kind}, such as training samples, and no random sample of the map. {_NO_SAMPLE}")
    if POLYGON_COLUMN in points.domain or any(marks.SOURCE in each.attributes for each in points.domain.attributes):
        raise InputError(f"These are training rows, and no random sample of the map. {_NO_SAMPLE}")


def assess(
    census: Census, points: Table, field: str | None = None, confidence: float = 0.95, progress: Progress = silent
) -> Assessment:
    """`field` has the true classes, as names or as cell values. Points without one are left out."""
    shapes, band = shapes_of(points), census.band
    _refuse_training_data(points, shapes.kind)
    column = _reference_field(points, field)
    texts = np.array([text.strip() for text in texts_of(points, column)], object)
    if not (is_labelled := texts != "").any():
        raise InputError(f"No point is labelled yet. Write each one's true class in the field '{column.name}'.")
    (values,) = sample([band], *shapes.places(), shapes.crs, True, -1, progress)
    if not (used := is_labelled & ~np.isnan(values)).any():
        raise InputError(
            f"No labelled point is on the map. They cover {describe_extent(shapes.bounds, shapes.crs)}. "
            f"The map covers {band.grid.describe()}."
        )
    mapped, (reference, labels) = np.searchsorted(census.values, values[used]), _class_codes(texts[used], census)
    n_mapped = len(census.labels)
    if (reference >= n_mapped).all():
        raise InputError(f"No label in '{column.name}' is a class of the map, which has {listed(census.labels, 12)}.")

    counts = {"without a label": (~is_labelled).sum(), "outside the map or on NoData": (is_labelled & ~used).sum()}
    warnings = [f"Points {what} are left out: {count:,}." for what, count in counts.items() if count]
    if len(labels) > n_mapped:
        warnings.append(f"The map has no class {listed(labels[n_mapped:])}, so such points count as its errors.")
    strata, notes = _Strata(mapped, census.labels, census.areas), []
    if not {STRATUM, STRATUM_AREA} <= {folded(each.name) for each in own_fields(points)}:
        warnings.append(
            "These points were not drawn here. The figures hold only if they are a random sample of the map."
        )
    elif (recorded := _recorded_strata(points, used, census, mapped)) is not None:
        strata, notes = recorded, ["The sample was drawn on another map of this area, and is weighted as it was drawn."]
    sizes = np.bincount(strata.codes, minlength=len(strata.labels))
    cells = census.counts if not notes else np.rint(strata.areas * census.counts.sum() / census.areas.sum())
    if short := [name for name, size, n in zip(strata.labels, sizes, cells, strict=True) if size < np.clip(n, 1, 2)]:
        raise InputError(f"Each class of the map needs two labelled points or more. Too few are in {listed(short)}.")
    if few := [name for name, size, n in zip(strata.labels, sizes, cells, strict=True) if size < min(n, _FEW_POINTS)]:
        warnings.append(f"With under {_FEW_POINTS} points in {listed(few)}, the intervals are only rough.")
    areas = np.pad(census.areas, (0, len(labels) - n_mapped))
    found = estimate(mapped, reference, strata.codes, strata.areas, labels, areas, confidence)
    return replace(found, warnings=warnings, notes=notes)


@dataclass(frozen=True)
class _Strata:
    codes: Array
    labels: list[str]
    areas: Array


def _recorded_strata(points: Table, used: Array, census: Census, mapped: Array) -> _Strata | None:
    """The strata that the sample was drawn in; None if they are this map's classes."""
    texts = texts_of(points, find_column(points.domain, STRATUM))
    areas = numbers_of(points, find_column(points.domain, STRATUM_AREA))
    if (texts[used] == "").any() or np.isnan(areas[used]).any():
        raise InputError(f"Some points have no '{STRATUM}' or '{STRATUM_AREA}'. Points added by hand are not random.")
    if np.array_equal(_class_codes(texts[used], census)[0], mapped) and np.allclose(
        areas[used], census.areas[mapped], 1e-3
    ):
        return None
    grouped = pd.Series(areas).groupby(texts)
    if (grouped.max() > 1.001 * grouped.min()).any():
        raise InputError(f"'{STRATUM}' was changed after the sample was drawn. True classes belong in '{REFERENCE}'.")
    by_stratum = grouped.first().dropna()
    if not np.isclose(by_stratum.sum(), census.areas.sum(), 0.01, 0):
        raise InputError(
            f"The sample was drawn on {by_stratum.sum():,.6g} {census.unit}, but this map has "
            f"{census.areas.sum():,.6g}. Draw a new sample for it, or restore '{STRATUM}' if that was edited."
        )
    return _Strata(by_stratum.index.get_indexer(texts[used]), list(by_stratum.index), by_stratum.to_numpy())
