"""A run that starts from an earlier one: its rows, its head, its kinds and its first weights."""

import functools
from collections.abc import Collection
from dataclasses import replace

from mlpx.config.schema import Config
from mlpx.config.settings import flatten, nest
from mlpx.data.encoder import Encoder
from mlpx.data.rows import Source
from mlpx.engine.state import State, first_state, state_with
from mlpx.errors import UsageError
from mlpx.inference.own_rows import scorable
from mlpx.inference.predictor import with_loss
from mlpx.model.weights import Weights
from mlpx.run import checks
from mlpx.run.cache import DataCache
from mlpx.run.earlier import Earlier, Start, blaming
from mlpx.run.plan import Kind, Trial
from mlpx.run.prepared import Prepared, encode_parts, fit_task
from mlpx.run.text import with_text_scores
from mlpx.run.unseen import split_unseen
from mlpx.tasks.choice import choose_task
from mlpx.tasks.continued import fit_like, why_new_head, why_unlike

HEAD = "output."  # How the names of the last layer's arrays begin.
ANY_ROWS = {"model.least_rows": 0, "model.most_rows": None}


def load_like(earlier: Earlier, config: Config, cache: DataCache) -> Prepared:
    """Read and encode the rows as the earlier run did. Only the task is fitted anew."""
    source, encoder = _read(config, earlier, cache)
    checks.check_source(source, config)
    task_type, reason = choose_task(source, config.task.name)
    new_head = why_new_head(earlier.task, source, task_type, config.task.name)
    if not new_head and task_type is not type(earlier.task):
        task_type, reason = type(earlier.task), "as in the earlier run"
    split, folds, learnt, notes, warnings = split_unseen(
        source, encoder, task_type, earlier, config
    )
    if not new_head:
        task = fit_task(split, task_type, config, functools.partial(fit_like, earlier.task))
        new_head = why_unlike(earlier.task, task)
    if new_head:
        task = fit_task(split, task_type, config)
    if (weights := source.rows.weights) is not None:
        learnt_rows = scorable(source.rows, split.subset.index)
        encoder = replace(encoder, mean_weight=float(weights[learnt_rows].mean()))
    split = with_text_scores(split, task, config, encoder)
    data = encode_parts(split, encoder, with_loss(task), reason, config, learnt)
    opening = f"starting from the weights and the encoder of {earlier.folder.path}"
    opening += f", with a new head, as {new_head}" if new_head else ""
    return replace(
        data,
        start=Start(earlier, folds, keeps_head=not new_head),
        record=data.record | {"notes": [opening, *notes, *data.record["notes"]]},
        warnings=[*warnings, *data.warnings],
    )


def _read(config: Config, earlier: Earlier, cache: DataCache) -> tuple[Source, Encoder]:
    before = earlier.encoder
    with blaming(config.model.init_from):
        layout = cache.layout_like(before.layout, config) if before.layout else None
    source = cache.source(config, layout)
    if not layout:
        if source.layout:
            raise UsageError(
                f"model.init_from={config.model.init_from} was trained on arrays, and "
                f"{source.name} is a table."
            )
        return source, before
    from mlpx.data.earlier_layout import with_findings  # It imports polars.

    return source, replace(before, layout=with_findings(layout, source.rows), mean_weight=1.0)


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
