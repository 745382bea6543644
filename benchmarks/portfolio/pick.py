"""Picks the table model's variants greedily from stored predictions, for a budget of time.

Each budget adds to the choice of the one before. The choice is also made without each of a few
groups of tables, and scored on the group that had no say. Losses are relative to a blend of all the
candidates.
"""

import argparse
import functools
import json
import re
from pathlib import Path

import numpy as np

COMPILE_SECONDS, SCORING_SECONDS = 3, 1  # For each program, and for each variant.
GROUPS = 5
# Candidates that agree in these settings share a compiled program.
COMPILED = {"hidden", "activation", "bins", "block", "norm", "standardise", "number_embedding"}
COMPILED |= {"schedule", "averaging"}
# Beyond this share, a table's gain counts only by its logarithm, as tiny losses are mostly noise.
USUAL_GAIN = 0.02


class Table:
    """One table's stored values: each row's error, or the probability of its true class."""

    def __init__(self, folder, names):
        stored = [np.load(folder / f"{name}.npz") for name in names]
        self.name, self.regression = folder.name, bool(stored[0]["regression"])
        self.values = np.array([each["values"] for each in stored], float)
        self.seconds = np.array([each["seconds"] for each in stored])
        # The larger tables have a larger budget.
        self.scale = (stored[0]["rows"] / 5000) ** 0.6
        self.loss = functools.cache(self._loss)
        self.reference = self.loss(tuple(range(len(names))))

    def _loss(self, chosen):
        """Blend on each half of the rows, and score on the other half."""
        halves = [self.values[list(chosen), start::2] for start in (0, 1)]
        blended = np.concatenate([self._shares(a) @ b for a, b in (halves, halves[::-1])])
        return np.sqrt(np.mean(blended**2)) if self.regression else -np.log(blended + 1e-7).mean()

    def _shares(self, values):
        """Take a few steps of exponentiated gradient descent from equal shares."""
        shares = np.full(len(values), 1 / len(values))
        products = values @ values.T
        for _ in range(30):
            if self.regression:
                slopes = products @ shares / (shares @ products @ shares)
            else:
                blended = shares @ values + 1e-7
                slopes = (1 - values @ (1 / blended) / len(blended)) / -np.log(blended).mean()
            shares *= np.exp(np.clip(-3 * (slopes - shares @ slopes), -0.5, 0.5))
            shares /= shares.sum()
        return shares

    def excess(self, chosen):
        return np.log(self.loss(tuple(sorted(chosen))) / self.reference)


def pick(tables, programs, budget, kept):
    """Add the candidate that gains most for its time, and then swap while that gains."""
    seconds = np.sum([t.seconds for t in tables], 0) / sum(t.scale for t in tables)
    seconds += SCORING_SECONDS

    def cost(chosen):
        return seconds[chosen].sum() + COMPILE_SECONDS * len({programs[n] for n in chosen})

    def badness(chosen):
        excess = np.array([table.excess(chosen) for table in tables])
        return np.mean(np.arcsinh(excess / USUAL_GAIN)) if chosen else np.inf

    def additions(chosen):
        options = ([*chosen, n] for n in range(len(programs)) if n not in chosen)
        return [option for option in options if cost(option) <= budget]

    chosen = kept or min(additions([]), key=badness)
    while options := additions(chosen):
        now = badness(chosen), cost(chosen)
        best = min(options, key=lambda o: (badness(o) - now[0]) / (cost(o) - now[1]))
        if badness(best) >= now[0]:
            break
        chosen = best
    for _ in range(3):
        rests = (chosen, *([n for n in chosen if n != out] for out in chosen[len(kept) :]))
        chosen = min([chosen, *(o for rest in rests for o in additions(rest))], key=badness)
    return chosen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("budgets", type=float, nargs="+", help="processor seconds at 5,000 rows")
    parser.add_argument("--without", default="^$", help="a regex for candidates to leave out")
    options = parser.parse_args()
    candidates = json.loads(Path(__file__).with_name("candidates.json").read_text())
    names = [name for name in candidates if not re.search(options.without, name)]
    programs = [
        repr(sorted(s for s in candidates[name].items() if s[0].partition(".")[2] in COMPILED))
        for name in names
    ]
    tables = [Table(folder, names) for folder in sorted(options.store.iterdir()) if folder.is_dir()]
    chosen, without = [], [[]] * GROUPS
    for budget in options.budgets:
        chosen = pick(tables, programs, budget, chosen)
        print(f"{budget:.0f} s: {', '.join(names[n] for n in chosen)}")
        without = [
            pick([t for t in tables if t not in tables[group::GROUPS]], programs, budget, kept)
            for group, kept in enumerate(without)
        ]
        seen = [table.excess(chosen) for table in tables]
        unseen = [table.excess(without[place % GROUPS]) for place, table in enumerate(tables)]
        for label, each in (("the tables that chose", seen), ("the tables left out", unseen)):
            mean, middle = np.exp([np.mean(each), np.median(each)])
            print(f"  loss on {label}: geometric mean {mean:.4f}, median {middle:.4f}")


if __name__ == "__main__":
    main()
