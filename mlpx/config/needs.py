"""What a setting needs in order to have an effect. The schema gives each setting its needs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mlpx.config.paths import table_format
from mlpx.plugins import is_dotted

Command = Literal["run", "sweep", "search"]
WORKBOOKS = ("xlsx", "xlsm", "xls", "xlsb", "ods")


@dataclass(frozen=True)
class Situation:
    """One variant of one run, once its data has been read."""

    config: Any  # A `Config`, which cannot be imported, as the schema imports this module.
    files: tuple[Path, ...]
    table: bool
    frame: bool  # Whether the table is a data frame from Python.
    own_parts: Collection[str]  # The held-out parts that came with the data.
    validates: bool
    numbers: int  # How many of the inputs are continuous.
    categories: tuple[int, ...]  # The size of each categorical input.
    classifies: bool
    # Whether any layer is initialised at random, rather than from an earlier run.
    draws_weights: bool
    steps: int  # The most steps that it may take.
    # Each key that the task or the optimizer does not take, mapped to which of the two.
    not_taken: dict[str, str]
    unused_options: list[str]  # The `options` that none of the user's parts takes.
    command: Command


class Need(NamedTuple):
    """A condition, and the words that complete "it needs"."""

    words: str
    is_met: Callable[[Situation], object]


def _has_format(run: Situation, formats: Collection[str], *, other: bool = False) -> bool:
    return run.table and any((table_format(file) in formats) != other for file in run.files)


def _is_generated(run: Situation, names: Collection[str] = ("random", "xor", "spirals")) -> bool:
    dataset = run.config.dataset
    return dataset.name in names and not (dataset.path or dataset.loader)


def _draws_rows(run: Situation) -> bool:
    config, dataset = run.config, run.config.dataset
    shares = zip(("validation", "test"), config.fractions, strict=True)
    drawn = any(share and part not in run.own_parts for part, share in shares)
    return drawn or bool(dataset.folds or config.model.folds)


def _is_seeded(run: Situation) -> bool:
    dataset = run.config.dataset
    shuffles = _draws_rows(run) and (dataset.split != "ordered" or dataset.group)
    return bool(shuffles or dataset.train_rows or dataset.label_noise or RANDOM.is_met(run))


def _embeds_categories(run: Situation) -> bool:
    return any(size > run.config.model.one_hot_limit for size in run.categories)


def _has_bins(run: Situation) -> bool:
    return bool(run.config.model.bins and run.numbers)


def _learns_a_hidden_layer(run: Situation) -> bool:
    model = run.config.model
    return any(layer not in model.freeze for layer in range(1, len(model.hidden) + 1))


def _has_momentum(run: Situation) -> bool:
    """Return whether there is momentum. An optimizer without that setting has its own."""
    optimizer = run.config.optimizer
    given = optimizer.momentum or (optimizer.options or {}).get("momentum")
    return bool(given) or "optimizer.momentum" in run.not_taken


NOT_TEXT = (*WORKBOOKS, "parquet")
NOT_DELIMITED = (*NOT_TEXT, "jsonl", "ndjson", "arff")

TABLE = Need("a table, and the data is arrays", lambda run: run.table)
FILE_FOR_TOTALS = Need(
    "a file, as a frame keeps all its rows",
    lambda run: not run.frame or run.config.dataset.totals == "keep",
)
TEXT_FILE = Need("a table in a text file", lambda run: _has_format(run, NOT_TEXT, other=True))
DELIMITED = Need("a file such as CSV", lambda run: _has_format(run, NOT_DELIMITED, other=True))
WORKBOOK = Need("a workbook", lambda run: _has_format(run, WORKBOOKS))
GRID = Need("a workbook or a file such as CSV", lambda r: DELIMITED.is_met(r) or WORKBOOK.is_met(r))
RANDOM = Need("dataset=random", lambda run: _is_generated(run, ["random"]))
GENERATED = Need("dataset=random, xor or spirals", _is_generated)
GENERATED_ROWS = Need(f"{GENERATED.words}. For fewer rows, type dataset.train_rows", _is_generated)
DRAWN_VALIDATION = Need(
    "validation rows that are drawn, and these are given or come from dataset.folds",
    lambda run: "validation" not in run.own_parts and not run.config.dataset.folds,
)
DRAWN_TEST = Need(
    "test rows that are drawn, and this data has its own", lambda run: "test" not in run.own_parts
)
DRAWN_ROWS = Need("rows that mlpx holds out", _draws_rows)
SEEDED_ROWS = Need("rows that are drawn at random", _is_seeded)
VALIDATION = Need("validation rows", lambda run: run.validates)
VALIDATION_FOR_BEST = Need(
    "validation rows to find the best epoch by",
    lambda run: run.validates or run.config.trainer.keep == "last",
)

REGRESSION = Need("a regression", lambda run: not run.classifies)
HUBER = Need("task.loss=huber", lambda run: run.config.task.loss == "huber")
BUILT_IN_LOSS = Need("a built-in task.loss", lambda run: not is_dotted(run.config.task.loss))
SMOOTHING = Need("task.label_smoothing above 0", lambda run: run.config.task.label_smoothing)

HIDDEN = Need("a hidden layer", lambda run: run.config.model.hidden)
UNFROZEN_HIDDEN = Need("a hidden layer that is not frozen", _learns_a_hidden_layer)
NEW_WEIGHTS = Need(
    "a newly initialised layer, and all come from model.init_from", lambda run: run.draws_weights
)
GIVEN_WEIGHTS = Need(
    "model.init_from, or your own block or network",
    lambda r: r.config.model.init_from or r.config.model.network or is_dotted(r.config.model.block),
)
BUILT_IN_NETWORK = Need("model.network to be unset", lambda run: not run.config.model.network)
BUILT_IN_BLOCK = Need("a built-in model.block", lambda run: not is_dotted(run.config.model.block))
NORMAL_WEIGHTS = Need("model.weight_init=normal", lambda r: r.config.model.weight_init == "normal")
BIASES = Need("model.bias=true", lambda run: run.config.model.bias)
NORMAL_BIASES = Need("model.bias_init=normal", lambda run: run.config.model.bias_init == "normal")
FOLDS = Need("model.folds", lambda run: run.config.model.folds)
NUMBERS = Need("a continuous feature", lambda run: run.numbers)
BINS = Need("model.bins, and a continuous feature", _has_bins)
SCALES = Need("model.input_scale", lambda run: run.config.model.input_scale)
UNFROZEN_INPUTS = Need("layer 1 not to be frozen", lambda run: 1 not in run.config.model.freeze)
CATEGORIES = Need("a categorical feature", lambda run: run.categories)
EMBEDDED = Need("a feature with more categories than model.one_hot_limit", _embeds_categories)
EMBEDDINGS = Need(
    "model.bins, or an embedded category without model.category_rate",
    lambda r: _has_bins(r) or (_embeds_categories(r) and r.config.model.category_rate is None),
)

MOMENTUM = Need("optimizer.momentum above 0", _has_momentum)
INVERSE_TIME = Need(
    "optimizer.schedule=inverse_time", lambda run: run.config.optimizer.schedule == "inverse_time"
)
STEP_SCHEDULE = Need("optimizer.schedule=step", lambda run: run.config.optimizer.schedule == "step")
AUTOMATIC_LENGTH = Need(
    "trainer.epochs and trainer.max_steps to be unset",
    lambda run: not (run.config.trainer.epochs or run.config.trainer.max_steps),
)
AUTOMATIC_BATCH = Need(
    "trainer.batch_size to be unset", lambda run: run.config.trainer.batch_size is None
)
LOGGED_STEP = Need(
    "a run of that many steps", lambda run: run.steps >= (run.config.trainer.log_every or 0)
)
SWEEP = Need("a sweep: add -m", lambda run: run.command != "run")
SEARCH = Need("mlpx tune", lambda run: run.command == "search")
SIDE_BY_SIDE = Need(
    "a sweep, or several networks",
    lambda r: SWEEP.is_met(r) or r.config.model.members > 1 or r.config.model.folds,
)
