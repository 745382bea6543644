"""The shapes of result.json and sweep.json. docs/run-folder.md says what their keys mean."""

import math
from typing import Any, Literal, NotRequired, TypedDict

from mlpx.config.guess import GuessRecord
from mlpx.config.settings import Flat, Tree, flatten

Status = Literal["running", "finished", "interrupted", "diverged", "failed"]
Ending = Literal["epochs", "steps", "patience", "pruning"]
Part = Literal["validation", "test"]
Scores = dict[str, float | None]  # By metric; None where one is undefined.
LogRecord = dict[str, Any]  # One line of metrics.jsonl or steps.jsonl.

ENDED = ("finished", "diverged")  # Statuses that a resume does not change.
GONE_WRONG = ("failed", "diverged")
HELD_OUT: tuple[Part, ...] = ("validation", "test")


class DataRecord(TypedDict):
    """Which data a run saw, and what was decided in reading it."""

    name: str
    path: str | None
    fingerprint: str
    split_fingerprint: NotRequired[str]  # A SHA-256 of the held-out rows' numbers.
    task_reason: str
    rows: int  # The rows that have a target.
    left_out: int  # Rows whose target is missing, or is an outlier that was left out.
    outlier_lines: list[int]
    own_parts: list[str]  # The held-out parts that came with the data.
    cross_fitted: list[str]  # The parts that cross-validation on the training rows provides.
    scheme: dict[str, Any]  # How rows are held out: the fields of a `Scheme`.
    split: str  # The scheme in words, or "" for a random split.
    weight: str | None  # The column by which the scores are weighted.
    frame: bool  # Whether the table is a data frame from Python.
    guessed_by: str  # The version of mlpx that made the run's guesses.
    warnings: list[str]  # The run's warnings that are about its data.
    migrated: NotRequired[dict[str, Any]]  # See `migrations.record`.
    giveaways: list[str]
    notes: list[str]
    shape: list[int] | None  # The shape of one row, for arrays.
    missing: dict[str, int]
    ignored: dict[str, str]  # Each ignored column, with the reason.


class TargetRecord(TypedDict):
    """What a run predicts."""

    names: list[str]
    output: str
    classes: list[str]
    counts: list[int]
    positive: int | None


class VariantRecord(TypedDict):
    """One variant of a run's model."""

    name: str
    widths: list[int]
    share: float  # Its weight in the blend.
    best_epoch: int | None
    without: list[str]  # The columns that were hidden from it.


class ModelRecord(TypedDict):
    """What a run's model is made of."""

    widths: list[int]  # The first variant's layer widths.
    parameters: int
    kinds: list[VariantRecord]
    folds: int
    delivered_folds: list[int]


class Plan(TypedDict):
    """How long a run trains, and on how many rows at a time."""

    epochs: int
    kind_epochs: list[int]
    batch_size: int
    block_batches: int | None  # Set when the rows do not all fit on the device.
    patience_from: int  # The epoch at which a run that had stopped early was extended.
    max_steps: NotRequired[int | None]
    # Only a run with `trainer.eval_every` has these two.
    epoch_steps: NotRequired[int]
    evaluations: NotRequired[int]


class GitRecord(TypedDict):
    """The state of the repository that a run was started in."""

    commit: str
    dirty: bool


class Check(TypedDict):
    """One condition of a gate: a requirement, or a comparison with the baseline."""

    passed: bool
    text: str
    metric: str | None
    value: float | None
    require: NotRequired[str]
    baseline: NotRequired[float | None]
    interval: NotRequired[list[float] | None]  # Of the value minus the baseline's.
    runs: NotRequired[list[str]]  # In a sweep, the trials whose mean was checked.


class Gate(TypedDict):
    """The verdict on `trainer.require` and `trainer.baseline`."""

    passed: bool
    checks: list[Check]


class Record(TypedDict):
    """The keys that a run's record and a sweep's share."""

    started: str
    directory: str
    config: Tree
    code: NotRequired[dict[str, str]]  # A SHA-256 for each of the user's modules.
    parent: NotRequired[str | None]  # The run that it came from.


