"""Fit one peer at its defaults on a table's three files, and print its test scores as JSON."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def catboost(regression, seed, train, validation, categorical):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostRegressor if regression else CatBoostClassifier
    model = kind(random_seed=seed, verbose=False, allow_writing_files=False)
    return model.fit(*train, eval_set=validation, cat_features=categorical)


def realmlp(regression, seed, train, validation, categorical):
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    kind = RealMLP_TD_Regressor if regression else RealMLP_TD_Classifier
    model = kind(random_state=seed, device="cpu", n_threads=2)
    model.fit(*train, X_val=validation[0], y_val=validation[1], cat_col_names=categorical)
    return model


def main(tool, folder, target, task, seed):
    frames = [pd.read_csv(Path(folder) / f"{part}.csv") for part in ("train", "validation", "test")]
    regression = task == "regression"
    features = frames[0].drop(columns=target)
    categorical = list(features.select_dtypes(exclude="number").columns)
    classes = np.unique(frames[0][target])

    def pair(frame):
        x = frame.drop(columns=target)
        x[categorical] = x[categorical].fillna("").astype(object)
        y = frame[target].to_numpy()
        return x, y.astype(float) if regression else np.searchsorted(classes, y)

    train, validation, (x, y) = map(pair, frames)
    fit = {"catboost": catboost, "realmlp": realmlp}[tool]
    model = fit(regression, int(seed), train, validation, categorical)
    if regression:
        scores = {"error": np.sqrt(np.mean((np.ravel(model.predict(x)) - y) ** 2))}
    else:
        chances = model.predict_proba(x)
        truth = np.clip(chances[np.arange(len(y)), y], 1e-15, None)
        scores = {"error": np.mean(chances.argmax(1) != y), "log_loss": -np.log(truth).mean()}
    print(json.dumps({name: float(value) for name, value in scores.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
