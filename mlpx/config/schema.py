"""Every setting, with its type, default, bounds and meaning."""

from dataclasses import dataclass, field
from typing import Any, Literal, NewType

from mlpx.config import needs

# A name in one of the registries, which lie above this package and check it. Most such settings
# also take a dotted path to the user's own code.
Name = NewType("Name", str)
Initialiser = Literal[
    "glorot_uniform", "glorot_normal", "he_uniform", "he_normal",
    "lecun_uniform", "lecun_normal", "normal", "zeros",
]  # fmt: skip
Patience = int | Literal["auto"] | None
Scaling = Literal["auto", "standard", "minmax", "symmetric", "robust", "pixels", "none"]


def setting(default: Any, meaning: str, *conditions: needs.Need, **marks: Any) -> Any:
    """A field. `least`, `above`, `below` and `most` bound its numbers.

    Without all its `conditions` it has no effect, and typing it is refused: see effects.py.
    A `traced` setting reaches the compiled program as an argument, so trials that differ only in
    such settings share one program. With `traced="if used"`, zero compiles the feature away.
    """
    return field(default=default, metadata={"meaning": meaning, "needs": conditions, **marks})


@dataclass(frozen=True)
class DatasetConfig:
    """Where the rows are, how they are read, and how they are split."""

    name: Literal["mnist", "fashion_mnist", "penguins", "random", "file"] = setting(
        "file", "Where the rows come from when `path` is not set"
    )
    path: str | None = setting(None, "A table, an `.npz` file or a folder of IDX files")
    loader: Name | None = setting(None, "The dotted path of a function that gives the data")
    target: str | tuple[str, ...] | None = setting(
        None, "The column to predict, by name or by position from 1; a list for several"
    )
    validation_path: str | None = setting(None, "A separate file of validation rows")
    test_path: str | None = setting(None, "A separate file of test rows")

    validation_fraction: float | None = setting(
        None,
        "Share of rows set aside to validate; by default 0.15, or none with `model.folds`",
        needs.DRAWN_VALIDATION,
        least=0,
        below=1,
    )
    test_fraction: float | None = setting(
        None,
        "Share of rows set aside for the test; by default likewise",
        needs.DRAWN_TEST,
        least=0,
        below=1,
    )
    split: Literal["auto", "random", "ordered", "group", "copies"] = setting(
        "auto", "How rows are held out; `auto` looks for IDs, dates and copies", needs.DRAWN_ROWS
    )
    split_seed: int = setting(
        0, "Seeds the split, and the `random` dataset", needs.SEEDED_ROWS, least=0
    )
    order_by: str | None = setting(None, "The column that orders an ordered split", needs.TABLE)
    group: str | None = setting(
        None, "The column whose equal values stay on one side of a split", needs.TABLE
    )
    folds: int | None = setting(None, "Number of cross-validation folds", least=2, most=10**4)
    fold: int | None = setting(None, "The fold that validates, from 0", least=0, below=10**4)
    train_rows: int | None = setting(
        None, "Train on so many rows only; a smaller subset lies in a larger", least=2, most=10**12
    )
    label_noise: float = setting(0.0, "Share of the training labels to redraw", least=0, most=1)
    weight: str | None = setting(None, "A column of sample weights", needs.TABLE)
    scaling: Scaling = setting(
        "auto", "How numbers are scaled; `minmax` is 0..1, `symmetric` -1..1"
    )

    missing: tuple[str, ...] | dict[str, tuple[str, ...]] = setting(
        (),
        "Further values that mean missing: `[-200]`, or for one column `{age:[999]}`",
        needs.TABLE,
    )
    find_markers: bool | None = setting(
        None,
        "Whether a far value that recurs, such as 999, means missing; unset, mlpx asks if in doubt",
        needs.TABLE,
    )
    find_slips: bool | None = setting(
        None,
        "Whether to leave out a lone target far from all others; unset, mlpx asks if there is one",
        needs.AMOUNTS,
    )
    totals: Literal["anywhere", "labelled", "keep"] = setting(
        "anywhere",
        "Leave out rows that are exact sums, also those only `labelled` Total or Mean, or none",
        needs.TABLE,
        needs.FILE_FOR_TOTALS,
    )
    notes: Literal["skip", "keep"] = setting(
        "skip", "Whether notes, comments and repeated headers are left out", needs.GRID
    )
    units_rows: int | None = setting(
        None,
        "Rows of units or descriptions under the header; else they are detected",
        needs.GRID,
        least=0,
        most=100,
    )
    merge_case: bool | None = setting(
        None,
        "Whether `north` and `North` are one category; by default except in codes",
        needs.TABLE,
    )
    extrapolate: bool = setting(
        True, "Follow trends, straight lines and long tails beyond the usual range", needs.TABLE
    )
    ignore: tuple[str, ...] = setting((), "Columns to leave out", needs.TABLE)
    numeric: tuple[str, ...] = setting((), "Columns to read as numbers", needs.TABLE)
    categorical: tuple[str, ...] = setting((), "Columns to read as categories", needs.TABLE)
    date: tuple[str, ...] = setting((), "Columns to read as dates or times", needs.TABLE)
    duration: tuple[str, ...] = setting((), "Columns to read as lengths of time", needs.TABLE)
    text: tuple[str, ...] = setting((), "Columns to read as free text", needs.TABLE)
    separator: str | None = setting(
        None, "One character, `tab` or `space`; else it is detected", needs.DELIMITED
    )
    decimal: Literal[".", ","] | None = setting(
        None, "The decimal mark, where 1,234 leaves doubt", needs.TABLE
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(
        None, "How to read 01/02/2024", needs.TABLE
    )
    encoding: str = setting(
        "utf-8", "The text encoding, such as `cp1252` or `utf-16`", needs.TEXT_FILE
    )
    header: bool | None = setting(
        None, "Whether a row names the columns; else it is detected", needs.GRID
    )
    skip_rows: int | None = setting(
        None, "Lines above the table; else they are detected", needs.GRID, least=0, most=10**9
    )
    sheet: str | None = setting(
        None, "The sheet of an xlsx file, by name or position from 1", needs.WORKBOOK
    )
    memory_gb: float | None = setting(
        None, "Memory to count on before rows go to disk; else it is detected", above=0
    )

    rows: int = setting(
        1000,
        "`random`: rows for training and validation",
        needs.GENERATED_ROWS,
        least=2,
        most=10**9,
    )
    test_rows: int = setting(
        200, "`random`: further rows for the test", needs.GENERATED, least=0, most=10**9
    )
    features: int = setting(
        20, "`random`: number of features", needs.GENERATED, least=1, most=10**6
    )
    classes: int = setting(
        2, "`random`: number of classes, or 0 for regression", needs.GENERATED, least=0, most=5000
    )
    labels: Literal["learnable", "noise"] = setting(
        "learnable", "`random`: the kind of targets", needs.GENERATED
    )


@dataclass(frozen=True)
class TaskConfig:
    """What is predicted, by which loss, and how a class is decided."""

    name: Name = setting("auto", "The task")
    output: Name | None = setting(
        None, "The last layer; by default identity, sigmoid or softmax, as the task needs"
    )
    loss: Name | None = setting(None, "By default cross-entropy for classes, and `mse` for numbers")
    huber_delta: float = setting(
        1.0, "Where Huber turns linear, in standard deviations", needs.HUBER, above=0
    )
    non_negative: bool | None = setting(
        None, "Whether predictions stop at zero; by default for counts and amounts", needs.AMOUNTS
    )
    positive: str | None = setting(None, "The positive class; else the true one, or the rarer")
    threshold: float | Literal["auto"] | None = setting(
        None,
        "Probability from which a row is positive; `auto` takes the best F1 on validation rows",
        least=0,
        most=1,
    )
    costs: dict[str, float] | None = setting(
        None,
        "What missing each class costs, as in `{Yes:5,No:1}`; sets the decision",
        needs.CLASSES,
        least=0,
    )
    class_weights: Literal["balanced"] | tuple[float, ...] | dict[str, float] | None = setting(
        None, "`balanced`, a list in class order, or `{class: weight}`", needs.CLASSES, above=0
    )
    label_smoothing: float = setting(
        0.0,
        "Share of a label spread over all",
        needs.CLASSES,
        needs.BUILT_IN_LOSS,
        least=0,
        below=1,
    )
    smooth_towards: Literal["all", "common"] = setting(
        "all",
        "Which classes get that share: all alike, or rare ones less",
        needs.CLASSES,
        needs.BUILT_IN_LOSS,
        needs.SMOOTHING,
    )
    calibrate: bool | None = setting(
        True,
        "Calibrate on validation rows; null does so only after smoothing or class weights",
        needs.CLASSES,
    )


@dataclass(frozen=True)
class ModelConfig:
    """The network, its starting weights and its regularisation."""

    hidden: tuple[int, ...] = setting(
        (128, 128), "Widths of up to 1,000 hidden layers", least=1, most=10**8
    )
    block: Name = setting("dense", "What each hidden layer is", needs.HIDDEN)
    activation: Name | tuple[Name, ...] = setting(
        "relu", "One, or one a layer", needs.HIDDEN, needs.BUILT_IN_BLOCK
    )
    dropout: float | tuple[float, ...] = setting(
        0.0, "One rate, or one a layer", needs.HIDDEN, least=0, below=1, traced="if used"
    )
    input_dropout: float = setting(0.0, "Rate on the inputs", least=0, below=1, traced="if used")
    norm: Literal["none", "batch", "layer"] = setting(
        "none", "Comes before each activation", needs.HIDDEN, needs.BUILT_IN_BLOCK
    )
    bias: bool = setting(True, "Whether layers have biases")
    weight_init: Initialiser = setting("glorot_uniform", "How weights start", needs.NEW_WEIGHTS)
    weight_stddev: float = setting(
        0.05, "For `weight_init=normal`", needs.NEW_WEIGHTS, needs.NORMAL_WEIGHTS, above=0
    )
    bias_init: Initialiser | Literal["prior"] = setting(
        "zeros",
        "How biases start; `prior` is zeros, but the classes' shares in the last layer",
        needs.NEW_WEIGHTS,
        needs.BIASES,
    )
    bias_stddev: float = setting(
        0.05,
        "For `bias_init=normal`",
        needs.NEW_WEIGHTS,
        needs.BIASES,
        needs.NORMAL_BIASES,
        above=0,
    )
    weight_l1: float = setting(0.0, "Penalty on the weights' absolute sum", least=0)
    weight_l2: float = setting(0.0, "Penalty on the weights' squared sum", least=0)
    bias_l1: float = setting(0.0, "Penalty on the biases' absolute sum", needs.BIASES, least=0)
    bias_l2: float = setting(0.0, "Penalty on the biases' squared sum", needs.BIASES, least=0)
    activation_l1: float = setting(
        0.0, "Penalty on a row's absolute activations", needs.HIDDEN, needs.LEARNT_HIDDEN, least=0
    )
    activation_l2: float = setting(
        0.0, "Penalty on a row's squared activations", needs.HIDDEN, needs.LEARNT_HIDDEN, least=0
    )
    max_norm: float | None = setting(None, "Cap on the length of a unit's weights", above=0)
    non_negative: bool = setting(False, "Keep weights at zero or above")

    init_from: str | None = setting(None, "A run whose weights and encoder to start from")
    freeze: tuple[int, ...] = setting(
        (), "Layers that stay as they are, numbered from 1", least=1, most=1001
    )
    members: int = setting(1, "Networks to average, of each kind and fold", least=1, most=1024)
    kinds: dict[str, dict[str, Any]] | None = setting(
        None, "Up to 100 unlike networks to blend: for each name, the settings that it changes"
    )
    least_rows: int = setting(
        0, "For a kind: leave it out below so many rows", needs.KINDS, least=0, most=10**12
    )
    most_rows: int | None = setting(
        None, "For a kind: leave it out above so many rows", needs.KINDS, least=1, most=10**12
    )
    folds: int | None = setting(
        None, "Cross-fit on so many folds, in place of setting rows aside", least=2, most=100
    )
    few_folds_above: int | None = setting(
        None,
        "Above so many rows, use two small folds. Typing `folds` unsets it",
        needs.FOLDS,
        least=1,
        most=10**12,
    )
    tested_folds: Literal["all", "last"] = setting(
        "all",
        "Which give the test score. A sweep takes the last, and ranks on the others",
        needs.FOLDS,
    )
    rate_multiplier: float = setting(
        1.0, "Multiplies every kind's learning rate, for searches", above=0, traced=True
    )
    standardise: bool = setting(
        False, "Hold numbers within the training range, and standardise them", needs.NUMBERS
    )
    smooth_clip: float | None = setting(
        None, "Squash scaled numbers into this bound", needs.NUMBERS, above=0
    )
    input_scale: bool | Literal["column"] = setting(
        False, "Learn a scale for each input, or one gate for each column"
    )
    column_dropout: float = setting(
        0.0, "Share of the columns set to 0 in each training row", least=0, below=1, traced=True
    )
    scale_l1: float = setting(
        0.0,
        "Penalty on the scales' absolute sum, over the root of the rows",
        needs.SCALES,
        needs.LEARNT_INPUTS,
        least=0,
        traced=True,
    )
    bins_l1: float = setting(
        0.0,
        "The same on the number embeddings",
        needs.BINS,
        needs.LEARNT_INPUTS,
        least=0,
        traced=True,
    )
    category_l2: float = setting(
        0.0,
        "Penalty on the category embeddings' squared sum, over the rows",
        needs.EMBEDDED,
        needs.LEARNT_INPUTS,
        least=0,
        traced=True,
    )
    bins: int = setting(
        0, "Pieces in each number's piecewise-linear embedding", needs.NUMBERS, least=0, most=10**4
    )
    number_embedding: int = setting(
        4, "Size of a number's embedding", needs.BINS, least=1, most=10**4
    )
    embedding_rate: float = setting(
        1.0,
        "Multiplies the embeddings' learning rate",
        needs.EMBEDDINGS,
        needs.LEARNT_INPUTS,
        least=0,
        traced=True,
    )
    category_rate: float | None = setting(
        None,
        "In its place, for category embeddings",
        needs.EMBEDDED,
        needs.LEARNT_INPUTS,
        least=0,
        traced=True,
    )
    scale_rate: float = setting(
        1.0,
        "Multiplies the input scale's learning rate",
        needs.SCALES,
        needs.LEARNT_INPUTS,
        least=0,
        traced=True,
    )
    one_hot_limit: int = setting(
        32, "Columns with more categories are embedded", needs.CATEGORIES, least=0, most=10**9
    )
    category_embedding: int = setting(
        8, "Size of a category's embedding", needs.EMBEDDED, least=1, most=10**4
    )

    def per_layer(self, value: Any) -> tuple[Any, ...]:
        return value if isinstance(value, tuple) else (value,) * len(self.hidden)

    @property
    def dropout_rates(self) -> tuple[float, ...]:
        """The inputs' rate, then each hidden layer's."""
        return (self.input_dropout, *self.per_layer(self.dropout))


@dataclass(frozen=True)
class OptimizerConfig:
    """How gradients become updates."""

    name: Name = setting("adam", "The algorithm: any of Optax's")
    options: dict[str, Any] | None = setting(None, "Its further arguments, such as `{b1:0.9}`")
    learning_rate: float = setting(0.001, "The schedule's peak", least=0, traced=True)
    weight_decay: float = setting(0.0, "Decoupled decay of the weights", least=0, traced=True)
    schedule: Name = setting("constant", "Over the steps")
    decay: float = setting(
        0.001, "`inverse_time`: the rate is over 1 + decay * step", needs.INVERSE_TIME, least=0
    )
    warmup: float = setting(0.0, "Share of the steps in which the rate rises", least=0, below=1)
    averaging: float = setting(
        0.0, "Deliver a moving average over this share of the steps", least=0, most=1
    )
    clip_norm: float | None = setting(None, "Cap on the gradient's global length", above=0)
    momentum: float = setting(0.0, "For SGD and RMSprop", least=0, below=1)
    nesterov: bool = setting(False, "Nesterov's form of momentum", needs.MOMENTUM)
    beta1: float = setting(0.9, "Adam's decay of the mean gradient", least=0, below=1)
    beta2: float = setting(0.999, "Adam's and RMSprop's decay of its square", least=0, below=1)
    epsilon: float = setting(1e-8, "Keeps their divisor above zero", above=0)


@dataclass(frozen=True)
class TrainerConfig:
    """For how long a run trains, and where."""

    epochs: int | None = setting(
        None, "By default enough for `steps`, from 10 to 200", least=1, most=10**9
    )
    max_steps: int | None = setting(None, "Stop after exactly so many updates", least=1, most=10**9)
    steps: int = setting(
        4000,
        "Updates that the default number of epochs aims at",
        needs.AUTOMATIC_LENGTH,
        least=1,
        most=10**9,
    )
    batch_size: int | Literal["full"] | None = setting(
        None, "By default a power of two that makes `batches` an epoch", least=1, most=10**9
    )
    batches: int = setting(
        32,
        "Batches an epoch that the default batch size aims at",
        needs.AUTOMATIC_BATCH,
        least=1,
        most=10**9,
    )
    smallest_batch: int = setting(
        16, "Floor of the default batch size", needs.AUTOMATIC_BATCH, least=1, most=10**9
    )
    largest_batch: int = setting(
        128, "Cap on the default batch size", needs.AUTOMATIC_BATCH, least=1, most=10**9
    )
    patience: Patience = setting(
        20,
        "Stop after so many epochs with no new best; `auto` waits longer for a late best",
        needs.VALIDATION,
        least=0,
        most=10**9,
    )
    monitor: Name = setting(
        "loss", "The validation metric that picks the best epoch", needs.VALIDATION
    )
    keep: Literal["best", "last"] = setting(
        "best", "Which epoch's weights are delivered", needs.VALIDATION_FOR_BEST
    )
    require: tuple[str, ...] = setting((), "Test scores to reach, such as `accuracy>=0.9`")
    device: Literal["auto", "cpu", "gpu", "tpu"] = setting("auto", "Where to train")
    devices: int = setting(1, "How many devices share each batch", least=1, most=4096)
    precision: Literal["float32", "bfloat16"] = setting("float32", "Of the layers' products")
    log_every: int | None = setting(
        None,
        "Write a line to `steps.jsonl` every so many updates",
        needs.LOGGED_STEP,
        least=1,
        most=10**9,
    )
    diagnostics: bool = setting(False, "Record norms, activations and dead units for each layer")
    tensorboard: bool = setting(False, "Write TensorBoard events into the run folder")
    mlflow: bool = setting(False, "Log settings, curves, scores and the report to MLflow")


@dataclass(frozen=True)
class SweepConfig:
    """How the trials of a sweep or a search are run."""

    fail_fast: bool = setting(False, "Stop at the first trial that fails or diverges", needs.SWEEP)
    placement: Literal["auto", "threads", "stacked"] = setting(
        "auto",
        "By default a trial a core on a CPU, and stacked on an accelerator",
        needs.SIDE_BY_SIDE,
    )
    workers: int | None = setting(
        None, "Trials at a time; by default what fits", needs.SWEEP, least=1, most=10**5
    )
    search: tuple[str, ...] = setting(
        (), "What `mlpx tune` searches when given no range", needs.SEARCH
    )


@dataclass(frozen=True)
class Config:
    """All of a run's settings."""

    dataset: DatasetConfig = DatasetConfig()
    task: TaskConfig = TaskConfig()
    model: ModelConfig = ModelConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    trainer: TrainerConfig = TrainerConfig()
    sweep: SweepConfig = SweepConfig()
    seed: int = setting(0, "Seeds weights, shuffling and dropout", least=0, traced=True)
    tags: tuple[str, ...] = setting((), "Labels by which `compare --where` finds runs")
    # Records, not settings: the option chosen from each group, and the keys that were typed.
    choices: dict[str, str] = field(default_factory=dict)
    typed: tuple[str, ...] = field(default=(), compare=False)
    inherited: tuple[str, ...] = field(default=(), compare=False)  # Typed for an earlier run only.

    @property
    def fractions(self) -> tuple[float, float]:
        """The shares of rows that are set aside for validation, and for the test."""
        dataset = self.dataset
        default = 0.0 if self.model.folds and not dataset.folds else USUAL_FRACTION
        validation, test = dataset.validation_fraction, dataset.test_fraction
        return default if validation is None else validation, default if test is None else test


USUAL_FRACTION = 0.15
GROUPS = ("dataset", "task", "model", "optimizer", "trainer", "experiment")
PATH_KEYS = ("dataset.path", "dataset.validation_path", "dataset.test_path")
DECISION_KEYS = ("task.threshold", "task.costs")  # These can change after training.
DEVICE_KEYS = ("trainer.device", "trainer.devices")
# These decide which rows a model is scored on.
SPLIT_KEYS = (
    "dataset.split",
    "dataset.split_seed",
    "dataset.validation_fraction",
    "dataset.test_fraction",
    "dataset.order_by",
    "dataset.group",
    "dataset.folds",
)
