"""Response curves, interactions, SHAP values, proximity, the super model and the tree views."""

from functools import cache, partial
from itertools import product

import numpy as np
from Orange.data import Table
from xgboost import XGBClassifier, XGBRegressor

from orangecontrib.forests.analysis.contributions import contributions
from orangecontrib.forests.analysis.curves import response_curves
from orangecontrib.forests.analysis.interactions import interactions
from orangecontrib.forests.analysis.predictions import predict_table
from orangecontrib.forests.analysis.proximity import distances, impute_variables, outlier_scores, proximity
from orangecontrib.forests.analysis.splits import FOLDS, Scheme
from orangecontrib.forests.analysis.subject import subject_of
from orangecontrib.forests.analysis.super_model import SuperLearner
from orangecontrib.forests.analysis.super_review import Review
from orangecontrib.forests.analysis.validation import validate
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.learners.single_tree import SingleTree

from .data import Arrays, halves, load
from .harness import THREADS, Report, chosen, timed
from .shap_peer import tree_explainer

TABLES = ("california", "diamonds", "spambase", "letters")
KINDS = ("forest", "boosted")


def run() -> None:
    parts = {"curves": curves, "shap": shap_values, "proximity": neighbours, "imputing": imputing, "others": others}
    for name in chosen(parts):
        parts[name]()


@cache
def fitted(name: str, kind: str):
    """A table of numbers, our model, and the peer's with the same parameters."""
    arrays = Arrays.of(name)
    table, booster = arrays.tables()[0], XGBClassifier if arrays.classifies else XGBRegressor
    peer = arrays.scikit_learn_forest(THREADS) if kind == "forest" else booster(n_jobs=THREADS)
    model = (ForestLearner if kind == "forest" else BoostedLearner)(n_jobs=THREADS)(table)
    return table, model, peer.fit(arrays.x, arrays.y)


def curves() -> None:
    """The first four variables, on the widget's default 1,000 rows and 50 points."""
    from sklearn.inspection import partial_dependence

    def compare(name, kind):
        _, model, peer = fitted(name, kind)
        subject, model.n_jobs = subject_of(model, None, 1000), THREADS
        ours = timed(lambda: response_curves(subject, [f"v{place}" for place in range(4)]))
        grids = [{place: curve.points} for place, curve in enumerate(ours.result)]
        # On so few rows, threads can cost the peer more than they save.
        peer.set_params(
            n_jobs=min((1, THREADS), key=lambda n: timed(lambda: peer.set_params(n_jobs=n).predict(subject.x)).seconds)
        )
        theirs = timed(
            lambda: [partial_dependence(peer, subject.x, [*each], custom_values=each, method="brute") for each in grids]
        )
        pairs = zip(ours.result, theirs.result, strict=True)
        own, others = np.hstack(
            [(a.mean[:, -1] - a.mean[:, -1].mean(), b.average[-1] - b.average[-1].mean()) for a, b in pairs]
        )
        times = ours.seconds, theirs.seconds, theirs.seconds / ours.seconds
        report.add(name, kind, *times, np.corrcoef(own, others)[0, 1], ours.megabytes)

    columns = "ours, s", "scikit-learn, s", "speed ×", "correlation", "peak, MB"
    with Report("Partial dependence", "table", "model", *columns) as report:
        for name, kind in product(TABLES, KINDS):
            compare(name, kind)


def shap_values() -> None:
    """Every class, on one thread. For boosting the peer is the faster of shap on our trees and on XGBoost's own."""
    import shap

    def compare(name, kind, explainers, n_rows):
        table, model, _ = fitted(name, kind)
        model.n_jobs, rows = 1, table[:n_rows]
        classes = table.domain.class_var.values if table.domain.has_discrete_class else [None]
        ours = timed(lambda: np.stack([contributions(model, rows, label).values for label in classes], axis=-1))
        theirs = [timed(partial(each.shap_values, rows.X, check_additivity=False)) for each in explainers]
        expected, seconds = np.atleast_3d(theirs[0].result), min(each.seconds for each in theirs)
        gap = np.abs(ours.result - expected)[..., -1].max() / np.abs(expected).max()
        report.add(name, kind, n_rows, ours.seconds, seconds, seconds / ours.seconds, float(gap), ours.megabytes)

    columns = "rows", "ours, s", "shap, s", "speed ×", "relative difference", "peak, MB"
    with Report("SHAP values", "table", "model", *columns) as report:
        for name, kind in product(("california", "spambase", "letters"), KINDS):
            _, model, peer = fitted(name, kind)
            explainers = [tree_explainer(model.packed)]
            if kind == "boosted":
                explainers.append(shap.TreeExplainer(peer.set_params(n_jobs=1)))
            for n_rows in (1, 50):
                compare(name, kind, explainers, n_rows)


