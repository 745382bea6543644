"""Write the tables on which the tabular model's defaults are chosen, as tables.py reads them.

They come from scikit-learn, and from the R package mlbench (Debian: r-cran-mlbench). Most are
small and noisy. Each is dealt into several splits, in folders named TABLE.SPLIT.
"""

import argparse
import io
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

MLBENCH = {
    "BostonHousing": "medv",
    "Glass": "Type",
    "Ionosphere": "Class",
    "Ozone": "V4",
    "PimaIndiansDiabetes": "diabetes",
    "Servo": "Class",
    "Sonar": "Class",
    "Soybean": "Class",
    "Vehicle": "Class",
    "Vowel": "Class",
}
SAVED = {"telco_churn": "Churn", "seoul_bikes": "Rented Bike Count"}
REGRESSION = ("BostonHousing", "Ozone", "Servo", "diabetes", "seoul_bikes")
SLIPS = 0.005


def tables(saved):
    for name, target in MLBENCH.items():
        script = f"library(mlbench); data({name}); write.csv({name}, row.names=FALSE)"
        text = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout
        yield name, pd.read_csv(io.BytesIO(text)), target
    for name in ("diabetes", "breast_cancer"):
        yield name, getattr(datasets, f"load_{name}")(as_frame=True).frame, "target"
    for name, target in SAVED.items() if saved else ():
        frame = pd.read_csv(saved / f"{name}.csv", na_values=" ")
        yield name, frame.drop(columns="Date", errors="ignore"), target


def with_slips(frame):
    """Multiply a few of the features' numbers by 100, as a lost decimal point would."""
    numbers = frame.drop(columns="target").select_dtypes("number")
    slipped = np.random.default_rng(0).random(numbers.shape) < SLIPS
    return frame.assign(**numbers.mask(slipped, numbers * 100))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--saved", type=Path, help=f"a folder with {' and '.join(SAVED)} as CSV")
    parser.add_argument("--slips", action="store_true", help="make one number in 200 an outlier")
    options = parser.parse_args()
    for name, frame, target in tables(options.saved):
        frame = frame.dropna(subset=target).rename(columns={target: "target"})
        frame = frame.fillna(frame.median(numeric_only=True))  # RealMLP takes no blanks.
        frame = with_slips(frame) if options.slips else frame
        if name not in REGRESSION:
            frame["target"] = "class " + frame["target"].astype(str)
        for split in range(3 if len(frame) < 2000 else 1):
            dealt, count = frame.sample(frac=1, random_state=split), len(frame)
            folder = options.out / f"{name}.{split}"
            folder.mkdir(parents=True, exist_ok=True)
            cuts = {"train": (0, 0.6), "validation": (0.6, 0.75), "test": (0.75, 1)}
            for part, (start, end) in cuts.items():
                rows = dealt[int(start * count) : int(end * count)]
                rows.to_csv(folder / f"{part}.csv", index=False)


if __name__ == "__main__":
    main()
