"""A composed config as its layers: what each YAML file says, in the order in which they merge."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mlpx.config.settings import Flat
from mlpx.errors import UsageError, listed


class Layer(NamedTuple):
    """One config file. Later layers win."""

    name: str  # Such as model/mlp.
    settings: Flat
    file: Path | None = None  # Set if it is the user's file.

    @property
    def group(self) -> str:
        """The config group, or "" for a primary config."""
        return self.name.rpartition("/")[0].partition("/")[0]


@dataclass(frozen=True)
class Layered:
    """The merged settings of one choice of options, and the layers that they came from."""

    settings: Flat
    choices: dict[str, str]  # The option of each group.
    layers: tuple[Layer, ...]
    primary: str | None  # The user's own primary config, if there is one.

    def written_in(self, *names: str | None) -> Flat:
        return {
            k: v for each in self.layers if each.name in names for k, v in each.settings.items()
        }

    def written_for(self, group: str) -> Flat:
        """Return the settings in a group's option, and in the files that it includes."""
        return self.written_in(*(layer.name for layer in self.layers if layer.group == group))

    def origin(self, key: str) -> Layer | None:
        """Return the last layer that sets a key."""
        return next((layer for layer in reversed(self.layers) if key in layer.settings), None)

    @property
    def stated_keys(self) -> set[str]:
        """The keys that the experiment and the user's primary config set themselves."""
        return set(self.written_in(self.primary, f"experiment/{self.choices.get('experiment')}"))

    @property
    def keys_over_variants(self) -> set[str]:
        """The keys that apply to every variant of a model, whatever the variant itself says."""
        keys = self.stated_keys
        if self.choices.get("optimizer", "auto") != "auto":
            keys |= self.written_for("optimizer").keys()
        if "experiment" in self.choices:  # With the options and the experiments that it includes.
            defaults = ("config", "task/auto", "trainer/default")
            chosen = (each for each in self.layers if each.group != "model")
            keys |= self.written_in(*(e.name for e in chosen if e.name not in defaults)).keys()
        return keys

    def with_exact_budget(self) -> Flat:
        """Return the settings. A later file's `max_steps` or `eval_every` ends early stopping."""
        settings, model, key = self.settings, self.written_for("model"), "trainer.patience"
        by_steps = {
            each for each in ("trainer.max_steps", "trainer.eval_every") if settings.get(each)
        }
        if not by_steps or key in self.stated_keys:
            return settings
        if by_steps <= model.keys() or model.get(key) != settings.get(key):
            return settings
        return settings | {key: None}

    def overruled_options(self, overrides: Flat) -> Iterator[str]:
        """Note each typed option that a later file overrides. To override `name` is an error."""
        if "experiment" in self.choices:
            winner = f"experiment={self.choices['experiment']}"
        elif self.primary:
            winner = f"{self.primary}.yaml"
        else:
            return
        for group in sorted(overrides.keys() & self.choices.keys() - {"experiment"}):
            option, layer_name = f"{group}={self.choices[group]}", f"{group}/{self.choices[group]}"
            lost = [
                key
                for key, value in self.written_in(layer_name).items()
                if key.startswith(f"{group}.") and key not in overrides
                if self.settings.get(key) != value
            ]
            if (name := f"{group}.name") in lost:
                raise UsageError(
                    f"{option} has no effect: {winner} sets {name}={self.settings.get(name)}.",
                    f"In its defaults list, choose an option instead: - override /{group}: OPTION",
                )
            if lost:
                yield f"{winner} sets {listed(lost)}, and wins over {option}"
