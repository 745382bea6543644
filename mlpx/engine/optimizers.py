"""Builds one Optax transformation from the optimizer's settings."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import optax
from jaxtyping import Float

from mlpx.config.schema import Config, ModelConfig, OptimizerConfig
from mlpx.config.settings import untraced
from mlpx.engine.schedules import Schedule, find_schedule
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.nn import mup
from mlpx.nn.regularisers import INPUT_PARAMS
from mlpx.nn.trees import with_keys, without_keys
from mlpx.nn.weights import Arrays
from mlpx.plugins import find_part, is_dotted

Algorithm = Callable[..., optax.GradientTransformation]
Scalar = Float[Any, ""]

# From mlpx's settings to Optax's argument names.
ARGUMENTS = {
    "beta1": "b1",
    "beta2": "b2",
    "epsilon": "eps",
    "momentum": "momentum",
    "nesterov": "nesterov",
}
# These need the loss, a line search, per-row gradients, or separate weights for prediction.
NEED_MORE = ("lbfgs", "polyak", "momo", "sophia", "schedule_free", "sam", "lookahead", "dpsgd")
ZERO_STATE = ("adam", "adamw", "sgd", "rmsprop", "lion")  # Their initial state is all zeros.


@functools.wraps(optax.rmsprop)
def _rmsprop(learning_rate: Scalar, **options: Any) -> optax.GradientTransformation:
    # As for SGD, the rate comes after the momentum, so that a schedule acts at once.
    return optax.chain(optax.rmsprop(1.0, **options), optax.scale(learning_rate))


def _schedule_free(
    learning_rate: Scalar, b1: float = 0.9, b2: float = 0.999, eps: float = 1e-8
) -> optax.GradientTransformation:
    """Adam without momentum. `Optimizer` adds weight decay, and then the averaging by `b1`."""
    scale = optax.scale_by_rms(b2, eps, eps_in_sqrt=False, bias_correction=True)
    return optax.chain(scale, optax.scale_by_learning_rate(learning_rate))


def _takes_a_rate(name: str, function: object) -> bool:
    if not inspect.isfunction(function) or name.startswith(("_", "scale_by", *NEED_MORE)):
        return False
    return next(iter(inspect.signature(function).parameters), "") == "learning_rate"


ALGORITHMS: dict[str, Algorithm] = {
    name: function
    for name, function in sorted((vars(optax.contrib) | vars(optax)).items())
    if _takes_a_rate(name, function)
} | {"rmsprop": _rmsprop, "schedule_free": _schedule_free}


class Rates(NamedTuple):
    """The rates that may differ between steps, or between networks of one compiled program."""

    learning_rate: Scalar
    weight_decay: Scalar
    input_factors: Float[Any, "3"]  # Factors on the learning rates of INPUT_PARAMS.


@dataclass(frozen=True)
class Optimizer:
    """Applies gradient clipping, the algorithm, weight decay and the input stage's rate factors.

    The rates are arguments, as with `optax.inject_hyperparams`.
    """

    config: OptimizerConfig
    algorithm: Algorithm
    options: tuple[tuple[str, Any], ...]
    schedule: Schedule
    model: ModelConfig  # Only what `mup` and `keep_zeros` need.

    @classmethod
    def of(cls, config: Config) -> "Optimizer":
        settings = config.optimizer
        algorithm, model = find_algorithm(settings.name), config.model
        if algorithm is _schedule_free:
            _check_schedule_free(config)
        hidden = model.hidden if model.mup_width else ()
        return cls(
            replace(untraced(settings), options=None),
            algorithm,
            tuple((name, _frozen(value)) for name, value in _options(config, algorithm).items()),
            find_schedule(settings.schedule),
            ModelConfig(hidden, mup_width=model.mup_width, keep_zeros=model.keep_zeros),
        )

    @property
    def starts_at_zero(self) -> bool:
        usual = dict(self.options).keys() <= {*ARGUMENTS.values(), "decay", "weight_decay"}
        return usual and self.config.name in ZERO_STATE and not self.model.keep_zeros

    @property
    def is_schedule_free(self) -> bool:
        """Whether it trains at one point, and is evaluated at another."""
        return self.algorithm is _schedule_free

    def transformation(self, rates: Rates) -> optax.GradientTransformation:
        clip, factors = self.config.clip_norm, zip(INPUT_PARAMS, rates.input_factors, strict=True)
        # Weight decay is decoupled, and applies to matrices but not to biases, scales or slopes.
        decay, matrices = -rates.learning_rate * rates.weight_decay, _mask(".kernel", ".embedding")
        chain = optax.chain(
            optax.clip_by_global_norm(clip) if clip else optax.identity(),
            self.algorithm(rates.learning_rate, **dict(self.options)),
            optax.stateless(self._with_mup_rates),
            optax.add_decayed_weights(decay, matrices),
            *(optax.masked(optax.scale(factor), _mask(name)) for name, factor in factors),
        )
        chain = _keeping_zeros(chain) if self.model.keep_zeros else chain
        if not self.is_schedule_free:
            return chain
        b1 = dict(self.options).get("b1", OptimizerConfig.beta1)
        return optax.contrib.schedule_free(chain, rates.learning_rate, b1)

    def _with_mup_rates(self, updates: Arrays, _: Any) -> Arrays:
        if not self.model.mup_width:
            return updates
        factor = functools.partial(mup.rate_factor, self.model, self.config.name)
        return {name: update * factor(name) for name, update in updates.items()}

    def init(self, params: Arrays, rates: Rates) -> optax.OptState:
        return without_keys(self.transformation(rates).init(params))

    def step(
        self, params: Arrays, gradients: Arrays, state: optax.OptState, rates: Rates
    ) -> tuple[Arrays, optax.OptState]:
        transformation = self.transformation(rates)
        if not self.starts_at_zero:  # The state may hold random keys.
            state = with_keys(state, jax.eval_shape(transformation.init, params))
        updates, state = transformation.update(gradients, state, params)
        return optax.apply_updates(params, updates), without_keys(state)


def _keeping_zeros(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Mask the gradients and the updates of the layers' matrices wherever they start at zero."""

    def init(params: Arrays) -> dict[str, Any]:
        matrices = (n for n in params if params[n].ndim > 1 and not n.startswith("inputs."))
        return {"kept": {name: params[name] != 0 for name in matrices}, "inner": inner.init(params)}

    def update(gradients: Arrays, state: Any, params: Any = None) -> tuple[Arrays, Any]:
        def masked(arrays: Arrays) -> Arrays:
            return arrays | {name: arrays[name] * kept for name, kept in state["kept"].items()}

        updates, inner_state = inner.update(masked(gradients), state["inner"], params)
        return masked(updates), state | {"inner": inner_state}

    return optax.GradientTransformation(init, update)


