"""Chooses how much each kind of network counts in an ensemble."""

import numpy as np
from jaxtyping import Float

from mlpx.data.encoder.base import Encoded
from mlpx.tasks import Task

PICKS = 20
MOST_CELLS = 100_000  # Of each kind's estimates. More rows would hardly change the shares.


def blend_shares(
    task: Task, estimates: Float[np.ndarray, "kinds rows outputs"], rows: Encoded
) -> Float[np.ndarray, " kinds"]:
    """Greedy selection with replacement: each pick goes to the kind that lowers the loss most."""
    picks = np.ones(len(estimates))
    if len(estimates) == 1 or not len(rows.truth):
        return picks / picks.sum()
    sample = slice(None, None, 1 + estimates[0].size // MOST_CELLS)
    estimates, rows = estimates[:, sample], rows.take(sample)
    picks[:] = 0
    for _ in range(PICKS):
        options = picks + np.eye(len(picks))
        losses = [task.mean_loss(task.combine(estimates, o / o.sum()), rows) for o in options]
        picks = options[np.argmin(np.nan_to_num(losses, nan=np.inf))]
    return picks / PICKS
