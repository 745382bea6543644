"""What the trials of a sweep share, so that their data is loaded once and encoded once a split."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from mlpx.config.schema import Config, DatasetConfig
from mlpx.data.dataset import Source
from mlpx.data.load import load_source, source_key
from mlpx.data.rows import TargetKind
from mlpx.data.schema import Layout
from mlpx.machine import memory_bytes
from mlpx.tasks.choice import target_kind
from mlpx.training.training_data import Prepared, prepared_key

SHARE_OF_MEMORY = 1 / 4
Value = TypeVar("Value")


class DataCache:
    """The dataset that was loaded last, and as many encodings of it as fit in memory."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._last: dict[str, tuple[object, Any]] = {}
        self._prepared: dict[object, Prepared] = {}

    def last(self, name: str, key: object, make: Callable[[], Value]) -> Value:
        """The value that is kept under this name. It is made anew if its key has changed."""
        with self._lock:
            if name not in self._last or self._last[name][0] != key:
                self._last[name] = key, make()
            return self._last[name][1]

    def source(self, config: Config, layout: Layout | None = None) -> Source:
        return self.load(config.dataset, target_kind(config.task.name), layout)

    def load(
        self,
        dataset: DatasetConfig,
        kind: TargetKind,
        layout: Layout | None,
        check: Callable[[str], None] | None = None,
    ) -> Source:
        """As `load_source`."""
        key = source_key(dataset), kind, layout
        source = self.last("dataset", key, lambda: load_source(dataset, kind, layout, check))
        if check:
            check(source.fingerprint)
        return source

    def forget_source(self) -> None:
        self._last.pop("dataset", None)

    def prepared(self, config: Config, origin: object, encode: Callable[[], Prepared]) -> Prepared:
        """`origin` tells apart the folders that guesses were taken from, if any were."""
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
