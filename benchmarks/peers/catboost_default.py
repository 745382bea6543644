"""What a user would run: read a CSV, hold a fifth out, fit CatBoost as it comes, score and save."""

import json
import sys
import tempfile

import pandas as pd
from catboost import CatBoostClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split


def main(file, target, *ignored):
    x = pd.read_csv(file, na_values=" ").drop(columns=list(ignored))
    y, categorical = x.pop(target), list(x.select_dtypes(exclude="number").columns)
    x[categorical] = x[categorical].fillna("").astype(object)
    x, x_test, y, y_test = train_test_split(x, y, test_size=0.2, random_state=0, stratify=y)
    model = CatBoostClassifier(verbose=False, allow_writing_files=False, cat_features=categorical)
    model.fit(x, y)
    with tempfile.TemporaryDirectory() as scratch:
        model.save_model(f"{scratch}/model.cbm")
    print(json.dumps({"log_loss": log_loss(y_test, model.predict_proba(x_test))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
