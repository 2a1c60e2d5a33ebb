import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from Orange.data import ContinuousVariable, DiscreteVariable, Domain, StringVariable, Table
from Orange.preprocess import Continuize, Impute, Normalize, PreprocessorList, ProjectPCA, RemoveNaNRows

from orangecontrib.forests.engine import BoostedRegressor, ForestRegressor, InputError
from orangecontrib.forests.learners import BoostedLearner, ForestLearner
from orangecontrib.forests.learners.model import UnseenCategoryWarning
from orangecontrib.forests.learners.remarks import remarks
from orangecontrib.forests.learners.tables import GROUP_KEY, with_metas
from tests.engine import naive
from tests.support import table_of

both = pytest.mark.parametrize("learner", [ForestLearner, BoostedLearner])
TREES = ["ash", "birch", "oak"] * 20


def messy_table(seed, n_rows=300):
    x, y = naive.messy_data(seed, n_rows)
    variables = [*map(ContinuousVariable, "abcd"), DiscreteVariable("e", list("ABCDEFGHIJK"))]
    return Table.from_numpy(Domain(variables, ContinuousVariable("y")), x, y)


@settings(max_examples=15)
@given(naive.seeds, st.booleans())
def test_the_default_chain_equals_preprocessing_by_hand(seed, boosted):
    train, new = messy_table(seed), messy_table(seed + 1)

    def one_hot(x):
        return np.column_stack([x[:, :4], np.where(np.isnan(x[:, 4:]), np.nan, x[:, 4:] == np.arange(11))])

    columns, new_columns = one_hot(train.X), one_hot(new.X)
    if not boosted:
        columns, new_columns = (np.where(np.isnan(x), np.nanmean(columns, axis=0), x) for x in (columns, new_columns))
    by_hand = (BoostedRegressor if boosted else ForestRegressor)(8).fit(columns, train.Y)
    model = (BoostedLearner if boosted else ForestLearner)(8)(train)
    np.testing.assert_allclose(model(new), by_hand.predict(new_columns))
    gains = next(iter(by_hand.importances_.values()))
    np.testing.assert_allclose(model.figure("gain" if boosted else "impurity"), [*gains[:4], gains[4:].sum()])


def test_a_value_missing_only_at_prediction_becomes_the_mean():
    model = ForestLearner(10)(table_of("y", x=np.arange(100.0), y=np.arange(100.0)))
    assert model(np.array([[np.nan]])) == model(np.array([[49.5]]))


@pytest.mark.parametrize("empty", [[], PreprocessorList([])])
def test_an_empty_preprocessor_removes_the_chain(empty):
    table = messy_table(0)
    native = ForestRegressor(5, categorical_features=[4]).fit(table.X, table.Y)
    model = ForestLearner(5, preprocessors=empty)(table)
    np.testing.assert_array_equal(model(table), native.predict(table.X))
    assert model.preprocessing == []


def test_over_60_levels_are_not_expanded():
    table = table_of("y", few=[f"f{i % 60}" for i in range(300)], many=[f"m{i % 61}" for i in range(300)], y=range(300))
    prepared = ForestLearner().prepare(table)
    assert (prepared.n_columns, prepared.natively_split) == (61, ["many"])
    with pytest.raises(InputError, match=r"Exact search.*'many'"):
        BoostedLearner(max_bin=0)(table)


@both
@pytest.mark.parametrize("preprocessors", [None, [], Normalize(), RemoveNaNRows(), [Impute(), ProjectPCA(2)]])
def test_rows_without_a_target_and_empty_columns_are_dropped(learner, preprocessors):
    x = np.arange(60.0)
    columns = {} if isinstance(preprocessors, RemoveNaNRows | list) else {"empty": [None] * 60}
    table = table_of("y", a=x, b=np.where(x == 5, np.nan, x % 7), **columns, y=np.where(x % 10 == 0, np.nan, x))
    model = learner(20, preprocessors=preprocessors)(table)
    assert len(model.source.table) == 54 - isinstance(preprocessors, RemoveNaNRows)
    assert [variable.name for variable in model.variables] == ["a", "b"]
    assert np.corrcoef(model(table_of(a=x, b=x % 7)), x)[0, 1] > 0.9


