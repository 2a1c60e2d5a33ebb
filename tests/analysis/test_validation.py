import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from Orange.classification import LogisticRegressionLearner
from Orange.data import ContinuousVariable, StringVariable, Table
from Orange.evaluation import CA, R2, CrossValidation
from sklearn.metrics import r2_score

from benchmarks.data import halves, load
from orangecontrib.forests.analysis.confusion import confusion_of
from orangecontrib.forests.analysis.importance import OVER_RUNS, importance
from orangecontrib.forests.analysis.intervals import cross_fit
from orangecontrib.forests.analysis.places import places_of
from orangecontrib.forests.analysis.predictions import predict_table
from orangecontrib.forests.analysis.results import from_results
from orangecontrib.forests.analysis.splits import BLOCKS, FOLDS, GROUPS, Scheme, k_folds, split
from orangecontrib.forests.analysis.validation import validate
from orangecontrib.forests.engine import InputError
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.learners.tables import GROUP_KEY, with_metas
from orangecontrib.forests.learners.writing import as_frame
from tests.engine.naive import seeds
from tests.support import real, table_of

HOUSING, HEART = Table("housing"), Table("heart_disease")


def clustered(n_sites=40, per_site=10):
    """The target is the same within a site and random between sites, so only leaks can predict it."""
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(n_sites), per_site)
    table = table_of("y", x=random.random(n_sites)[site], y=random.normal(size=n_sites)[site])
    where = random.random((n_sites, 2))[site] + random.normal(scale=1e-5, size=(len(site), 2))
    metas = [
        (StringVariable("site"), site.astype(str)),
        *zip(map(ContinuousVariable, ("longitude", "latitude")), where.T, strict=True),
    ]
    return with_metas(table, metas)


@given(seeds, st.integers(2, 6), st.booleans())
def test_folds_are_balanced_and_keep_groups(seed, k, grouped):
    groups = np.arange(360) // 3
    y = (groups % 10 == 0) * 1.0
    folds = k_folds(y, True, groups if grouped else None, k, seed)
    assert np.ptp(np.bincount(folds, y)) <= (3 if grouped else 1)
    assert np.ptp(np.bincount(folds)) <= (6 if grouped else 1)
    assert not grouped or (np.ptp(folds.reshape(-1, 3), axis=1) == 0).all()


def test_hold_out_figures_by_independent_arithmetic():
    found = validate(HOUSING, ForestLearner())
    rows = as_frame(found.trained_data)
    held = (rows["role"] == "validation").to_numpy()
    assert held.sum() == 51 and not set(found.model.instances.ids) & set(HOUSING.ids[held])
    fitted, out_of_bag = found.model(HOUSING), found.model.out_of_bag().predictions[:, 0]
    expected = [
        r2_score(HOUSING.Y[~held], fitted[~held]),
        r2_score(HOUSING.Y[~held], out_of_bag),
        r2_score(HOUSING.Y[held], fitted[held]),
    ]
    assert found.diagnostics.loc["R²"].tolist() == pytest.approx(expected)
    assert R2(found.results)[0] == pytest.approx(expected[2])
    np.testing.assert_allclose(rows["prediction"][held], fitted[held])
    np.testing.assert_allclose(rows["prediction"][~held], out_of_bag)
    np.testing.assert_allclose(rows["residual"], HOUSING.Y - rows["prediction"])
    assert (rows["standardised_residual"].mean(), rows["standardised_residual"].std()) == pytest.approx((0, 1))
    inside = rows["MEDV"].between(rows["prediction_P05"], rows["prediction_P95"])
    assert 0.87 < inside[~held].mean() < 0.94
    assert found.diagnostics.loc["Coverage of 90% interval", "Validation"] == inside[held].mean()