def _check_schedule_free(config: Config) -> None:
    clashes = {
        "optimizer.averaging": config.optimizer.averaging,
        "optimizer.beta1=0": not config.optimizer.beta1,
        "model.max_norm": config.model.max_norm,
        "model.non_negative": config.model.non_negative,
    }
    if key := next(filter(clashes.get, clashes), None):
        raise UsageError(f"optimizer.name=schedule_free averages its weights, and takes no {key}.")


def find_algorithm(name: str) -> Algorithm:
    if name.startswith(NEED_MORE) and not is_dotted(name) and name not in ALGORITHMS:
        raise needs_more(name)
    return find_part("optimizer.name", name, ALGORITHMS)


def needs_more(name: str) -> UsageError:
    return UsageError(
        f"optimizer.name={name} needs more than a gradient and the weights, which is all that "
        "mlpx gives an optimizer."
    )


def unused_optimizer_settings(config: OptimizerConfig) -> list[str]:
    used = _arguments(config.name, find_algorithm(config.name))
    return [f"optimizer.{key}" for key in ARGUMENTS if key not in used]


def _arguments(name: str, algorithm: Algorithm) -> dict[str, str]:
    """Map the settings that an algorithm takes to its argument names."""
    known = ARGUMENTS | ({"beta2": "decay"} if name == "rmsprop" else {})
    takes = inspect.signature(algorithm).parameters
    return {key: argument for key, argument in known.items() if argument in takes}


def _options(config: Config, algorithm: Algorithm) -> dict[str, Any]:
    """Return the algorithm's arguments. A setting left at its default keeps the algorithm's own."""
    settings, name, given = config.optimizer, config.optimizer.name, config.optimizer.options or {}
    takes = dict(list(inspect.signature(algorithm).parameters.items())[1:])
    arguments, options = _arguments(name, algorithm), {}
    for key, argument in arguments.items():
        value, typed = getattr(settings, key), f"optimizer.{key}" in config.typed
        if typed and given.get(argument, value) != value:
            raise UsageError(f"optimizer.{key} and optimizer.options both give {argument}.")
        if typed or value != getattr(OptimizerConfig(), key) or argument == "decay":
            options[argument] = value
    if options.get("momentum") == 0 and takes["momentum"].default is None:
        del options["momentum"]  # This avoids a state of zeros.
    # optimizer.weight_decay applies to every algorithm, so turn off Optax's default decay.
    if not is_dotted(name) and "weight_decay" in takes and takes["weight_decay"].default:
        options["weight_decay"] = 0.0
    if name == "acprop":  # It divides by the previous step's variance, which is 0 for a dead unit.
        options.setdefault("eps", 1e-3)
    open_ended = any(each.kind is each.VAR_KEYWORD for each in takes.values())
    for option in () if open_ended else given.keys() - takes.keys():
        raise UsageError(
            f"optimizer.name={name} has no option {quoted(option)}.{nearest(option, takes)}",
            f"Its options: {listed(takes) or 'none'}",
        )
    return options | given


def _mask(*endings: str) -> Callable[[Arrays], Arrays]:
    return lambda params: {name: name.endswith(endings) for name in params}


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        raise UsageError("optimizer.options takes numbers, text and lists, but no mappings.")
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
