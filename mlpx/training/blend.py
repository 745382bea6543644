"""Chooses each variant's weight in the ensemble, by greedy ensemble selection."""

import numpy as np
from jaxtyping import Float

from mlpx.data.encoder.base import Encoded
from mlpx.tasks import Task

PICKS = 20
# The most outputs to use for each variant. More would hardly change the shares.
MAX_CELLS = 100_000


def blend_shares(
    task: Task, outputs: Float[np.ndarray, "variants rows outputs"], rows: Encoded
) -> Float[np.ndarray, " variants"]:
    """Pick variants with replacement, each time the one that lowers the blend's loss most."""
    picks = np.ones(len(outputs))
    if len(outputs) == 1 or not len(rows.truth):
        return picks / picks.sum()
    sample = slice(None, None, 1 + outputs[0].size // MAX_CELLS)
    outputs, rows = outputs[:, sample], rows.take(sample)
    picks[:] = 0
    for _ in range(PICKS):
        options = picks + np.eye(len(picks))
        losses = [task.mean_loss(task.combine(outputs, o / o.sum()), rows) for o in options]
        picks = options[np.argmin(np.nan_to_num(losses, nan=np.inf))]
    return picks / PICKS