def test_ranges_and_their_overlap():
    found = validate(HOUSING, ForestLearner(5), Scheme(share=0.5))
    held = found.trained_data.get_column("role") == 1
    for variable, column in zip(HOUSING.domain.attributes, HOUSING.X.T, strict=True):
        shared = min(column[held].max(), column[~held].max()) - max(column[held].min(), column[~held].min())
        assert found.ranges.loc[variable.name, "Validation overlap (%)"] == pytest.approx(
            100 * shared / np.ptp(column[held])
        )
    assert validate(Table("titanic"), ForestLearner(5), Scheme(share=0)).ranges["95% the same"].tolist() == [
        "",
        "yes",
        "",
    ]


@pytest.mark.parametrize("n_runs", [3, 9])
def test_the_median_run_is_sent(n_runs):
    found = validate(HOUSING, ForestLearner(10, random_state=None), Scheme(n_runs=n_runs))
    held = HOUSING[found.results.row_indices]
    assert r2_score(held.Y, found.model(held)) == pytest.approx(found.runs["R²"].median())
    assert found.runs["R²"].nunique() == n_runs
    over_runs = importance(found.model, method=OVER_RUNS)
    assert over_runs.runs.shape == (n_runs, 13) and set(over_runs.frame().index[:2]) == {"RM", "LSTAT"}


def test_refitting_changes_the_model_only():
    kept, refitted = (validate(HOUSING, ForestLearner(10), refit=refit) for refit in (False, True))
    assert kept.diagnostics.equals(refitted.diagnostics)
    np.testing.assert_array_equal(refitted.model(HOUSING), ForestLearner(10)(HOUSING)(HOUSING))


@pytest.mark.parametrize("learner", [ForestLearner(20), BoostedLearner(10), LogisticRegressionLearner()])
def test_cross_validation_of_classes(learner):
    found = validate(HEART, learner, Scheme(FOLDS, n_folds=4), all_probabilities=True)
    rows = as_frame(found.trained_data)
    assert sorted(found.results.row_indices) == list(range(303)) and set(rows["fold"]) == set("1234")
    accuracy = (rows["prediction"] == rows["diameter narrowing"]).mean()
    assert accuracy == (rows["correctly_classified"] == "yes").mean() == pytest.approx(CA(found.results)[0])
    assert 0.7 < accuracy == found.diagnostics.loc["Accuracy", "Validation"] < 0.9
    np.testing.assert_allclose(rows["probability_0"] + rows["probability_1"], 1)


def test_random_splits_flatter_and_groups_and_blocks_do_not():
    table, learner = clustered(), ForestLearner(30, min_samples_leaf=1)
    both = validate(table, learner)
    assert both.diagnostics.loc["R²", "Validation"] > 0.9 and both.diagnostics.loc["R²", BLOCKS] < 0.1
    assert both.trained_data.domain["spatial_fold"].values == tuple("12345")
    assert validate(table, learner, Scheme(BLOCKS)).diagnostics.loc["R²", "Random folds"] > 0.9
    assert validate(table, learner, Scheme(GROUPS, group_column="site")).diagnostics.loc["R²", "Validation"] < 0.1
    table.attributes[GROUP_KEY] = "site"
    assert validate(table, learner, Scheme(share=0.5)).diagnostics.loc["R²"].drop("Training").max() < 0.1


def test_places_are_in_metres_across_the_date_line():
    places, unit = places_of(table_of(lon=[179.5, -179.5, 179.5], lat=[60, 60, 61]))
    assert unit == "m"
    assert np.linalg.norm(places[1:] - places[0], axis=1) == pytest.approx([55_597, 111_195], rel=0.001)


