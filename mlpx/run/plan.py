"""What follows from a config once the data and the devices are known."""

import math
from dataclasses import dataclass

from mlpx.config.kinds import kind_configs
from mlpx.config.schema import Config
from mlpx.engine.devices import Devices, find_devices
from mlpx.engine.forward import CHUNK_ROWS
from mlpx.engine.state import Program
from mlpx.errors import UsageError
from mlpx.inference.predictor import architecture_of
from mlpx.run.prepared import Prepared
from mlpx.storage.records import Plan

FEWEST_EPOCHS, MOST_EPOCHS = 10, 200
BLOCK_BYTES = 2**25
# Rows that take more of a device's memory come in blocks. A run that began with all its rows
# there keeps them up to the second share, so that a similar machine gives the same result.
ROWS_SHARE_OF_MEMORY, RESUMED_SHARE_OF_MEMORY = 1 / 3, 1 / 2
# Weights, gradients, two optimizer moments, the best weights, and copies while saving.
BYTES_PER_PARAMETER = 40
BYTES_PER_ACTIVATION = 16


@dataclass(frozen=True)
class Kind:
    """One kind of network in a run. A plain model is a run with one."""

    name: str
    config: Config
    program: Program
    networks: int  # Its members, times the folds.
    without: tuple[str, ...] = ()  # If it cannot see these columns, it is scored and not blended.

    @property
    def parameters(self) -> int:
        return self.networks * self.program.architecture.parameters()


@dataclass(frozen=True)
class Trial:
    """A run that is ready to train."""

    config: Config
    data: Prepared
    devices: Devices
    kinds: list[Kind]
    plan: Plan

    @property
    def stacks(self) -> bool:
        """Whether its networks train under vmap, and not in threads."""
        placement = self.config.sweep.placement
        return placement == "stacked" or (placement == "auto" and self.devices.platform != "cpu")

    @property
    def blends(self) -> bool:
        """Whether its validation estimates come from several kinds or folds."""
        return len(self.kinds) > 1 or self.data.folds.validates

    @property
    def networks(self) -> int:
        return sum(kind.networks for kind in self.kinds)

    @property
    def parameters(self) -> int:
        return sum(kind.parameters for kind in self.kinds)

    @property
    def bytes_needed(self) -> int:
        rows, activations = max(self.plan["batch_size"], CHUNK_ROWS // 4), 0
        for kind in self.kinds:
            architecture = kind.program.architecture
            embedded = architecture.widths.continuous * architecture.model.bins
            activations += kind.networks * (sum(architecture.layer_widths()) + embedded) * rows
        return self.parameters * BYTES_PER_PARAMETER + activations * BYTES_PER_ACTIVATION


def plan_trial(config: Config, data: Prepared, *, moved: bool = False) -> Trial:
    devices = find_devices(config.trainer.device, config.trainer.devices, moved=moved)
    kinds = _kinds(config, data)
    return Trial(config, data, devices, kinds, _plan(config, kinds, data, devices))


def _kinds(config: Config, data: Prepared) -> list[Kind]:
    def kind(name: str, own: Config, without: tuple[str, ...] = ()) -> Kind:
        architecture = architecture_of(own, data.encoder, data.task, without)
        networks = own.model.members * len(data.folds.folds)
        return Kind(name, own, Program.of(own, architecture, data.task), networks, without)

    rows, configs = data.rows["train"], kind_configs(config).items()
    suited = [
        (name, own)
        for name, own in configs
        if own.model.least_rows <= rows <= (own.model.most_rows or rows)
    ]
    if not suited:
        raise UsageError(
            f"model.least_rows and most_rows leave no kind of network for {rows:,} rows."
        )
    kinds = [kind(*each) for each in suited]
    # One more shows what the score would be without the columns that give the answer away.
    giveaways = tuple(data.record["giveaways"]) if config.model.folds else ()
    return [*kinds, kind(*suited[0], giveaways)] if giveaways else kinds


def _plan(config: Config, kinds: list[Kind], data: Prepared, devices: Devices) -> Plan:
    trainer, rows = config.trainer, data.folds.epoch_rows
    if trainer.batch_size is None:
        batch = min(
            max(2 ** int(math.log2(rows / trainer.batches)), trainer.smallest_batch),
            trainer.largest_batch,
        )
    else:
        batch = rows if trainer.batch_size == "full" else trainer.batch_size
    batch = min(int(batch), rows)
    wanted = (math.ceil(kind.config.trainer.steps / math.ceil(rows / batch)) for kind in kinds)
    epochs = [trainer.epochs or min(max(each, FEWEST_EPOCHS), MOST_EPOCHS) for each in wanted]

    size = data.train.feature_bytes
    streamed = data.on_disk or size > devices.memory * ROWS_SHARE_OF_MEMORY
    block = min(BLOCK_BYTES, (config.dataset.memory_gb or math.inf) * 2**30 / 16)
    block_batches = max(int(block / size * data.rows["train"] / batch), 1) if streamed else None
    return Plan(
        epochs=max(epochs),
        kind_epochs=epochs,
        batch_size=batch,
        block_batches=block_batches,
        patience_from=0,
    )
