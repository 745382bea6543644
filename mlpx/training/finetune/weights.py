"""Checks that the earlier run's weights fit the new model, and copies them into its networks."""

from collections.abc import Iterator
from contextlib import contextmanager

from mlpx.comparison.ranking import named_run
from mlpx.config.schema import Config
from mlpx.config.settings import changed, keys_of
from mlpx.config.stages import Stage
from mlpx.config.variants import variant_configs
from mlpx.console import value_text
from mlpx.engine.state import State, first_state, state_with
from mlpx.errors import UsageError, listed
from mlpx.nn.flax_network import weight_shapes
from mlpx.nn.weights import Weights
from mlpx.runs.run import Run
from mlpx.training.experiment import Experiment, Variant
from mlpx.training.training_data import TrainingData

HEAD = "output."  # The prefix of the output layer's array names.


@contextmanager
def naming_init_from(name: str | None) -> Iterator[None]:
    """Prefix errors with the setting. A plain UsageError also stops a sweep from starting."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"model.init_from={name}: {error}") from None


def open_earlier(name: str) -> Run:
    with naming_init_from(name):
        run = Run.open(named_run(name))
        if not run.folder.best.exists():
            raise UsageError(f"the run has no trained weights: it is {run.record['status']}.")
        _ = run.weights, run.encoder, run.task  # Read the files now, to refuse a damaged run early.
        return run


def check_settings_fit(earlier: Run, config: Config) -> None:
    """Refuse any setting that would change the meaning of the earlier weights."""
    configs, before = variant_configs(config), variant_configs(earlier.config)
    trained = list(earlier.hidden_widths)
    shared = [name for name in configs if name in trained]
    if not shared or configs.keys() - before.keys():
        had = f"the variants {listed(trained)}" if earlier.config.model.kinds else "no variants"
        raise UsageError(
            f"model.kinds does not fit its weights: the run has {had}.",
            "Leave model= and model.kinds out, and the run's own are taken.",
        )
    for name in shared:
        now, then = (changed(each[name], {"options": None}).model for each in (configs, before))
        for key in (key.removeprefix("model.") for key in keys_of(Stage.ARCHITECTURE)):
            new, old = getattr(now, key), getattr(then, key)
            if now.per_layer(new) != then.per_layer(old) if key == "activation" else new != old:
                raise _misfit(f"model.{key}", new, old)
    if config.dataset.scaling not in ("auto", earlier.config.dataset.scaling):
        raise _misfit("dataset.scaling", config.dataset.scaling, earlier.config.dataset.scaling)


def check_weights_fit(earlier: Run, experiment: Experiment) -> None:
    if experiment.config.model.network and not experiment.data.keeps_head:
        raise UsageError("this target needs a new output layer, and model.network has its own.")
    for variant in experiment.variants:
        last = len(variant.config.model.hidden) + 1
        if not experiment.data.keeps_head and last in variant.config.model.freeze:
            raise UsageError(
                f"layer {last} is a new output layer, so it cannot be in model.freeze."
            )
        _copied_weights(
            earlier, experiment.data, variant, 0, weight_shapes(variant.program.architecture)
        )


def starting_states(earlier: Run, experiment: Experiment) -> list[list[State]]:
    """Return the initial states, grouped by variant. The optimizer's state is reset."""

    def state(variant: Variant, network: int) -> State:
        fresh = weight_shapes(variant.program.architecture)
        if not experiment.data.keeps_head:
            fresh = first_state(variant.program, variant.config, network).weights
        return state_with(
            variant.program,
            variant.config,
            _copied_weights(earlier, experiment.data, variant, network, fresh),
        )

    return [
        [state(variant, network) for network in range(variant.networks)]
        for variant in experiment.variants
    ]


def _copied_weights(
    earlier: Run, data: TrainingData, variant: Variant, network: int, fresh: Weights
) -> Weights:
    """Replace the arrays in `fresh` with the earlier run's, except those of a new head."""
    assert data.start_folds
    fold, member = divmod(network, variant.config.model.members)
    number = _network_number(earlier, variant, data.start_folds[fold], member)
    taken = Weights({}, {})
    for group, arrays in fresh._asdict().items():
        for name, array in arrays.items():
            is_new = name.startswith(HEAD) and not data.keeps_head
            chosen = array if is_new else earlier.weights.get(f"{number}/{group}/{name}")
            if chosen is None or chosen.shape != array.shape:
                raise UsageError(
                    f"its weights do not fit the model: {name} is "
                    f"{'absent' if chosen is None else chosen.shape} there, and {array.shape} here."
                )
            getattr(taken, group)[name] = chosen
    return taken


def _network_number(earlier: Run, variant: Variant, fold: int, member: int) -> int:
    """Find a network in the earlier checkpoint. With too few members, they are reused."""
    stored = ((each["name"], tuple(each["without"])) for each in earlier.record["model"]["kinds"])
    numbers = dict(zip(stored, earlier.network_numbers, strict=True))
    members = numbers.get((variant.name, variant.without), numbers[variant.name, ()])[fold]
    return members[member % len(members)]


def _misfit(key: str, new: object, old: object) -> UsageError:
    now, then = (value_text(value).replace('"', "") for value in (new, old))
    return UsageError(
        f"{key}={now} does not fit its weights, which were trained with {key}={then}.",
        f"Leave {key} out, or train from scratch without model.init_from.",
    )
