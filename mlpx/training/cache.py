"""The cache by which a sweep loads its data once, and encodes it once for each split."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from mlpx.config.schema import Config, DatasetConfig
from mlpx.data.dataset import Dataset
from mlpx.data.load import dataset_key, load_dataset
from mlpx.data.rows import TargetType
from mlpx.data.schema import Schema
from mlpx.machine import memory_bytes
from mlpx.tasks.choice import target_type
from mlpx.training.training_data import TrainingData, prepared_key

SHARE_OF_MEMORY = 1 / 4
Value = TypeVar("Value")


class DataCache:
    """The dataset that was loaded last, and as many encodings of it as fit in memory."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._last: dict[str, tuple[object, Any]] = {}
        self._prepared: dict[object, TrainingData] = {}

    def last(self, name: str, key: object, make: Callable[[], Value]) -> Value:
        """Return the value cached under `name`, and make it again if `key` has changed."""
        with self._lock:
            if name not in self._last or self._last[name][0] != key:
                self._last[name] = key, make()
            return self._last[name][1]

    def dataset(self, config: Config, schema: Schema | None = None) -> Dataset:
        return self.load(config.dataset, target_type(config.task.asked), schema)

    def load(
        self,
        settings: DatasetConfig,
        target_type: TargetType,
        schema: Schema | None,
        check: Callable[[str], None] | None = None,
    ) -> Dataset:
        """Call `load_dataset`, or return its cached result."""
        key = dataset_key(settings), target_type, schema
        dataset = self.last(
            "dataset", key, lambda: load_dataset(settings, target_type, schema, check)
        )
        if check:
            check(dataset.fingerprint)
        return dataset

    def forget_dataset(self) -> None:
        self._last.pop("dataset", None)

    def prepared(
        self, config: Config, origin: object, encode: Callable[[], TrainingData]
    ) -> TrainingData:
        """Return cached training data. `origin` identifies any run whose guesses it uses."""
        key = prepared_key(config), origin
        with self._lock:
            if key not in self._prepared:
                while self._prepared and self._bytes() > memory_bytes() * SHARE_OF_MEMORY:
                    del self._prepared[next(iter(self._prepared))]
                self._prepared[key] = encode()
            return self._prepared[key]

    def _bytes(self) -> int:
        parts = (part for d in self._prepared.values() for part in (d.train, d.validation, d.test))
        return sum(part.feature_bytes for part in parts)