@both
@pytest.mark.parametrize("preprocessors", [None, [], Continuize()])
def test_category_codes_do_not_shift(learner, preprocessors):
    model = learner(20, preprocessors=preprocessors)(table_of("y", tree=TREES, y=[name.upper() for name in TREES]))
    assert model(table_of(tree=["oak", "birch"])).tolist() == [2, 1]
    assert model(table_of(**{" Tree": ["OAK ", "Birch"]})).tolist() == [2, 1]
    labelled = table_of("y", tree=["oak", "birch"], y=["OAK", "BIRCH"])
    assert model(labelled).tolist() == labelled.Y.tolist()


def test_codes_do_not_shift_under_preprocessing_done_before_training():
    model = ForestLearner(20)(Continuize()(table_of("y", tree=TREES, y=[name.upper() for name in TREES])))
    assert model(table_of(tree=["oak", "birch"])).tolist() == [2, 1]


def test_data_rescaled_in_another_way_is_refused():
    housing = Table("housing")
    train = Normalize()(housing[:400])
    model = ForestLearner(5)(train)
    np.testing.assert_allclose(model(housing[:400]), model(train))
    with pytest.raises(InputError, match="rescaled"):
        model(Normalize()(housing[400:]))


@both
def test_an_unseen_category_is_missing_and_counted(learner):
    model = learner(20)(table_of("y", tree=TREES, y=[1, 2, 9] * 20))
    with pytest.warns(UnseenCategoryWarning, match="2 in 'tree'"):
        predicted = model(table_of(tree=["elm", "elm", None, "oak"]))
    assert predicted[0] == predicted[2] == model(np.array([[77.0]]))[0]


@both
def test_an_absent_or_retyped_variable_is_refused(learner):
    housing = Table("housing")
    model, others = learner(3)(housing), housing.domain.attributes[:-1]
    with pytest.raises(InputError, match="needs 'LSTAT'"):
        model(housing.transform(Domain([*others, ContinuousVariable("poverty")])))
    with pytest.raises(InputError, match="'LSTAT' is numeric in the model, but categorical"):
        model(housing.transform(Domain([*others, DiscreteVariable("LSTAT", ["a"])])))
    with pytest.raises(InputError, match="13 columns, but got 12"):
        model(housing.X[:, :12])
    np.testing.assert_array_equal(model(housing.transform(Domain(housing.domain.attributes[::-1]))), model(housing))


def test_names_that_differ_in_case_match_only_if_unambiguous():
    model = ForestLearner(3)(table_of("y", height=range(20), y=range(20)))
    with pytest.raises(InputError, match="needs 'height'"):
        model(table_of(Height=[1], HEIGHT=[2]))


@both
def test_timestamps_one_second_apart(learner):
    table = table_of("y", time=1.8e9 + np.arange(100.0), y=["early"] * 41 + ["late"] * 59)
    assert (learner(30)(table)(table) == table.Y).all()


@both
@pytest.mark.parametrize("name", ["iris", "heart_disease"])
def test_a_sparse_table_equals_the_dense_one(learner, name):
    table = Table(name)
    expected = learner(5)(table)(table, 1)
    model = learner(5)(table.to_sparse())
    np.testing.assert_allclose(model(table.to_sparse(), 1), expected)
    np.testing.assert_allclose(copy.deepcopy(model)(table, 1), expected)


@both
@pytest.mark.parametrize("present", [(0, 2), (1, 2), (0, 2, 3)])
def test_class_codes_with_gaps(learner, present):
    y = np.repeat(present, 20) * 1.0
    table = Table.from_numpy(Domain([ContinuousVariable("x")], DiscreteVariable("y", list("abcd"))), y[:, None], y)
    values, probabilities = learner(20)(table)(table, 2)
    assert (values == y).all()
    assert probabilities.shape[1] == 4
    np.testing.assert_allclose(probabilities[:, present].sum(axis=1), 1)