def neighbours() -> None:
    """The peer is scikit-learn's leaves multiplied as a sparse matrix. Growing the forest is not timed."""
    from sklearn.preprocessing import OneHotEncoder

    def compare(name):
        table, model, peer = fitted(name, "forest")
        model.n_jobs = peer.n_jobs = THREADS

        def by_sparse_product():
            marks = OneHotEncoder().fit_transform(peer.apply(table.X[:3000]))
            return 1 - (marks @ marks.T).toarray() / len(peer)

        ours, theirs = timed(lambda: distances(proximity(table[:3000], model))), timed(by_sparse_product)
        scores = timed(lambda: outlier_scores(proximity(table, model)))
        report.add(
            name,
            ours.seconds,
            theirs.seconds,
            theirs.seconds / ours.seconds,
            ours.megabytes,
            len(table),
            scores.seconds,
        )

    columns = "matrix of 3,000 rows, s", "peer, s", "speed ×", "peak, MB", "rows", "their outlier scores, s"
    with Report("Proximity", "table", *columns) as report:
        for name in TABLES:
            compare(name)


def imputing() -> None:
    """A fifth of the values are hidden. Errors are relative to those of the mean or the commonest category."""

    def compare(name, table):
        hidden = (np.random.default_rng(0).random(table.X.shape) < 0.2) & ~np.isnan(table.X)
        x = np.where(hidden, np.nan, table.X)
        ours, errors = timed(lambda: impute_variables(Table.from_numpy(table.domain, x, table.Y))), []
        for variable, truth, gaps, known, filled in zip(
            table.domain.attributes, table.X.T, hidden.T, x.T, ours.result.T, strict=True
        ):
            if variable.is_discrete:
                commonest = np.bincount(known[~np.isnan(known)].astype(int)).argmax()
                errors.append(np.mean(filled[gaps] != truth[gaps]) / np.mean(commonest != truth[gaps]))
            else:
                errors.append(np.linalg.norm((filled - truth)[gaps]) / np.linalg.norm(np.nanmean(known) - truth[gaps]))
        report.add(name, len(table), ours.seconds, float(np.mean(errors)), ours.megabytes)

    with Report("Imputing", "table", "rows", "seconds", "relative error", "peak, MB") as report:
        for name in ("california", "diamonds", "adult", "letters", "votes", "diabetes"):
            compare(name, halves(load(name), share=1)[0][:5000])


def others() -> None:
    from Orange.regression import LinearRegressionLearner

    table = load("california")
    model, members = (
        ForestLearner(n_jobs=THREADS)(table),
        [ForestLearner(), BoostedLearner(), LinearRegressionLearner()],
    )
    learner, subject = SuperLearner(members), subject_of(model, None, 1000)
    names = [variable.name for variable in model.variables]
    work = {
        "Friedman's H, 36 pairs": lambda: interactions(subject, names),
        "SHAP values, 2,000 rows": lambda: contributions(model, most_rows=2000),
        "Area of applicability, and every row's place in it": lambda: predict_table(model, table, applicability=True),
        "Validation in five folds, with intervals": lambda: validate(table, members[0], Scheme(FOLDS, n_folds=5)),
        "One whole tree for Tree Viewer": lambda: SingleTree(model, 0).root,
        "Forest, boosting and a line, fitted once": lambda: [member(table) for member in members],
        "Their super model, 5 folds, with scores": lambda: Review.of(learner.trial(table), learner).scores(),
    }
    with Report("On california, 20,640 rows", "work", "seconds", "peak, MB") as report:
        for name, task in work.items():
            report.add(name, (timing := timed(task)).seconds, timing.megabytes)
