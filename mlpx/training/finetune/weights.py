"""The earlier run's weights: which settings fit them, and which network starts from which."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlpx.compare.ranking import named_run
from mlpx.config.schema import Config
from mlpx.config.settings import keys_of
from mlpx.config.stages import Stage
from mlpx.config.variants import kind_configs
from mlpx.console import value_text
from mlpx.engine.state import State, first_state, state_with
from mlpx.errors import UsageError, listed
from mlpx.nn.backends.flax import weight_shapes
from mlpx.nn.weights import Weights
from mlpx.runs.run import Run
from mlpx.training.experiment import Kind, Trial
from mlpx.training.training_data import Prepared

HEAD = "output."  # How the names of the output layer's arrays begin.


@contextmanager
def blaming(name: str | None) -> Iterator[None]:
    """Name the setting in a refusal. A plain UsageError also tells a sweep to start no trial."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"model.init_from={name}: {error}") from None


def open_earlier(name: str) -> Run:
    with blaming(name):
        run = Run.open(named_run(name))
        if not run.folder.best.exists():
            raise UsageError(f"the run has no trained weights: it is {run.record['status']}.")
        _ = run.weights, run.encoder, run.task  # A damaged file is refused now.
        return run


def trained_kinds(earlier: Run) -> list[str]:
    """The variants that have weights. Which those are depends on how many rows the run had."""
    return list(dict.fromkeys(kind["name"] for kind in earlier.record["model"]["kinds"]))


def check_settings_fit(earlier: Run, config: Config) -> None:
    """Refuse, by name, a setting under which the weights would mean something else."""
    configs, before, trained = (
        kind_configs(config),
        kind_configs(earlier.config),
        trained_kinds(earlier),
    )
    shared = [name for name in configs if name in trained]
    if not shared or configs.keys() - before.keys():
        had = f"the kinds {listed(trained)}" if earlier.config.model.kinds else "no kinds"
        raise UsageError(
            f"model.kinds does not fit its weights: the run has {had}.",
            "Leave model= and model.kinds out, and the run's own are taken.",
        )
    for now, then in ((configs[name].model, before[name].model) for name in shared):
        for key in (key.removeprefix("model.") for key in keys_of(Stage.ARCHITECTURE)):
            new, old = getattr(now, key), getattr(then, key)
            if now.per_layer(new) != then.per_layer(old) if key == "activation" else new != old:
                raise _misfit(f"model.{key}", new, old)
    if config.dataset.scaling not in ("auto", earlier.config.dataset.scaling):
        raise _misfit("dataset.scaling", config.dataset.scaling, earlier.config.dataset.scaling)


def check_weights_fit(earlier: Run, trial: Trial) -> None:
    for kind in trial.kinds:
        last = len(kind.config.model.hidden) + 1
        if not trial.data.keeps_head and last in kind.config.model.freeze:
            raise UsageError(f"layer {last} is a new head, so it cannot be in model.freeze.")
        _taken(earlier, trial.data, kind, 0, weight_shapes(kind.program.architecture))


def starting_states(earlier: Run, trial: Trial) -> list[list[State]]:
    """By variant. The optimizer starts afresh."""

    def state(kind: Kind, network: int) -> State:
        fresh = weight_shapes(kind.program.architecture)
        if not trial.data.keeps_head:
            fresh = first_state(kind.program, kind.config, network, None).weights
        return state_with(
            kind.program, kind.config, _taken(earlier, trial.data, kind, network, fresh)
        )

    return [[state(kind, network) for network in range(kind.networks)] for kind in trial.kinds]


def _taken(earlier: Run, data: Prepared, kind: Kind, network: int, fresh: Weights) -> Weights:
    """`fresh`, with the earlier run's arrays in place of all but those of a new head."""
    assert data.start_folds
    fold, member = divmod(network, kind.config.model.members)
    number = _network_number(earlier, kind, data.start_folds[fold], member)
    taken = Weights({}, {})
    for group, arrays in fresh._asdict().items():
        for name, array in arrays.items():
            is_new = name.startswith(HEAD) and not data.keeps_head
            own = array if is_new else earlier.weights.get(f"{number}/{group}/{name}")
            if own is None or own.shape != array.shape:
                raise UsageError(
                    f"its weights do not fit the model: {name} is "
                    f"{'absent' if own is None else own.shape} there, and {array.shape} here."
                )
            getattr(taken, group)[name] = own
    return taken


def _network_number(earlier: Run, kind: Kind, fold: int, member: int) -> int:
    """A checkpoint counts by variant, fold and member. The earlier members are used in turn."""
    model, configs, first, starts = earlier.record["model"], kind_configs(earlier.config), 0, {}
    for each in model["kinds"]:
        starts[each["name"], tuple(each["without"])] = first
        first += model["folds"] * configs[each["name"]].model.members
    members = configs[kind.name].model.members
    start = starts.get((kind.name, kind.without), starts[kind.name, ()])
    return start + fold * members + member % members


def _misfit(key: str, new: object, old: object) -> UsageError:
    now, then = (value_text(value).replace('"', "") for value in (new, old))
    return UsageError(
        f"{key}={now} does not fit its weights, which were trained with {key}={then}.",
        f"Leave {key} out, or start afresh without model.init_from.",
    )