@both
def test_table_weights_are_used(learner):
    table = table_of("y", x=[0, 1] * 20, y=["a", "b"] * 10 + ["b", "a"] * 10).copy()
    with table.unlocked():
        table.set_weights(1)
        table.W[20:] = 0.01
    assert learner(20)(table)(np.array([[0.0], [1.0]])).tolist() == [0, 1]


@both
def test_class_weights_by_label(learner):
    table = table_of("y", x=[0] * 20 + [1] * 20, y=["a", "a", "a", "b"] * 10)
    assert set(learner(20, class_weight={"b": 10})(table)(table)) == {1}
    with pytest.raises(InputError, match="names 'c'"):
        learner(class_weight={"c": 10})(table)


def test_the_group_meta_keeps_out_of_bag_honest():
    random = np.random.default_rng(0)
    table = table_of("y", x=np.repeat(random.random(40), 8), y=np.repeat(random.choice(["a", "b"], 40), 8))
    table = with_metas(table, [(StringVariable("plot"), np.repeat([f"p{i}" for i in range(40)], 8))])
    assert ForestLearner()(table).figure("oob_errors")[-1] < 0.05
    table.attributes[GROUP_KEY] = "plot"
    assert ForestLearner()(table).figure("oob_errors")[-1] > 0.25


@both
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (table_of(x=[1, 2]), "no target variable"),
        (table_of("y", x=[1, 2], y=["a", "a"]), "'y' has only one class, a"),
        (table_of("y", x=[1, 2], y=["a", "b"])[:0], "no rows"),
        (table_of("y", x=[1, 2], y=[None, None]), "'y' is missing in every row"),
        (table_of("y", y=[1, 2]), "no variables"),
        (table_of("y", x=[1, 1], z=[None, None], y=[1, 2]), "No variable is usable: 'x' and 'z'"),
    ],
)
def test_bad_data_is_named(learner, table, message):
    with pytest.raises(InputError, match=message):
        learner()(table)


@both
def test_infinity_is_named(learner):
    table = table_of("y", a=[1, 2, 3], b=[1, 2, 3], y=[1, 2, 3])
    model = learner(2)(table)
    table = table.copy()
    with table.unlocked():
        table.X[1, 1] = -np.inf
    for call in (learner(), model):
        with pytest.raises(InputError, match="'b' is infinite in row 2"):
            call(table)


def test_remarks_point_out_what_was_probably_misread():
    n = 100
    table = table_of(
        "y",
        commas=[f"{i % 9},5" for i in range(n)],
        gaps=["n/a", *(str(i % 9) for i in range(n - 1))],
        codes=[str(i % 9) for i in range(n)],
        many=[f"k{i}" for i in range(n)],
        flat=[1] * 96 + [2] * 4,
        typed=["Fagus", "FAGUS"] * 50,
        y=range(n),
    )
    found = remarks(with_metas(table, [(StringVariable("comment"), np.array(["text"] * n))]))
    expected = [
        "'commas' looks numeric",
        "'gaps' looks numeric",
        "'Fagus' and 'FAGUS'",
        "Over 60 categories: 'many'",
        "same in 'flat'",
    ]
    assert [part in warning for part, warning in zip(expected, found.warnings, strict=True)] == [True] * 5
    assert found.notes == ["Text is left out of the model: 'comment'."]


def test_a_first_prediction_computes_only_the_figure_that_it_needs():
    table = Table("titanic")
    model = ForestLearner(2)(table)
    before = set(model.figures)
    model(table)
    assert model.figures.keys() - before == {"seen_levels"}


@both
def test_learners_copy_and_rebuild(learner):
    original = learner(7, preprocessors=[], max_depth=3)
    assert repr(original) == f"{learner.__name__}(n_estimators=7, max_depth=3, preprocessors=())"
    for twin in (copy.deepcopy(original), pickle.loads(pickle.dumps(original)), learner(**original.params)):
        assert twin.params == original.params
