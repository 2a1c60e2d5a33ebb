"""What each command does."""

from argparse import Namespace

from Orange.data import Table

from ..analysis.frames import printable
from ..analysis.importance import PERMUTATION, importance
from ..analysis.intervals import cross_fit
from ..analysis.predictions import predict_table
from ..analysis.summary import Summary, boosted_summary, characteristics, summarise
from ..engine.errors import InputError, listed
from ..engine.work import Progress, part, stages
from ..geo.feature_files import is_table
from ..geo.feature_saving import check_features_name, save_features
from ..geo.features import GEOMETRY_KEY, find_column
from ..geo.fields import assign_fields, is_bookkeeping
from ..learners import BoostedLearner, BoostedModel, EnsembleLearner, EnsembleModel, ForestLearner, load_model
from ..learners.matching import folded, lineage
from ..learners.tables import remarks
from ..learners.writing import write_table
from . import maps
from .terminal import check_output, concerning, pairs, parameters, progress_bar, warn

_FOR_MAPS = ("constant", "area", "applicability", "training", "cell_size")


def learner_of(options: Namespace) -> EnsembleLearner:
    kind = BoostedLearner if options.boosted else ForestLearner
    return kind(**parameters(options.set, kind.declared()))


def extract(options: Namespace) -> None:
    check_output(options.output, maps.input_files(options))
    check_features_name(options.output)
    if not (maps.extracts(options) or options.coordinates):
        raise InputError("There is nothing to extract. Give --rasters or --distance-to.")
    with concerning(options.data), progress_bar("Extracting") as progress:
        table = _training_table(options, progress)
    warn(save_features(table, options.output))
    print(f"Wrote {len(table):,} rows to {options.output}")


def train(options: Namespace) -> None:
    learner = learner_of(options)
    check_output(options.output, maps.input_files(options))
    with concerning(options.data), progress_bar("Training") as progress:
        on_table, on_fit, on_summary, on_cross_fit = stages(
            progress, [maps.extracts(options), 2, 2 if options.boosted else 0.5, 8 * options.cross_fit]
        )
        table = _training_table(options, on_table)
        about_data = remarks(table)
        warn(about_data.warnings)
        model = learner(table, on_fit)
        if isinstance(model, BoostedModel):
            summary = boosted_summary(model, learner, on_summary)
            model = cross_fit(model, on_cross_fit) if options.cross_fit else model
        else:
            summary = summarise(model, on_summary)
    with progress_bar("Saving") as progress:
        model.save(options.output, progress, options.notes)
    left_out = [
        meta.name for meta in table.domain.metas if is_bookkeeping(meta.name) and not meta.attributes.get("hidden")
    ]
    notes = [f"Ids and coordinates are left out (see --use): {listed(left_out)}."] * bool(left_out)
    print_diagnostics(model, summary, about_data.notes + notes)
    print(f"\nWrote {options.output}")


def _training_table(options: Namespace, progress: Progress) -> Table:
    table = maps.read_data(options, options.categorical + options.ignore, placed=options.coordinates)
    stack, categorical, ignore = maps.apply_to_bands(options, table, maps.rasters_of(options))
    targets = [find_column(table.domain, name).name for name in options.target]
    planar = [v.name for v in table.domain.attributes if folded(v.name) in ("x", "y") and v.name not in targets]
    used = options.use + planar * (len(planar) == 1 and planar[0] not in options.ignore)  # alone, it is no coordinate
    roles = dict.fromkeys(used, "predictor") | dict.fromkeys(targets, "target")
    if targets:  # a .tab file has targets of its own
        roles = {target.name: "meta" for target in table.domain.class_vars} | roles
    table = assign_fields(table, None, categorical, ignore, roles)
    is_complete = not (maps.extracts(options) or options.coordinates)
    return table if is_complete else maps.extract_for_training(options, table, stack, progress)


def print_diagnostics(model: EnsembleModel, summary: Summary, notes: list[str]) -> None:
    print(*(f"{name}: {value}" for name, value in characteristics(model).items()), *notes, sep="\n")
    print(f"\n{summary.description}", *[printable(summary.table)] * (not summary.table.empty), sep="\n")
    method = (
        "gain" if isinstance(model, BoostedModel) else PERMUTATION if "permutation" in model.figures else "impurity"
    )
    found = importance(model, method=method)
    print(f"\n{found.unit}. {found.description}\n{printable(found.frame().dropna(axis=1).head(20))}")


def predict(options: Namespace) -> None:
    check_output(options.output, [options.model, *maps.input_files(options)])
    if options.data is None:
        maps.write_map(options, load_model(options.model))
        return
    if given := [f"--{name.replace('_', '-')}" for name in _FOR_MAPS if getattr(options, name)]:
        raise InputError(f"Only a map takes {listed(given)}. Leave out DATA to make one.")
    check_features_name(options.output)
    model, chosen = load_model(options.model), pairs(options.match, "--match")
    inputs = {lineage(variable)[-1].name: lineage(variable)[-1] for variable in model.variables}
    if unknown := chosen.keys() - inputs.keys():
        raise InputError(f"{options.model} has no variable {listed(sorted(unknown))}. It has {listed(inputs, 20)}.")
    categories = [chosen.get(name, name) for name, variable in inputs.items() if variable.is_discrete]
    with concerning(options.data), progress_bar("Predicting") as progress:
        extracts, needed = (
            maps.extracts(options) or maps.uses_coordinates(model),
            [chosen.get(name, name) for name in inputs],
        )
        table = maps.read_data(options, categories, needed, extracts or not is_table(options.output))
        if not is_table(options.data):  # a GIS file has codes as numbers
            table = maps.with_categories(table, categories)
        if extracts:
            table = maps.extract_for_model(options, table, model, part(progress, 0, 0.5))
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
        maps.blank_unsampled(found.table, found.added)
    if GEOMETRY_KEY in table.attributes:
        warn(save_features(found.table, options.output))
    else:
        write_table(found.table, options.output)
    warn(found.warnings)
    print(*found.notes, f"Wrote {len(table):,} rows to {options.output}", sep="\n")
