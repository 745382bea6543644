"""A run that starts from an earlier one: its rows, its head, its kinds and its first weights."""

import functools
from collections.abc import Collection
from dataclasses import replace

from mlpx.config.guess import Guess
from mlpx.config.schema import Config
from mlpx.config.settings import flatten, nest
from mlpx.data.encoder import Encoder
from mlpx.data.load import fingerprint_of, origins, source_key
from mlpx.data.rows import scorable
from mlpx.engine.state import State, first_state, state_with
from mlpx.errors import UsageError
from mlpx.inference.own_rows import OwnRows
from mlpx.inference.predictor import with_loss
from mlpx.nn.weights import Weights
from mlpx.training import checks
from mlpx.training.cache import DataCache
from mlpx.training.finetune.head import fit_like, why_new_head, why_unlike
from mlpx.training.finetune.split import split_unseen
from mlpx.training.finetune.weights import Earlier, Start, blaming
from mlpx.training.guesses import Decisions, decide, recall
from mlpx.training.plan import Kind, Trial
from mlpx.training.prepare import Prepared, encode_parts, fit_task
from mlpx.training.text import with_text_scores

HEAD = "output."  # How the names of the last layer's arrays begin.
ANY_ROWS = {"model.least_rows": 0, "model.most_rows": None}


def load_like(earlier: Earlier, config: Config, cache: DataCache) -> Prepared:
    """Read and encode the rows as the earlier run did. Only the task is fitted anew."""
    decisions, encoder = _recalled(earlier, config, cache) or _read(earlier, config, cache)
    source, task_type = decisions.source, decisions.task_type
    new_head = why_new_head(earlier.task, source, task_type, config.task.name)
    if not new_head and task_type is not type(earlier.task):
        task_type, reason = type(earlier.task), "as in the earlier run"
        others = [guess for guess in decisions.guesses if guess["setting"] != "task.name"]
        decisions = decisions._replace(task_type=task_type, task_reason=reason, guesses=others)
    split, folds, learnt, notes, warnings = split_unseen(decisions, encoder, earlier, config)
    if not new_head:
        task = fit_task(split, task_type, config, functools.partial(fit_like, earlier.task))
        new_head = why_unlike(earlier.task, task)
    if new_head:
        task = fit_task(split, task_type, config)
    if (weights := source.rows.weights) is not None:
        learnt_rows = scorable(source.rows, split.subset.index)
        encoder = replace(encoder, mean_weight=float(weights[learnt_rows].mean()))
    split = with_text_scores(split, task, config, encoder)
    data = encode_parts(split, encoder, with_loss(task), decisions, config, learnt)
    opening = f"starting from the weights and the encoder of {earlier.folder.path}"
    opening += f", with a new head, as {new_head}" if new_head else ""
    record = data.record.copy()
    record["notes"] = [opening, *notes, *record["notes"]]
    record["warnings"] = [*map(str, warnings), *record["warnings"]]
    return replace(data, start=Start(earlier, folds, keeps_head=not new_head), record=record)


def _recalled(
    earlier: Earlier, config: Config, cache: DataCache
) -> tuple[Decisions, Encoder] | None:
    """The same data under the same settings keeps the earlier run's decisions."""
    now, before = (
        (replace(source_key(each.dataset), path=None), each.task.name)
        for each in (config, earlier.config)
    )
    if (
        now != before
        or fingerprint_of(*origins(config.dataset)) != earlier.record["data"]["fingerprint"]
    ):
        return None
    decisions = recall(own := OwnRows.read(earlier.folder, config, cache.load))
    scheme = replace(decisions.holdout.scheme, new_rows_only=False)
    return decisions._replace(holdout=decisions.holdout._replace(scheme=scheme)), own.encoder


def _read(earlier: Earlier, config: Config, cache: DataCache) -> tuple[Decisions, Encoder]:
    encoder, layout = earlier.encoder, None
    guesses: list[Guess] = []
    with blaming(config.model.init_from):
        if encoder.layout:
            layout, guesses = cache.layout_like(encoder.layout, config)
    source = cache.source(config, layout)
    if source.layout and not layout:
        raise UsageError(
            f"model.init_from={config.model.init_from} was trained on arrays, and "
            f"{source.name} is a table."
        )
    checks.check_source(source, config)
    decisions = decide(
        replace(source, guesses=guesses + source.guesses), config, keep_features=True
    )
    if layout and (read := decisions.source.layout):
        from mlpx.training.finetune.schema import with_findings  # It imports polars.

        layout = replace(layout, extents=read.extents, split_by=read.split_by)
        encoder = replace(encoder, layout=with_findings(layout, source.rows), mean_weight=1.0)
    return decisions, encoder


def with_kinds(config: Config, names: Collection[str]) -> Config:
    """With just these kinds. They are the ones with weights, however many rows there are now."""
    kinds = {
        name: nest(flatten(tree) | ANY_ROWS)
        for name, tree in (config.model.kinds or {}).items()
        if name in names
    }
    return replace(config, model=replace(config.model, kinds=kinds or None))


def check_start(trial: Trial, start: Start) -> None:
    with blaming(trial.config.model.init_from):
        for kind in trial.kinds:
            model = kind.config.model
            if not start.keeps_head and len(model.hidden) + 1 in model.freeze:
                raise UsageError(
                    f"layer {len(model.hidden) + 1} is a new head, so it cannot be in model.freeze."
                )
            _taken(start, kind, 0, kind.program.architecture.shapes())


def starting_states(trial: Trial, start: Start) -> list[list[State]]:
    """By kind. The optimizer starts afresh."""

    def state(kind: Kind, network: int) -> State:
        weights = kind.program.architecture.shapes()
        if not start.keeps_head:
            weights = first_state(kind.program, kind.config, network, None).weights
        return state_with(kind.program, kind.config, _taken(start, kind, network, weights))

    return [[state(kind, network) for network in range(kind.networks)] for kind in trial.kinds]


def _taken(start: Start, kind: Kind, network: int, fresh: Weights) -> Weights:
    """`fresh`, with the earlier run's arrays in place of all but those of a new head."""
    fold, member = divmod(network, kind.config.model.members)
    stored = start.earlier.network(kind.name, kind.without, start.folds[fold], member)
    taken = Weights({}, {})
    for group, arrays in fresh._asdict().items():
        for name, array in arrays.items():
            is_new = name.startswith(HEAD) and not start.keeps_head
            own = array if is_new else stored.get(f"{group}/{name}")
            if own is None or own.shape != array.shape:
                raise UsageError(
                    f"its weights do not fit the model: {name} is "
                    f"{'absent' if own is None else own.shape} there, and {array.shape} here."
                )
            getattr(taken, group)[name] = own
    return taken
