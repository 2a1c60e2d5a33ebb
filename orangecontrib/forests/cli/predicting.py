"""The command `predict`: for the rows of a table or of features, or as a map."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from Orange.data import Table, Variable

from ..analysis.predictions import predict_table
from ..engine.errors import InputError, listed
from ..engine.work import Progress, part
from ..geo import marks
from ..geo.columns import find_column
from ..geo.extraction import extract
from ..geo.feature_files import is_table, read_layer
from ..geo.feature_saving import check_features_name, save_features
from ..geo.features import GEOMETRY_KEY, POLYGON_COLUMN
from ..geo.feeds import inputs_of
from ..geo.fields import assign_fields
from ..geo.map_job import WindowRunner
from ..geo.mapping import predict_map
from ..geo.stack import RasterStack
from ..learners import EnsembleModel, load_model
from ..learners.matching import columns_of, folded, kind_of, lineage
from ..learners.tables import GROUP_KEY
from ..learners.writing import write_table
from .arguments import given
from .inputs import (
    among,
    distances_of,
    has_layers,
    input_files,
    rasters_of,
    read_data,
    read_shapes,
    reported,
    split_layer,
)
from .terminal import check_output, concerning, pairs, progress_bar, warn

FOR_MAPS = ("constant", "area", "applicability", "training", "cell_size")


def predict(options: Namespace) -> None:
    if options.data is None:
        write_map(options)
        return
    if misplaced := given(options, FOR_MAPS):
        raise InputError(f"Only a map takes {listed(misplaced)}. Leave out DATA to make one.")
    check_output(options.output, input_files(options))
    check_features_name(options.output)
    model, chosen = load_model(options.model), pairs(options.match, "--match")
    inputs = {lineage(variable)[-1].name: lineage(variable)[-1] for variable in model.variables}
    if unknown := chosen.keys() - inputs.keys():
        raise InputError(f"{options.model} has no variable {listed(sorted(unknown))}. It has {listed(inputs, 20)}.")
    extracts = has_layers(options) or _uses_coordinates(model)
    with concerning(options.data), progress_bar("Predicting") as progress:
        table = _read_rows(options, {chosen.get(name, name): variable for name, variable in inputs.items()}, extracts)
        if extracts:
            table = _extract(options, table, model, part(progress, 0, 0.5))
        chosen = {name: find_column(table.domain, column).name for name, column in chosen.items()}
        found = predict_table(
            model,
            table,
            chosen,
            options.probabilities,
            options.interval,
            progress=progress,
            threshold=options.threshold,
        )
    if extracts:
        _blank_unsampled(found.table, found.added)
    if GEOMETRY_KEY in table.attributes:
        warn(save_features(found.table, options.output))
    else:
        write_table(found.table, options.output)
    warn(found.warnings)
    print(*found.notes, f"Wrote {len(table):,} rows to {options.output}", sep="\n")


def _names_of(columns: dict[str, Variable], kind: str) -> list[str]:
    return [name for name, variable in columns.items() if kind_of(variable) == kind]


def _read_rows(options: Namespace, columns: dict[str, Variable], extracts: bool) -> Table:
    """DATA, with each of the `columns` typed as the model's variable for it is."""
    # A field that shares its name with a band has `_field` after it in the model.
    columns = {name.removesuffix("_field"): variable for name, variable in columns.items()} | columns
    categories, needs_places = _names_of(columns, "categorical"), extracts or not is_table(options.output)
    table = read_data(options, categories, needs_places, list(columns), _names_of(columns, "numeric"))
    if is_table(options.data):
        return table
    fields = [column.name for column in columns_of(table.domain)]  # a GIS file has codes as numbers
    return assign_fields(table, categorical=among(categories, fields))


def _extract(options: Namespace, features: Table, model: EnsembleModel, progress: Progress) -> Table:
    """A row for each feature, with the bands read as they were for training."""
    stack, chosen, inputs = rasters_of(options), pairs(options.match, "--match"), inputs_of(model)
    wanted = {folded(chosen.get(v.name, v.attributes.get(marks.LAYER, v.name))): v for v in inputs}
    bands = [
        replace(band, categorical=wanted[folded(band.name)].is_discrete)
        for band in stack
        if folded(band.name) in wanted
    ]
    found = extract(
        features,
        RasterStack(bands),
        distances_of(options),
        polygons="summary",
        coordinates=_uses_coordinates(model),
        drop="none",
        progress=progress,
    )
    return reported(found)


def _uses_coordinates(model: EnsembleModel) -> bool:
    return any(variable.attributes.get(marks.SOURCE) in ("x", "y") for variable in inputs_of(model))


def _blank_unsampled(table: Table, added: Sequence[Variable]) -> None:
    """A feature that no raster covers gets no prediction, as on a map."""
    sampled = [v for v in table.domain.attributes if v.attributes.get(marks.SOURCE) == "raster"]
    sampled = sampled or [v for v in table.domain.attributes if v.attributes.get(marks.SOURCE) == "distance"]
    if sampled:
        rows = np.isnan([table.get_column(variable) for variable in sampled]).all(axis=0)
        with table.unlocked(table.metas):
            table.metas[np.ix_(rows, [table.domain.metas.index(variable) for variable in added])] = np.nan


def write_map(options: Namespace, run_windows: WindowRunner | None = None) -> None:
    if not has_layers(options):
        raise InputError("Give DATA to predict for its rows, or --rasters to make a map.")
    check_output(options.output, input_files(options))
    model, stack, distances = load_model(options.model), rasters_of(options), distances_of(options)
    with concerning(options.model), progress_bar("Predicting") as progress:
        result = predict_map(
            model,
            stack,
            options.output,
            distances,
            chosen=pairs(options.match, "--match"),
            constants=pairs(options.constant, "--constant"),
            cell_size=options.cell_size,
            area=read_shapes(options.area, options.decimal) if options.area else None,
            interval=options.interval,
            probabilities=options.probabilities,
            applicability=options.applicability or bool(options.training),
            threshold=options.threshold,
            training=_training_data(options, model) if options.training else None,
            run_windows=run_windows,
            progress=progress,
        )
    warn(result.warnings)
    files = dict.fromkeys(str(band.source.files[0]) for band in result.rasters)
    print(*result.notes, f"Wrote {result.n_cells:,} cells to {', '.join(files)}", sep="\n")


def _training_data(options: Namespace, model: EnsembleModel) -> Table:
    columns = {variable.name: variable for variable in (*inputs_of(model), *model.domain.class_vars)}
    categories, numbers = _names_of(columns, "categorical"), _names_of(columns, "numeric")
    table = read_layer(*split_layer(options.training), None, categories, options.decimal, list(columns), numbers)
    if POLYGON_COLUMN in table.domain:
        table.attributes[GROUP_KEY] = POLYGON_COLUMN
    return table
