import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlpx.sklearn import Classifier, Regressor

pytestmark = pytest.mark.slow

# The checks fit some 200 times, and each new shape of data is compiled for.
TINY = {
    "model": "mlp",
    "hidden": [],
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "epochs": 3,
    "overrides": ["dataset.validation_fraction=0"],
}
EXEMPT = dict.fromkeys(
    (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")),
    "Weights scale a row's loss. Repeating rows also changes the batches, the split and the "
    "scaling of the columns, so the two models are alike but not equal.",
)


@pytest.fixture(scope="module", autouse=True)
def _composed_once():
    """Hydra takes longer to read the same YAML files again than a tiny model takes to train."""
    load, loaded = ConfigLoaderImpl.load_configuration, {}

    def once(loader, *arguments):
        if str(arguments) not in loaded:
            loaded[str(arguments)] = load(loader, *arguments)
        return loaded[str(arguments)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ConfigLoaderImpl, "load_configuration", once)
        yield


@parametrize_with_checks(
    [Classifier(**TINY), Regressor(**TINY)], expected_failed_checks=lambda _: EXEMPT
)
def test_scikit_learns_checks(estimator, check):
    if reason := EXEMPT.get(check.func.__name__):
        pytest.xfail(reason)  # Without the four fits that would show it.
    check(estimator)


def customers(rows=60):
    size = np.random.default_rng(0).normal(size=rows)
    plan = np.array(["a", "b", None] * (rows // 3))
    frame = pd.DataFrame({"y": np.where(np.arange(rows) % 9, size, np.nan), "plan": plan})
    return frame.set_axis(range(rows, 0, -1)), plan == "a"


def test_a_search_on_text_and_blanks_is_quiet_and_leaves_nothing(monkeypatch, capfd, recwarn):
    Path("temporary").mkdir()
    monkeypatch.setenv("MLPX_CACHE", str(Path("cache").absolute()))
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))
    frame, truth = customers()
    pipeline = make_pipeline(FunctionTransformer(), Classifier(**TINY | {"epochs": 20}))
    search = GridSearchCV(pipeline, {"classifier__learning_rate": np.array([0, 0.5])}, cv=2)
    search.fit(frame, np.where(truth, "yes", "no"))
    assert (search.best_params_, search.best_score_) == ({"classifier__learning_rate": 0.5}, 1)
    copy = pickle.loads(pickle.dumps(search))
    assert copy.predict(frame.assign(y=1e6)).shape == (60,)
    np.testing.assert_array_equal(copy.predict_proba(frame), search.predict_proba(frame))
    assert copy.best_estimator_[-1].model_.result["learnt_rows"] == 60
    regressor = Regressor(**TINY | {"epochs": 20})
    assert cross_val_score(regressor, frame, truth * 5.0, cv=2).min() > 0.9
    assert [str(path) for path in Path().rglob("*")] == ["temporary"]
    assert (*capfd.readouterr(), recwarn.list) == ("", "", [])


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [10, 9],
        [1.0, 2.0],
        ["a", "A"],
        ["", "NA"],
        ["1", "1.0"],
        ["no", "é"],
        ["False", "True"],
    ],
)
def test_labels_keep_their_type_and_their_columns(labels):
    frame, truth = customers()
    y = np.array(labels)[truth.astype(int)]
    model = Classifier(**TINY | {"epochs": 20, "learning_rate": 0.5}).fit(frame, y)
    np.testing.assert_array_equal(model.predict(frame), y, strict=True)
    np.testing.assert_array_equal(model.classes_[model.predict_proba(frame).argmax(1)], y)


def test_two_labels_are_not_scored_as_two_classes():
    frame, truth = customers()
    y = pd.DataFrame({"a": truth, "b": ~truth}).astype("Int64")
    model = Classifier(**TINY | {"learning_rate": 0.5}).fit(frame, y)
    assert get_scorer("roc_auc")(model, frame, y.astype(int)) > 0.9
    assert model.predict(frame).dtype == np.int64


def test_a_column_of_an_array_that_counts_is_a_feature():
    x = np.arange(60)[:, None]
    assert Regressor(**TINY | {"epochs": 20}).fit(x, x[:, 0]).score(x, x[:, 0]) > 0.99


def test_costs_and_weights_act():
    frame, truth = customers()
    blind, y = pl.DataFrame({"size": frame["y"].to_numpy()}), np.where(truth, "Yes", "No")
    model = Classifier(**TINY | {"epochs": 20})
    costly = clone(model).set_params(overrides=[*TINY["overrides"], "task.costs={Yes:50,No:1}"])
    assert (model.fit(blind, y).predict(blind) == "No").mean() > 0.8
    assert (costly.fit(blind, y).predict(blind) == "Yes").all()
    assert (model.fit(blind, y, 1 + 99 * truth).predict(blind) == "Yes").all()


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"dropout": 2}, "model.dropout must be"),
        ({"overrides": ["trainer.epochs=5"]}, "either in overrides or as epochs"),
        ({"overrides": ["dataset.target=plan"]}, "cannot set dataset.target"),
        ({"overrides": ["model.hiden=[3]"]}, 'Did you mean "model.hidden"'),
    ],
)
def test_a_bad_parameter_is_refused_by_name(parameters, words):
    with pytest.raises(ValueError, match=words):
        Classifier(**TINY | parameters).fit(*customers())


def test_sparse_input_fits_as_dense_does_and_a_failed_refit_leaves_no_model():
    x = sparse.random(80, 5, 0.5, "csr", random_state=0)
    y, model = np.arange(80) % 2, Classifier("mlp", hidden=[4], epochs=2, random_state=0)
    dense = model.fit(x.toarray(), y).predict_proba(x.toarray())
    np.testing.assert_array_equal(model.fit(x, y).predict_proba(x), dense)
    with pytest.raises(ValueError, match="GiB"):
        model.fit(sparse.csr_array((10**6, 10**6)), np.arange(10**6) % 2 + 7)
    with pytest.raises(NotFittedError):
        model.predict(x)
