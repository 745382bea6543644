"""Lets the trials of a sweep share their data: it is loaded once, and encoded once a split."""

import threading

from mlpx.config.schema import Config
from mlpx.data.prepare import Prepared, prepare, prepared_key
from mlpx.data.rows import Source
from mlpx.data.sources import load_source, source_key
from mlpx.machine import memory_bytes
from mlpx.runs.folder import RunFolder
from mlpx.workflow.earlier import earlier_encoder

SHARE_OF_MEMORY = 1 / 4


class Datasets:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._source: tuple[object, Source] | None = None
        self._prepared: dict[str, Prepared] = {}

    def get(self, config: Config, folder: RunFolder | None = None) -> Prepared:
        """A trial with a checkpoint in its `folder` keeps the encoder that is there."""
        with self._lock:
            encoder = None
            if folder and folder.last.exists():
                encoder = earlier_encoder(folder, self._load(config))
            key = prepared_key(config) + repr(encoder)
            if key not in self._prepared:
                while self._prepared and self._bytes() > memory_bytes() * SHARE_OF_MEMORY:
                    del self._prepared[next(iter(self._prepared))]
                self._prepared[key] = prepare(self._load(config), config, encoder)
            return self._prepared[key]

    def _load(self, config: Config) -> Source:
        key = source_key(config.dataset, config.task.name)
        if not self._source or self._source[0] != key:
            self._source = key, load_source(config.dataset, config.task.name)
        return self._source[1]

    def _bytes(self) -> int:
        parts = (part for d in self._prepared.values() for part in (d.train, d.validation, d.test))
        return sum(part.feature_bytes for part in parts)