def test_a_class_with_one_group_is_pointed_out():
    table = table_of("y", x=range(30), plot=[str(i // 5) for i in range(30)], y=["a"] * 15 + ["b"] * 10 + ["c"] * 5)
    assert split(table, Scheme(GROUPS, group_column="plot")).warnings == [
        "A class with one group cannot be validated: 'c'."
    ]


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        (Scheme(share=0.6), "0 to 50%"),
        (Scheme(n_runs=10**6), "1,000 runs"),
        (Scheme(FOLDS, n_folds=600), "600 folds are not possible with 506 rows"),
        (Scheme(GROUPS, group_column="x"), "no column 'x'"),
        (Scheme(BLOCKS), "need places"),
    ],
)
def test_impossible_schemes(scheme, message):
    with pytest.raises(InputError, match=message):
        validate(HOUSING, ForestLearner(2), scheme)


def test_boosting_gets_intervals_from_validation_or_a_cross_fit():
    model = BoostedLearner(20)(HOUSING)
    with pytest.raises(InputError, match="through Validate"):
        predict_table(model, HOUSING, level=0.9)
    found = validate(HOUSING, BoostedLearner(20), Scheme(share=0.3))
    held = HOUSING[found.results.row_indices]
    residuals = np.sort(held.Y - found.model(held))
    offsets = found.model.quantiles(held.X, [0.05, 0.95]) - found.model(held)[:, None]
    assert residuals[6] <= offsets[0, 0] <= residuals[7] and residuals[-8] <= offsets[0, 1] <= residuals[-7]
    assert len(cross_fit(model).figure("residuals")) == 506 and not model.has("residuals")


@pytest.mark.parametrize("name", ["california", "diamonds", "ames"])
@pytest.mark.parametrize("boosted", [False, True])
def test_90_percent_covers_87_to_94_on_real_data(name, boosted):
    real(f"tables/{name}.csv.gz")
    train, test = halves(load(name))
    model = cross_fit(BoostedLearner()(train)) if boosted else ForestLearner()(train)
    found = predict_table(model, test, level=0.9)
    low, high = (found.table.get_column(f"prediction_{bound}") for bound in ("P05", "P95"))
    covered = np.mean((low <= test.Y) & (high >= test.Y))
    assert 0.87 <= covered <= 0.94
    assert f"covers {covered:.1%} of {len(test):,} new rows" in found.notes[0]


def test_predictions_flag_the_variable_responsible():
    model = ForestLearner(10)(table_of("y", size=range(40), kind=["a", "b"] * 20, y=["s"] * 20 + ["l"] * 20))
    new = table_of(extent=[5, 100, 7, None], kind=["a", "b", "c", None])
    with pytest.raises(InputError, match="needs 'size'"):
        predict_table(model, new)
    with pytest.raises(InputError, match="'size' is numeric in the model, but 'kind' is categorical"):
        predict_table(model, new, {"size": "kind"})
    found = predict_table(model, new, {"size": "extent"})
    rows = as_frame(found.table)
    assert rows["prediction"].tolist()[:3] == ["s", "l", "s"] and (rows["probability"] >= 0.5).all()
    assert rows["extrapolates"].tolist() == ["no", "yes", "yes", "no"]
    assert rows["out_of_range"].tolist() == ["(none)", "size", "kind", "(none)"]
    assert found.ranges["Prediction overlap (%)"].tolist() == pytest.approx([100 * 34 / 95, 100 * 2 / 3])
    assert "1 in 'kind'" in found.warnings[0]


def test_rows_that_other_widgets_part_from_their_polygon_are_not_taken_for_new_ones():
    def cells():
        """The class is noise, which a polygon's cells give away to each other."""
        random, polygons = np.random.default_rng(0), np.arange(400) // 10
        table = table_of("y", x=polygons + random.random(400) / 2, y=random.choice(["a", "b"], 40)[polygons])
        table = with_metas(table, [(ContinuousVariable("polygon"), polygons)])
        table.attributes[GROUP_KEY] = "polygon"
        return table

    table, learner = cells(), ForestLearner(10)
    (scored,) = from_results(CrossValidation(k=5, store_data=True, store_models=True)(table, [learner]))
    assert np.mean(scored.actual == scored.predicted) > 0.9
    assert "400 share a polygon" in scored.description
    model = learner(table[:200:2])
    assert "100 share a polygon" in confusion_of(model, table[1::2]).description
    for others in (table[200:], cells()[1::2]):  # the second might be another file, with the same numbers
        assert confusion_of(model, others).description == "200 rows of the connected data."
