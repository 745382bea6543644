"""Lets the trials of a sweep share their data: it is loaded once, and encoded once a split."""

import threading
from collections.abc import Callable

from mlpx.config.guess import Guess
from mlpx.config.schema import Config, DatasetConfig
from mlpx.data.dataset import Source
from mlpx.data.load import load_source, source_key
from mlpx.data.rows import TargetKind
from mlpx.data.schema import Layout
from mlpx.machine import memory_bytes
from mlpx.tasks.choice import target_kind
from mlpx.training.finetune.weights import Earlier
from mlpx.training.prepare import Prepared, prepared_key

SHARE_OF_MEMORY = 1 / 4


class DataCache:
    """The last source that was loaded, and as many encodings as fit in memory."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._source: tuple[object, Source] | None = None
        self._earlier: tuple[str, Earlier] | None = None
        self._layout: tuple[object, tuple[Layout, list[Guess]]] | None = None
        self._prepared: dict[object, Prepared] = {}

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
        with self._lock:
            if not self._source or self._source[0] != key:
                self._source = key, load_source(dataset, kind, layout, check)
            elif check:
                check(self._source[1].fingerprint)
            return self._source[1]

    def earlier(self, name: str) -> Earlier:
        """The run that `model.init_from` names."""
        with self._lock:
            if not self._earlier or self._earlier[0] != name:
                self._earlier = name, Earlier.open(name)
            return self._earlier[1]

    def layout_like(self, earlier: Layout, config: Config) -> tuple[Layout, list[Guess]]:
        """The layout by which a config's table gives an earlier run's features."""
        from mlpx.training.finetune.schema import layout_like  # It imports polars.

        key = source_key(config.dataset), config.task.name, earlier
        with self._lock:
            if not self._layout or self._layout[0] != key:
                kind = target_kind(config.task.name)
                self._layout = key, layout_like(earlier, config.dataset, kind)
            return self._layout[1]

    def forget_source(self) -> None:
        self._source = None

    def prepared(self, config: Config, origin: object, encode: Callable[[], Prepared]) -> Prepared:
        """`origin` tells apart the folders that decisions were taken from, if any were."""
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
