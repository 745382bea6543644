"""Print the test loss of five CatBoost fits, each stopped early on its own fifth of the rows."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold


def bagged_loss(folder, task):
    train, test = (pd.read_csv(Path(folder, f"{part}.csv.gz")) for part in ("train", "test"))
    y, truth, regression = train.pop("target"), test.pop("target"), task == "regression"
    categorical = list(train.select_dtypes(exclude="number").columns)
    for frame in (train, test):
        frame[categorical] = frame[categorical].fillna("").astype(object)
    kind, folds = (
        (CatBoostRegressor, KFold) if regression else (CatBoostClassifier, StratifiedKFold)
    )
    predictions = []
    for rest, held in folds(5, shuffle=True, random_state=0).split(train, y):
        model = kind(verbose=False, allow_writing_files=False, cat_features=categorical)
        stopping = {"eval_set": (train.iloc[held], y.iloc[held]), "early_stopping_rounds": 100}
        model.fit(train.iloc[rest], y.iloc[rest], **stopping)
        predictions.append(model.predict(test) if regression else model.predict_proba(test))
    mean = np.mean(predictions, 0)
    if regression:
        return float(root_mean_squared_error(truth, mean))
    return float(log_loss(truth, mean, labels=np.unique(y)))


if __name__ == "__main__":
    print(json.dumps({"loss": bagged_loss(*sys.argv[1:])}))
