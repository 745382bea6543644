"""Which of XLA's options make a program quick, by its device and its size.

They follow from a trial's own settings, so a trial has the same bits alone as in a sweep.
"""

import platform

from mlpx.learn.network import Architecture
from mlpx.machine import cores

Options = tuple[tuple[str, object], ...]

USUAL: dict[str, Options] = {
    # XLA's default leaves half of AVX-512 unused.
    "cpu": (("xla_cpu_prefer_vector_width", 512),),
    # A GPU's fastest scatters and tuned products differ from run to run in their last bits.
    "gpu": (("xla_gpu_deterministic_ops", True),),
}
WHOLE_LOOPS: Options = (("xla_disable_hlo_passes", "cpu-parallel-task-assigner"),)
EIGEN_PRODUCTS: Options = (("xla_cpu_experimental_ynn_fusion_type", "LIBRARY_FUSION_TYPE_REDUCE"),)

SMALL_STEP = 2_000_000  # A network's parameters times its batch's rows.
EIGEN_WIDEST, EIGEN_FEWEST_ROWS = 256, 64


def usual_options(device: str) -> Options:
    return USUAL.get(device, ())


def training_options(device: str, architecture: Architecture, batch_size: int) -> Options:
    usual, model = usual_options(device), architecture.model
    if device != "cpu":
        return usual
    # XLA shares each loop among the cores. That costs more than a short loop takes, and gains
    # nothing while an ensemble's members keep every core busy.
    small = architecture.parameters() // model.members * batch_size < SMALL_STEP
    if small or model.members >= max(cores(), 2):
        return usual + WHOLE_LOOPS
    # On x86, Eigen is up to a tenth quicker than XLA's default, YNNPACK, for narrow layers. It is
    # much slower for wide ones, for few rows, and for the embeddings' many small products.
    narrow = max(model.hidden, default=0) <= EIGEN_WIDEST and batch_size >= EIGEN_FEWEST_ROWS
    if narrow and not model.bins and platform.machine() == "x86_64":
        return usual + EIGEN_PRODUCTS
    return usual
