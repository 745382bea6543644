"""The step that all of mlpx's hashes share. Run folders depend on its exact result."""

import numpy as np


def mixed(words: np.ndarray) -> np.ndarray:
    """SplitMix64's last step: every bit of a word changes about half of the bits of its hash."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
