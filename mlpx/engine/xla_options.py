"""Chooses XLA's compiler options for a program, by its device and its size.

They do not depend on other trials, so a trial gives the same bits alone as in a sweep.
"""

from mlpx.nn.architecture import Architecture
from mlpx.nn.flax_network import count_parameters

Options = tuple[tuple[str, object], ...]

USUAL: dict[str, Options] = {
    # XLA's default leaves half of AVX-512 unused.
    "cpu": (("xla_cpu_prefer_vector_width", 512),),
    # A GPU's fastest scatters and tuned products differ from run to run in their last bits.
    "gpu": (("xla_gpu_deterministic_ops", True),),
}
SERIAL_LOOPS: Options = (("xla_disable_hlo_passes", "cpu-parallel-task-assigner"),)
# Give YNNPACK the matrix products one by one, and leave the short reductions to XLA's own loops.
SINGLE_PRODUCTS: Options = (
    ("xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"),
)

SMALL_STEP = 2_000_000  # A network's parameters times its batch's rows.
NARROW_LAYER = 256


def usual_options(device: str) -> Options:
    return USUAL.get(device, ())


def training_options(device: str, architecture: Architecture, batch_size: int) -> Options:
    usual, model = usual_options(device), architecture.model
    if device != "cpu":
        return usual
    small = count_parameters(architecture) * batch_size < SMALL_STEP
    narrow = max(model.hidden, default=0) <= NARROW_LAYER
    # XLA parallelises each loop over the cores. That costs more than a short loop takes, and an
    # ensemble uses the cores better by training its members side by side.
    serial = small or (narrow and (model.members > 1 or model.folds))
    return usual + SINGLE_PRODUCTS + (SERIAL_LOOPS if serial else ())
