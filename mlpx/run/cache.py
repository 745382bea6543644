"""Lets the trials of a sweep share their data: it is loaded once, and encoded once a split."""

import threading
from collections.abc import Callable
from dataclasses import replace

from mlpx.config.schema import Config
from mlpx.data.rows import Layout, Source
from mlpx.data.sources import load_source, source_key
from mlpx.machine import memory_bytes
from mlpx.run.prepared import Prepared, Stored, prepared_key
from mlpx.tasks.choice import target_kind

SHARE_OF_MEMORY = 1 / 4


class DataCache:
    """The last source that was loaded, and as many encodings as fit in memory."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._source: tuple[object, Source] | None = None
        self._prepared: dict[object, Prepared] = {}

    def source(self, config: Config, layout: Layout | None = None) -> Source:
        every_row = replace(config.dataset, train_rows=None, label_noise=0.0)
        key = source_key(every_row), (kind := target_kind(config.task.name)), layout
        with self._lock:
            if not self._source or self._source[0] != key:
                self._source = key, load_source(config.dataset, kind, layout)
            return self._source[1]

    def forget_source(self) -> None:
        self._source = None

    def prepared(
        self, config: Config, stored: Stored | None, encode: Callable[[], Prepared]
    ) -> Prepared:
        key = prepared_key(config), stored and stored.digest
        with self._lock:
            if key not in self._prepared:
                while self._prepared and self._bytes() > memory_bytes() * SHARE_OF_MEMORY:
                    del self._prepared[next(iter(self._prepared))]
                self._prepared[key] = encode()
            return self._prepared[key]

    def _bytes(self) -> int:
        parts = (part for d in self._prepared.values() for part in (d.train, d.validation, d.test))
        return sum(part.feature_bytes for part in parts)
