"""Reads small tables as training and prediction do, without a network."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl

from mlpx.config.guess import guess_records
from mlpx.config.schema import DatasetConfig
from mlpx.data.dataset import Dataset
from mlpx.data.encoder.tables import TableEncoder
from mlpx.data.load import load_dataset
from mlpx.data.read.with_schema import labelled_rows, open_like
from mlpx.data.rows import Coded


def plain(values):
    if isinstance(values, Coded):
        return [values.keys[code] if code >= 0 else None for code in values.codes]
    return [None if np.isnan(value) else value for value in values]


@dataclass
class Trained:
    settings: DatasetConfig
    dataset: Dataset

    @property
    def column(self):
        return self.dataset.schema.features[0]

    @property
    def values(self):
        return plain(self.dataset.rows.features[self.column.name])

    @property
    def target(self):
        return plain(self.dataset.rows.targets[0])

    @property
    def messages(self):
        return " ".join(
            [*self.dataset.notes, *self.guessed.values(), *map(str, self.dataset.warnings)]
        )

    @property
    def guessed(self):
        return {each["setting"]: each["reason"] for each in guess_records(self.dataset.guesses)}

    @property
    def encoder(self):
        """As it comes back from a run's folder."""
        rows = self.dataset.rows.labelled()
        fitted = TableEncoder.fit(self.dataset, rows, "standard", lambda *_: "usual")
        return TableEncoder.from_json(json.loads(json.dumps(fitted.to_json(), allow_nan=False)))

    def later(self, encoder=None, **columns):
        """The rows of another file, and the warnings about it."""
        frame = pl.DataFrame(columns, strict=False)
        frame = frame if "y" in columns else frame.with_columns(y=pl.lit("1"))
        schema = (encoder or self.encoder).schema
        return labelled_rows(
            open_like(frame, self.settings, schema), self.settings, schema, self.dataset.store
        )

    def reads(self, cells, encoder=None):
        return plain(self.later(encoder, c=cells)[0].features["c"])

    def inputs(self, cells, encoder=None):
        rows, encoder = self.later(encoder, c=cells)[0], encoder or self.encoder
        return np.hstack(encoder.encode(rows, np.arange(len(cells))))


def trained(columns, target_type="auto", path="t.csv", **settings):
    """A list stands for one feature, named c. A target y is added if there is none."""
    columns = columns if isinstance(columns, dict) else {"c": columns}
    frame = pl.DataFrame(columns, strict=False)
    if "y" not in columns:
        frame = frame.with_columns(y=np.random.default_rng(9).normal(size=len(frame)).round(2))
    (frame.write_parquet if path.endswith("parquet") else frame.write_csv)(path)
    settings = DatasetConfig(path=path, target="y", **settings)
    return Trained(settings, load_dataset(settings, target_type))