class RunRecord(Record):
    """The content of result.json."""

    status: Status
    error: str | None
    task: str
    epochs: int
    steps: NotRequired[int]  # The most updates that any network took.
    best_epoch: int | None
    best_step: NotRequired[int]  # Only with `trainer.eval_every`.
    # What these weights are, if training did not choose them: a snapshot, or an edit.
    weights: NotRequired[str]
    ended_by: Ending | None
    seconds: float
    rows: dict[str, int]
    learnt_rows: int
    columns: dict[str, str]
    train: NotRequired[Scores]
    validation: Scores
    test: Scores
    interval: dict[str, list[float]]
    test_without: Scores  # The test scores without the columns that leak the target.
    labels: NotRequired[dict[str, Scores]]  # Each label's test scores, or else validation scores.
    baseline: dict[str, Scores]
    decision: dict[str, Any] | None  # See Task.decision.
    guesses: list[GuessRecord]
    warnings: list[str]
    decision_warnings: list[str]  # The warnings that depend on the threshold.
    extended: bool
    devices: int
    device_ids: NotRequired[list[int]]
    device: str
    versions: dict[str, str]
    data: DataRecord
    target: TargetRecord
    model: ModelRecord
    plan: Plan
    git: NotRequired[GitRecord | None]
    starting_weights: NotRequired[str | None]  # A SHA-256 of those in `model.init_from`.
    gate: NotRequired[Gate | None]


class TrialRecord(TypedDict):
    """How one trial differs from its sweep."""

    overrides: Flat  # As typed.
    changes: Flat  # The differences from the sweep's config.
    choices: dict[str, str]


class Proposal(TypedDict):
    """A point that a search chose, and the trials that try it."""

    parameters: Flat  # As Optuna drew them.
    runs: list[int]


class SearchRecord(TypedDict):
    """What a search adds to its sweep."""

    space: list[dict[str, Any]]  # The fields of each Axis.
    proposals: list[Proposal]
    seconds: float
    arguments: list[str]
    config_dir: str | None
    config_name: NotRequired[str | None]
    trials: int | None
    budget: float | None  # In seconds.
    at_once: int


class SweepRecord(Record):
    """The content of sweep.json."""

    hydra: list[str]
    trials: list[TrialRecord]
    metric: str | None
    varied: list[str]
    version: NotRequired[str]  # The version of mlpx that started it.
    subdirs: NotRequired[list[str]]  # Each trial's folder, unless that is its number.
    search: NotRequired[SearchRecord]
    changes: NotRequired[Flat]  # What resumes have set for every trial.
    ranking_digest: NotRequired[str]
    fingerprints: NotRequired[dict[str, str]]
    gate: NotRequired[Gate | None]


def trial_settings(sweep: SweepRecord, number: int) -> Flat:
    changes = sweep["trials"][number]["changes"] | sweep.get("changes", {})
    return flatten(sweep["config"]) | changes


def epoch_at(plan: Plan, step: int, evaluations: int) -> int:
    """Return the epoch of a step. Unless a run goes by steps, each evaluation ends one."""
    return math.ceil(step / plan["epoch_steps"]) if "epoch_steps" in plan else evaluations


def position_of(line: LogRecord, plan: Plan) -> tuple[int, int]:
    """Return how far a line of metrics.jsonl is, and the planned end, in epochs or steps."""
    if "epoch_steps" not in plan:
        return line["epoch"], plan["epochs"]
    steps = plan["epochs"] * plan["epoch_steps"]
    return line["step"], min(plan.get("max_steps") or steps, steps)


def is_saved(line: LogRecord, record: RunRecord) -> bool:
    """Return whether a line of a log is from before the run's checkpoint."""
    steps = record.get("steps", math.inf)
    return (
        bool(record["epochs"])
        and line["epoch"] <= record["epochs"]
        and line.get("step", 0) <= steps
    )
