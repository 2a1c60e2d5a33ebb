"""What each command does."""

from argparse import Namespace

from Orange.data import Table

from ..analysis.frames import printable
from ..analysis.importance import PERMUTATION, importance
from ..analysis.intervals import cross_fit
from ..analysis.predictions import predict_table
from ..analysis.summary import Summary, boosted_summary, characteristics, summarise
from ..engine.errors import InputError, listed
from ..engine.work import stages
from ..geo.features import find_column
from ..geo.fields import assign_fields, is_bookkeeping
from ..learners import BoostedLearner, BoostedModel, EnsembleLearner, EnsembleModel, ForestLearner, load_model
from ..learners.matching import folded, lineage
from ..learners.reading import read_table
from ..learners.tables import remarks
from ..learners.writing import check_table_name, write_table
from .terminal import check_output, concerning, pairs, parameters, progress_bar, warn


def learner_of(options: Namespace) -> EnsembleLearner:
    kind = BoostedLearner if options.boosted else ForestLearner
    return kind(**parameters(options.set, kind.declared()))


def train(options: Namespace) -> None:
    learner = learner_of(options)
    check_output(options.output, [options.data])
    with concerning(options.data), progress_bar("Training") as progress:
        table = _training_table(options)
        about_data = remarks(table)
        warn(about_data.warnings)
        on_fit, on_summary, on_cross_fit = stages(progress, [2, 2 if options.boosted else 0.5, 8 * options.cross_fit])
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


def _training_table(options: Namespace) -> Table:
    table = read_table(options.data, options.layer, options.categorical + options.ignore, decimal=options.decimal)
    targets = [find_column(table.domain, name).name for name in options.target]
    planar = [v.name for v in table.domain.attributes if folded(v.name) in ("x", "y") and v.name not in targets]
    used = options.use + planar * (len(planar) == 1 and planar[0] not in options.ignore)  # alone, it is no coordinate
    roles = dict.fromkeys(used, "predictor") | dict.fromkeys(targets, "target")
    if table.domain.class_vars:  # a .tab file has targets of its own
        roles = {target.name: "meta" for target in table.domain.class_vars} | roles
    return assign_fields(table, None, options.categorical, options.ignore, roles)


def print_diagnostics(model: EnsembleModel, summary: Summary, notes: list[str]) -> None:
    print(*(f"{name}: {value}" for name, value in characteristics(model).items()), *notes, sep="\n")
    print(f"\n{summary.description}", *[printable(summary.table)] * (not summary.table.empty), sep="\n")
    method = (
        "gain" if isinstance(model, BoostedModel) else PERMUTATION if "permutation" in model.figures else "impurity"
    )
    found = importance(model, method=method)
    print(f"\n{found.unit}. {found.description}\n{printable(found.frame().dropna(axis=1).head(20))}")


def predict(options: Namespace) -> None:
    check_output(options.output, [options.model, options.data])
    check_table_name(options.output)
    model, chosen = load_model(options.model), pairs(options.match, "--match")
    inputs = {lineage(variable)[-1].name: lineage(variable)[-1] for variable in model.variables}
    if unknown := chosen.keys() - inputs.keys():
        raise InputError(f"{options.model} has no variable {listed(sorted(unknown))}. It has {listed(inputs, 20)}.")
    categories = [chosen.get(name, name) for name, variable in inputs.items() if variable.is_discrete]
    with concerning(options.data), progress_bar("Predicting") as progress:
        table = read_table(
            options.data, options.layer, categories, [chosen.get(name, name) for name in inputs], options.decimal
        )
        chosen = {name: find_column(table.domain, column).name for name, column in chosen.items()}
        found = predict_table(model, table, chosen, options.probabilities, options.interval, progress=progress)
    write_table(found.table, options.output)
    warn(found.warnings)
    print(*found.notes, f"Wrote {len(table):,} rows to {options.output}", sep="\n")
