"""Every setting, with its type, default, bounds and meaning."""

from dataclasses import dataclass, field
from typing import Any, Literal, NewType

from mlpx.config import needs
from mlpx.config.stages import Stage

# A name in a registry. The registries are in higher packages, which check the name. Most such
# settings also take a dotted path to the user's own code.
Name = NewType("Name", str)
Initialiser = Literal[
    "glorot_uniform", "glorot_normal", "he_uniform", "he_normal",
    "lecun_uniform", "lecun_normal", "normal", "zeros",
]  # fmt: skip
Interval = int | Literal["log"] | None
Patience = int | Literal["auto"] | None
Scaling = Literal["auto", "standard", "minmax", "symmetric", "robust", "pixels", "none"]


def setting(
    default: Any, meaning: str, *conditions: needs.Need, stage: Stage = Stage.TRAINING, **marks: Any
) -> Any:
    """Declare a setting, with the `stage` of a run that it affects.

    Unless all its `conditions` hold it has no effect, and typing it is refused: see unused.py.

    `least`, `above`, `below` and `most` bound its numbers.

    `traced=True` passes it to the compiled program as an argument, so trials that differ only in
    such settings share one program. With `traced="if used"`, zero compiles the feature away.

    `is_set=True` sorts its list and drops duplicates.

    `inherited=False` keeps it from passing to a run that fine-tunes this one.

    `detected=True` has it detected again in each file that is predicted.
    """
    metadata = {"meaning": meaning, "needs": conditions, "stage": stage, **marks}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class DatasetConfig:
    """Where the rows are, how they are read, and how they are split."""

    name: Literal["mnist", "fashion_mnist", "penguins", "xor", "spirals", "random", "file"] = (
        setting("file", "The built-in dataset to use when `path` is not set", stage=Stage.ORIGIN)
    )
    path: str | None = setting(
        None, "A table, an `.npz` file or a folder of IDX files", stage=Stage.PATH
    )
    loader: Name | None = setting(
        None, "The dotted path of a function that returns the data", stage=Stage.ORIGIN
    )
    target: str | tuple[str, ...] | None = setting(
        None,
        "The column to predict, by name or by position from 1; a list for several",
        stage=Stage.TARGET,
    )
    validation_path: str | None = setting(
        None, "A separate file of validation rows", stage=Stage.PATH
    )
    test_path: str | None = setting(None, "A separate file of test rows", stage=Stage.PATH)

    validation_fraction: float | None = setting(
        None,
        "Share of rows set aside for validation; by default 0.15, unless `model.folds` validate",
        needs.DRAWN_VALIDATION,
        stage=Stage.HOLDOUT,
        least=0,
        below=1,
    )
    test_fraction: float | None = setting(
        None,
        "Share of rows set aside for the test; by default 0.15, unless `model.folds` test",
        needs.DRAWN_TEST,
        stage=Stage.HOLDOUT,
        least=0,
        below=1,
    )
    split: Literal["auto", "random", "ordered", "group", "copies"] = setting(
        "auto",
        "How rows are held out; `auto` looks for IDs, dates and duplicate rows",
        needs.DRAWN_ROWS,
        stage=Stage.SCHEME,
    )
    split_seed: int = setting(
        0,
        "Seeds the split, and the `random` dataset",
        needs.SEEDED_ROWS,
        stage=Stage.HOLDOUT | Stage.REPEAT,
        least=0,
    )
    order_by: str | None = setting(
        None, "The time column of an ordered split", needs.TABLE, stage=Stage.SCHEME
    )
    group: str | None = setting(
        None,
        "A column of IDs; rows with the same ID stay on one side of a split",
        needs.TABLE,
        stage=Stage.SCHEME,
    )
    folds: int | None = setting(
        None,
        "Number of cross-validation folds",
        stage=Stage.HOLDOUT,
        inherited=False,
        least=2,
        most=10**4,
    )
    fold: int | None = setting(
        None,
        "The fold to validate on, counted from 0",
        stage=Stage.SUBSET | Stage.REPEAT,
        inherited=False,
        least=0,
        below=10**4,
    )
    train_rows: int | None = setting(
        None,
        "Train on a subset of this size; smaller subsets lie inside larger ones",
        stage=Stage.SUBSET,
        inherited=False,
        least=2,
        most=10**12,
    )
    label_noise: float = setting(
        0.0,
        "Share of the training labels to replace with random ones",
        stage=Stage.SUBSET,
        inherited=False,
        least=0,
        most=1,
    )
    weight: str | None = setting(
        None, "A column of sample weights", needs.TABLE, stage=Stage.COLUMNS
    )
    scaling: Scaling = setting(
        "auto", "How numbers are scaled; `minmax` is 0..1, `symmetric` -1..1", stage=Stage.ENCODING
    )

    missing: tuple[str, ...] | dict[str, tuple[str, ...]] = setting(
        (),
        "Further values that mean missing: `[-200]`, or for one column `{age:[999]}`",
        needs.TABLE,
        stage=Stage.CELLS,
    )
    find_markers: bool | None = setting(
        None,
        "Whether a recurring extreme value, such as 999, is a missing-value code",
        needs.TABLE,
        stage=Stage.COLUMNS,
    )
    find_slips: bool | None = setting(
        None,
        "Whether to leave out rows whose target is an extreme outlier; unset, mlpx asks",
        needs.REGRESSION,
        stage=Stage.COLUMNS,
    )
    totals: Literal["anywhere", "labelled", "keep"] = setting(
        "anywhere",
        "`anywhere` drops rows that are sums; `labelled` also rows named Total; `keep` none",
        needs.TABLE,
        needs.FILE_FOR_TOTALS,
        stage=Stage.FILE,
    )
    notes: Literal["skip", "keep"] = setting(
        "skip",
        "Whether notes, comments and repeated headers are left out",
        needs.GRID,
        stage=Stage.FILE,
    )
    units_rows: int | None = setting(
        None,
        "Rows of units or descriptions under the header; else they are detected",
        needs.GRID,
        stage=Stage.LAYOUT,
        detected=True,
        least=0,
        most=100,
    )
    merge_case: bool | None = setting(
        None,
        "Whether `north` and `North` are one category; by default yes, except in codes",
        needs.TABLE,
        stage=Stage.COLUMNS,
    )
    extrapolate: bool = setting(
        True,
        "Leave trends and long tails unclipped, so that the model can follow them",
        needs.TABLE,
        stage=Stage.ENCODING,
    )
    ignore: tuple[str, ...] = setting((), "Columns to leave out", needs.TABLE, stage=Stage.COLUMNS)
    numeric: tuple[str, ...] = setting(
        (), "Columns to read as numbers", needs.TABLE, stage=Stage.COLUMNS
    )
    categorical: tuple[str, ...] = setting(
        (), "Columns to read as categories", needs.TABLE, stage=Stage.COLUMNS
    )
    date: tuple[str, ...] = setting(
        (), "Columns to read as dates or times", needs.TABLE, stage=Stage.COLUMNS
    )
    duration: tuple[str, ...] = setting(
        (), "Columns to read as durations", needs.TABLE, stage=Stage.COLUMNS
    )
    text: tuple[str, ...] = setting(
        (), "Columns to read as free text", needs.TABLE, stage=Stage.COLUMNS
    )
    separator: str | None = setting(
        None,
        "One character, `tab` or `space`; else it is detected",
        needs.DELIMITED,
        stage=Stage.LAYOUT,
    )
    decimal: Literal[".", ","] | None = setting(
        None,
        "The decimal mark, for numbers such as 1,234 that could be read either way",
        needs.TABLE,
        stage=Stage.CELLS,
        detected=True,
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(
        None,
        "The order of day, month and year in dates such as 01/02/2024",
        needs.TABLE,
        stage=Stage.CELLS,
        detected=True,
    )
    encoding: str = setting(
        "utf-8",
        "The text encoding, such as `cp1252` or `utf-16`",
        needs.TEXT_FILE,
        stage=Stage.FILE,
    )
    header: bool | None = setting(
        None,
        "Whether a row names the columns; else it is detected",
        needs.GRID,
        stage=Stage.LAYOUT,
        detected=True,
    )
    skip_rows: int | None = setting(
        None,
        "Lines above the table; else they are detected",
        needs.GRID,
        stage=Stage.LAYOUT,
        detected=True,
        least=0,
        most=10**9,
    )
    sheet: str | None = setting(
        None,
        "The sheet of a workbook, by name or by position from 1",
        needs.WORKBOOK,
        stage=Stage.LAYOUT,
    )
    memory_gb: float | None = setting(
        None,
        "Available memory, beyond which rows go to disk; else it is detected",
        stage=Stage.COLUMNS,
        above=0,
    )

    augment: dict[str, Any] | None = setting(
        None, "Random changes to each training batch, such as `{shift:1,rotate:12}`"
    )
    transform: Name | None = setting(
        None, "The dotted path of a function that changes each training batch"
    )

    rows: int = setting(
        1000,
        "`random`, `xor` and `spirals`: rows for training and validation",
        needs.GENERATED_ROWS,
        stage=Stage.GENERATOR,
        least=2,
        most=10**9,
    )
    test_rows: int = setting(
        200,
        "`random`, `xor` and `spirals`: further rows for the test",
        needs.GENERATED,
        stage=Stage.GENERATOR,
        least=0,
        most=10**9,
    )
    features: int = setting(
        20,
        "`random`: number of features",
        needs.RANDOM,
        stage=Stage.GENERATOR,
        least=1,
        most=10**6,
    )
    classes: int = setting(
        2,
        "`random`: number of classes, or 0 for regression",
        needs.RANDOM,
        stage=Stage.GENERATOR,
        least=0,
        most=5000,
    )
    labels: Literal["learnable", "noise"] = setting(
        "learnable",
        "`random`: whether the targets depend on the features",
        needs.RANDOM,
        stage=Stage.GENERATOR,
    )


@dataclass(frozen=True)
class TaskConfig:
    """What is predicted, by which loss, and how a class is decided."""

    name: Name = setting("auto", "The task", stage=Stage.TARGET)
    output: Name | None = setting(
        None,
        "The output activation; by default identity, sigmoid or softmax, as the task needs",
        stage=Stage.LOSS,
    )
    loss: Name | None = setting(
        None,
        "The loss; by default cross-entropy for classes, `mse` for regression, or `pinball`",
        stage=Stage.LOSS,
    )
    objective: Name | None = setting(
        None, "The dotted path of a function that training minimises in place of the loss"
    )
    metrics: tuple[Name, ...] = setting(
        (), "The dotted paths of further metrics; lower is better", stage=Stage.LOSS
    )
    outputs: int | None = setting(
        None,
        "The number of outputs, for a head whose meaning your own `task.loss` defines",
        stage=Stage.TARGET,
        least=1,
        most=10**6,
    )
    scale_targets: bool = setting(
        True, "Whether numeric targets are standardised for training", stage=Stage.LOSS
    )
    huber_delta: float = setting(
        1.0,
        "Where the Huber loss turns linear, in standard deviations of the target",
        needs.HUBER,
        stage=Stage.LOSS,
        above=0,
    )
    quantiles: tuple[float, ...] = setting(
        (0.1, 0.5, 0.9),
        "The quantiles that `task=quantile` predicts",
        stage=Stage.LOSS,
        above=0,
        below=1,
        is_set=True,
    )
    non_negative: bool | None = setting(
        None,
        "Whether predictions are clipped at zero; by default for counts and amounts",
        needs.REGRESSION,
        stage=Stage.LOSS,
    )
    positive: str | None = setting(
        None,
        "The positive class; by default one named like `yes`, or else the rarer one",
        stage=Stage.LOSS,
    )
    threshold: float | Literal["auto"] | None = setting(
        None,
        "The decision threshold on the positive probability; `auto` maximises validation F1",
        stage=Stage.DECISION,
        least=0,
        most=1,
    )
    costs: dict[str, float] | None = setting(
        None,
        "The cost of missing each class, as in `{Yes:5,No:1}`; predictions minimise it",
        stage=Stage.DECISION,
        least=0,
    )
    class_weights: Literal["balanced"] | tuple[float, ...] | dict[str, float] | None = setting(
        None, "`balanced`, a list in class order, or `{class: weight}`", stage=Stage.LOSS, above=0
    )
    label_smoothing: float = setting(
        0.0,
        "Share of each label's probability that is spread over all classes",
        needs.BUILT_IN_LOSS,
        stage=Stage.LOSS,
        least=0,
        below=1,
    )
    smooth_towards: Literal["all", "common"] = setting(
        "all",
        "Whether smoothing treats `all` classes alike, or favours the `common` ones",
        needs.BUILT_IN_LOSS,
        needs.SMOOTHING,
        stage=Stage.LOSS,
    )
    calibrate: bool | None = setting(
        True,
        "Calibrate on validation rows; null does so only with label smoothing or class weights",
        stage=Stage.LOSS,
    )

    @property
    def asked(self) -> str:
        """The task's name. With `outputs`, a regression has a custom head."""
        return "custom" if self.outputs and self.name in ("auto", "regression") else self.name


@dataclass(frozen=True)
class ModelConfig:
    """The network, its initialisation and its regularisation."""

    hidden: tuple[int, ...] = setting(
        (128, 128),
        "Widths of up to 1,000 hidden layers",
        needs.BUILT_IN_NETWORK,
        stage=Stage.ARCHITECTURE,
        least=1,
        most=10**8,
    )
    network: Name | None = setting(
        None,
        "The dotted path of a module that replaces the hidden layers and the output layer",
        stage=Stage.ARCHITECTURE,
    )
    block: Name = setting(
        "dense", "The type of each hidden layer", needs.HIDDEN, stage=Stage.ARCHITECTURE
    )
    activation: Name | tuple[Name, ...] = setting(
        "relu",
        "One activation for all hidden layers, or a list with one for each",
        needs.HIDDEN,
        needs.BUILT_IN_BLOCK,
        stage=Stage.ARCHITECTURE,
    )
    dropout: float | tuple[float, ...] = setting(
        0.0,
        "One dropout rate for all hidden layers, or a list with one for each",
        needs.HIDDEN,
        least=0,
        below=1,
        traced="if used",
    )
    input_dropout: float = setting(
        0.0, "The dropout rate on the inputs", least=0, below=1, traced="if used"
    )
    norm: Literal["none", "batch", "layer", "rms"] = setting(
        "none",
        "The normalisation before each activation",
        needs.HIDDEN,
        needs.BUILT_IN_BLOCK,
        stage=Stage.ARCHITECTURE,
    )
    bias: bool = setting(
        True, "Whether layers have biases", needs.BUILT_IN_NETWORK, stage=Stage.ARCHITECTURE
    )
    weight_init: Initialiser | Literal["orthogonal"] = setting(
        "glorot_uniform", "How weights are initialised", needs.NEW_WEIGHTS, needs.BUILT_IN_NETWORK
    )
    weight_stddev: float = setting(
        0.05,
        "The standard deviation for `weight_init=normal`",
        needs.NEW_WEIGHTS,
        needs.NORMAL_WEIGHTS,
        above=0,
    )
    bias_init: Initialiser | Literal["prior"] = setting(
        "zeros",
        "How biases are initialised; `prior` starts the output layer at the base rates",
        needs.NEW_WEIGHTS,
        needs.BUILT_IN_NETWORK,
        needs.BIASES,
    )
    bias_stddev: float = setting(
        0.05,
        "The standard deviation for `bias_init=normal`",
        needs.NEW_WEIGHTS,
        needs.BIASES,
        needs.NORMAL_BIASES,
        above=0,
    )
    mup_width: int | None = setting(
        None,
        "Use the maximal update parametrisation (muP), from this base width",
        needs.HIDDEN,
        least=1,
        most=10**8,
    )
    weight_l1: float = setting(0.0, "L1 penalty on the weights", least=0)
    weight_l2: float = setting(0.0, "L2 penalty on the weights", least=0)
    bias_l1: float = setting(0.0, "L1 penalty on the biases", needs.BIASES, least=0)
    bias_l2: float = setting(0.0, "L2 penalty on the biases", needs.BIASES, least=0)
    activation_l1: float = setting(
        0.0, "L1 penalty on each row's activations", needs.HIDDEN, needs.UNFROZEN_HIDDEN, least=0
    )
    activation_l2: float = setting(
        0.0, "L2 penalty on each row's activations", needs.HIDDEN, needs.UNFROZEN_HIDDEN, least=0
    )
    max_norm: float | None = setting(
        None, "Upper limit on the norm of each unit's incoming weights", above=0
    )
    non_negative: bool = setting(False, "Keep weights at zero or above")
    keep_zeros: bool = setting(
        False, "Weights that start at 0 stay there, as after pruning", needs.GIVEN_WEIGHTS
    )

    init_from: str | None = setting(
        None,
        "A run to fine-tune: its weights and its encoder are the starting point",
        stage=Stage.ENCODING,
        inherited=False,
    )
    freeze: tuple[int, ...] = setting(
        (), "Layers that are not trained, numbered from 1", inherited=False, least=1, most=1001
    )
    members: int = setting(
        1, "Networks in the ensemble, for each variant and fold", least=1, most=1024
    )
    kinds: dict[str, dict[str, Any]] | None = setting(
        None, "Up to 100 variants to blend: for each name, the settings that it changes"
    )
    width_growth: float = setting(
        0.0,
        "The widths are multiplied by (rows / 5,000) to this power, but at most doubled or halved",
        needs.HIDDEN,
        stage=Stage.ARCHITECTURE,
        least=0,
        most=1,
    )
    folds: int | None = setting(
        None,
        "Train on this many cross-validation folds, in place of setting rows aside",
        stage=Stage.CROSS_FITTING,
        least=2,
        most=100,
    )
    folds_decay: float = setting(
        0.0,
        "`folds` is divided by (rows / 5,000) to this power, but at most doubled",
        needs.FOLDS,
        stage=Stage.CROSS_FITTING,
        least=0,
        most=1,
    )
    held_rows: int | None = setting(
        None,
        "The most rows that the folds hold out in all, besides 2% of the rest",
        needs.FOLDS,
        stage=Stage.CROSS_FITTING,
        least=1,
        most=10**12,
    )
    tested_folds: Literal["all", "last"] = setting(
        "all",
        "The folds that give the test score; `last` in a sweep whose trials have the same folds",
        needs.FOLDS,
        stage=Stage.HOLDOUT | Stage.CROSS_FITTING,
        inherited=False,
    )
    rate_multiplier: float = setting(
        1.0,
        "Multiplies the learning rate of every variant, for searches",
        inherited=False,
        above=0,
        traced=True,
    )
    standardise: bool = setting(
        False,
        "In the network, clip the scaled numbers to the training range and standardise them",
        needs.NUMBERS,
        stage=Stage.ARCHITECTURE,
    )
    smooth_clip: float | None = setting(
        None,
        "Smoothly clip scaled numbers to plus or minus this bound",
        needs.NUMBERS,
        stage=Stage.ENCODING | Stage.ARCHITECTURE,
        above=0,
    )
    input_scale: bool | Literal["column"] = setting(
        False, "Learn a scale for each input, or one gate for each column", stage=Stage.ARCHITECTURE
    )
    column_dropout: float = setting(
        0.0,
        "Share of the columns that are set to 0 in each training row",
        least=0,
        below=1,
        traced=True,
    )
    scale_l1: float = setting(
        0.0,
        "L1 penalty on the input scales, divided by the square root of the row count",
        needs.SCALES,
        needs.UNFROZEN_INPUTS,
        least=0,
        traced=True,
    )
    bins_l1: float = setting(
        0.0,
        "L1 penalty on the number embeddings, divided by the square root of the row count",
        needs.BINS,
        needs.UNFROZEN_INPUTS,
        least=0,
        traced=True,
    )
    category_l2: float = setting(
        0.0,
        "L2 penalty on the category embeddings, divided by the row count",
        needs.EMBEDDED,
        needs.UNFROZEN_INPUTS,
        least=0,
        traced=True,
    )
    bins: int = setting(
        0,
        "Bins in each number's piecewise-linear embedding; 0 turns it off",
        needs.NUMBERS,
        stage=Stage.ARCHITECTURE,
        least=0,
        most=10**4,
    )
    number_embedding: int = setting(
        4, "Size of a number's embedding", needs.BINS, stage=Stage.ARCHITECTURE, least=1, most=10**4
    )
    embedding_rate: float = setting(
        1.0,
        "Multiplies the embeddings' learning rate",
        needs.EMBEDDINGS,
        needs.UNFROZEN_INPUTS,
        least=0,
        traced=True,
    )
    category_rate: float | None = setting(
        None,
        "Takes the place of `embedding_rate` for the category embeddings",
        needs.EMBEDDED,
        needs.UNFROZEN_INPUTS,
        least=0,
        traced=True,
    )
    scale_rate: float = setting(
        1.0,
        "Multiplies the input scale's learning rate",
        needs.SCALES,
        needs.UNFROZEN_INPUTS,
        least=0,
        traced=True,
    )
    cross: bool = setting(
        False,
        "Cross two columns in a grid, if its cells predict the target",
        needs.TABLE,
        stage=Stage.ARCHITECTURE,
    )
    one_hot_limit: int = setting(
        32,
        "Columns with more categories than this are embedded, and the rest are one-hot",
        needs.CATEGORIES,
        stage=Stage.ARCHITECTURE,
        least=0,
        most=10**9,
    )
    category_embedding: int = setting(
        8,
        "Size of a category's embedding",
        needs.EMBEDDED,
        stage=Stage.ARCHITECTURE,
        least=1,
        most=10**4,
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

    name: Name = setting("adam", "The name of an Optax optimizer")
    options: dict[str, Any] | None = setting(None, "Its further arguments, such as `{b1:0.9}`")
    learning_rate: float = setting(
        0.001, "The learning rate at the schedule's peak", least=0, traced=True
    )
    weight_decay: float = setting(0.0, "Decoupled weight decay", least=0, traced=True)
    schedule: Name = setting("constant", "The learning-rate schedule")
    decay: float = setting(
        0.001,
        "For `inverse_time`: the learning rate is divided by 1 + decay * step",
        needs.INVERSE_TIME,
        least=0,
    )
    milestones: tuple[float, ...] = setting(
        (0.5, 0.75),
        "For `step`: the shares of training at which the learning rate drops",
        needs.STEP_SCHEDULE,
        above=0,
        below=1,
    )
    gamma: float = setting(
        0.1,
        "For `step`: each drop multiplies the learning rate by this",
        needs.STEP_SCHEDULE,
        least=0,
    )
    warmup: float = setting(
        0.0, "Share of the steps in which the learning rate rises linearly", least=0, below=1
    )
    averaging: float = setting(
        0.0,
        "Keep an exponential moving average (EMA) of the weights, spanning this share of training",
        least=0,
        most=1,
    )
    clip_norm: float | None = setting(None, "Clip the gradient to this global norm", above=0)
    momentum: float = setting(0.0, "Momentum, for SGD and RMSprop", least=0, below=1)
    nesterov: bool = setting(False, "Nesterov's form of momentum", needs.MOMENTUM)
    beta1: float = setting(0.9, "Adam's decay rate for the mean of the gradient", least=0, below=1)
    beta2: float = setting(
        0.999, "Adam's and RMSprop's decay rate for the mean of its square", least=0, below=1
    )
    epsilon: float = setting(1e-08, "Added to the denominator in Adam and RMSprop", above=0)


@dataclass(frozen=True)
class TrainerConfig:
    """For how long a run trains, and where."""

    epochs: int | None = setting(
        None,
        "Number of epochs; by default enough for `steps` updates, from 10 to 200",
        stage=Stage.LENGTH,
        least=1,
        most=10**9,
    )
    max_steps: int | None = setting(
        None, "Stop after exactly this many updates", stage=Stage.LENGTH, least=1, most=10**9
    )
    steps: int = setting(
        4000,
        "Updates that the default number of epochs aims at",
        needs.AUTOMATIC_LENGTH,
        least=1,
        most=10**9,
    )
    steps_growth: float = setting(
        0.0,
        "`steps` is multiplied by (rows / 5,000) to this power, and the batch grows evenly too",
        needs.AUTOMATIC_LENGTH,
        least=0,
        most=1,
    )
    batch_size: int | Literal["full"] | None = setting(
        None,
        "Rows in a batch; by default a power of two that gives about `batches` per epoch",
        least=1,
        most=10**9,
    )
    batches: int = setting(
        32,
        "Batches per epoch that the default batch size aims at",
        needs.AUTOMATIC_BATCH,
        least=1,
        most=10**9,
    )
    smallest_batch: int = setting(
        16, "Lower limit on the default batch size", needs.AUTOMATIC_BATCH, least=1, most=10**9
    )
    largest_batch: int = setting(
        128, "Upper limit on the default batch size", needs.AUTOMATIC_BATCH, least=1, most=10**9
    )
    patience: Patience = setting(
        20,
        "Stop early after this many epochs with no improvement; `auto` grows with the best epoch",
        needs.VALIDATION,
        stage=Stage.LENGTH,
        least=0,
        most=10**9,
    )
    monitor: Name = setting(
        "loss", "The validation metric that picks the best epoch", needs.VALIDATION
    )
    keep: Literal["best", "late", "last"] = setting(
        "best",
        "Which epoch's weights make the final model; `late` is 1.5 times the best epoch",
        needs.VALIDATION_FOR_BEST,
    )
    require: tuple[str, ...] = setting(
        (),
        "Conditions that the test scores must meet, such as `accuracy>=0.9`",
        stage=Stage.BOOKKEEPING,
    )
    baseline: str | None = setting(
        None,
        "A run or a sweep; fail if the test scores are worse than its by more than noise",
        stage=Stage.BOOKKEEPING,
    )
    device: Literal["auto", "cpu", "gpu", "tpu"] = setting(
        "auto", "Where to train", stage=Stage.DEVICE
    )
    devices: int = setting(
        1, "How many devices share each batch", stage=Stage.DEVICE, least=1, most=4096
    )
    hosts: int | Literal["auto"] = setting(
        1,
        "How many machines share each batch; `auto` takes them from Slurm, MPI or a TPU pod",
        stage=Stage.DEVICE,
        least=1,
        most=4096,
    )
    host: int | None = setting(
        None, "This machine's number among the hosts, from 0", stage=Stage.DEVICE, least=0
    )
    coordinator: str | None = setting(
        None, "Where the hosts meet: HOST:PORT on host 0", stage=Stage.DEVICE
    )
    precision: Literal["float32", "bfloat16"] = setting(
        "float32", "The precision of matrix products in training"
    )
    eval_every: Interval = setting(
        None,
        "Validate at this interval of updates, or at `log`-spaced ones; by default every epoch",
        least=1,
        most=10**9,
    )
    snapshot_every: Interval = setting(
        None,
        "Keep the weights at this interval of updates, or at `log`-spaced ones",
        stage=Stage.BOOKKEEPING,
        least=1,
        most=10**9,
    )
    log_every: int | None = setting(
        None,
        "Write a record to `steps.jsonl` at this interval of updates",
        needs.LOGGED_STEP,
        stage=Stage.BOOKKEEPING,
        least=1,
        most=10**9,
    )
    diagnostics: bool = setting(
        False, "Record norms, activations and dead units for each layer", stage=Stage.BOOKKEEPING
    )
    tensorboard: bool = setting(
        False, "Write TensorBoard events into the run folder", stage=Stage.BOOKKEEPING
    )
    mlflow: bool = setting(
        False, "Log settings, curves, scores and the report to MLflow", stage=Stage.BOOKKEEPING
    )


@dataclass(frozen=True)
class SweepConfig:
    """How the trials of a sweep or a search are run."""

    fail_fast: bool = setting(
        False,
        "Stop at the first trial that fails or diverges",
        needs.SWEEP,
        stage=Stage.BOOKKEEPING,
    )
    placement: Literal["auto", "threads", "stacked"] = setting(
        "auto",
        "How networks train side by side; by default in threads on a CPU, else under vmap",
        needs.SIDE_BY_SIDE,
        stage=Stage.BOOKKEEPING,
    )
    workers: int | None = setting(
        None,
        "Trials that train at once; by default as many as fit",
        needs.SWEEP,
        stage=Stage.BOOKKEEPING,
        least=1,
        most=10**5,
    )
    search: tuple[str, ...] = setting(
        (), "What `mlpx tune` searches when given no range", needs.SEARCH, stage=Stage.BOOKKEEPING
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
    options: dict[str, Any] | None = setting(
        None, "Values for the parameters of your own parts, such as `options.epsilon=0.1`"
    )
    seed: int = setting(
        0, "Seeds weights, shuffling and dropout", stage=Stage.REPEAT, least=0, traced=True
    )
    tags: tuple[str, ...] = setting(
        (), "Labels by which `list` and `compare` find runs", stage=Stage.BOOKKEEPING
    )
    # These are not settings. They record each group's option, and the keys that were typed.
    choices: dict[str, str] = field(default_factory=dict)
    typed: tuple[str, ...] = field(default=(), compare=False)
    # Keys that were typed only for an earlier run.
    inherited: tuple[str, ...] = field(default=(), compare=False)
    parent: str | None = field(default=None, compare=False)  # The run that `--from` named.

    @property
    def fractions(self) -> tuple[float, float]:
        """The shares of rows that are set aside for validation, and for the test."""
        dataset = self.dataset
        default = 0.0 if self.model.folds and not dataset.folds else USUAL_FRACTION
        validation, test = dataset.validation_fraction, dataset.test_fraction
        return default if validation is None else validation, default if test is None else test


USUAL_FRACTION = 0.15
BASE_ROWS = 5000  # Widths, steps and folds that follow the row count are given for this many.
GROUPS = ("dataset", "task", "model", "optimizer", "trainer", "experiment")
