"""Compares pruning rules for `mlpx tune`, at an equal number of epochs trained.

The suite's folder is as tables.py describes. A grid of settings is trained in full on each table.
Searches with Optuna's TPE sampler are then replayed on those curves, once for each rule. The score
is the best finished trial's validation loss, over that of the best setting in the grid.
"""

import argparse
import json
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import optuna
from timing import MLPX, print_table, timed

from mlpx.runs.folder import RunFolder
from mlpx.sweeps.pruning import CHECKS, UNPRUNED_CHECKS
from mlpx.sweeps.search import RANDOM_TRIALS
from mlpx.tasks import TASKS

GRID = {
    "model.hidden": ["[32,32]", "[128,128]"],
    "model.dropout": [0.01, 0.2, 0.4],
    "optimizer.weight_decay": [0.001, 0.1, 1],
    "optimizer.learning_rate": [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2],
}
EPOCHS, SEARCHES, BUDGETS = 30, 20, (10, 20)  # A budget is a number of unpruned trials.
RULES = {
    "none": optuna.pruners.NopPruner,
    "median": lambda: optuna.pruners.MedianPruner(4, UNPRUNED_CHECKS),
    "Hyperband from 1 tenth": lambda: optuna.pruners.HyperbandPruner(1, CHECKS),
    "Hyperband from 3 tenths": lambda: optuna.pruners.HyperbandPruner(UNPRUNED_CHECKS, CHECKS),
}


def curves(folder, task, scratch):
    """For each point of the grid, the loss at each check, and the final validation score."""
    axes = (f"{key}={','.join(map(str, values))}" for key, values in GRID.items())
    data = f"dataset.path={folder}/train.csv.gz", "dataset.target=target", f"task={task}"
    length = f"trainer.epochs={EPOCHS}", "trainer.patience=null", "optimizer.schedule=cosine"
    timed(
        MLPX,
        "train",
        "-m",
        "model=mlp",
        *data,
        *length,
        *axes,
        f"hydra.sweep.dir={scratch}",
        "--resume",
    )
    found = {}
    for number, point in enumerate(product(*(range(len(values)) for values in GRID.values()))):
        record, history = (run := RunFolder(scratch / str(number))).record(), run.history()
        checked = history[EPOCHS // CHECKS - 1 :: EPOCHS // CHECKS]
        final = record["validation"][TASKS[record["task"]].ranking_metric]
        found[point] = [line["validation_loss"] for line in checked], final
    return found


def search(table, rule, seed):
    """The best score within each budget."""
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
    study = optuna.create_study(study_name=str(seed), sampler=sampler, pruner=rule())
    draws, untried, spent, finished = np.random.default_rng(seed), dict(table), 0, []
    space = {k: optuna.distributions.IntDistribution(0, len(v) - 1) for k, v in GRID.items()}
    while spent < max(BUDGETS) * CHECKS and untried:
        trial = study.ask(space)
        if tuple(trial.params.values()) not in untried:  # As in mlpx, a random new one follows.
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            point = list(untried)[draws.integers(len(untried))]
            study.enqueue_trial(dict(zip(GRID, point, strict=True)))
            trial = study.ask(space)
        losses, final = untried.pop(tuple(trial.params.values()))
        for check, loss in enumerate(losses, 1):
            trial.report(loss, check)
            spent += 1
            if check < CHECKS and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, final)
            finished.append((spent, final))
    return [min(final for at, final in finished if at <= budget * CHECKS) for budget in BUDGETS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--every", type=int, default=3, help="take every so many tables")
    parser.add_argument("--keep", type=Path, help="a folder for the runs, to use them again")
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tasks = list(json.loads((options.suite / "tasks.json").read_text()).items())[:: options.every]
    excess = {name: [] for name in RULES}
    with tempfile.TemporaryDirectory() as scratch:
        for name, task in tasks:
            table = curves(options.suite / name, task, Path(options.keep or scratch, name))
            best = min(final for _, final in table.values())
            for rule, found in excess.items():
                found += [np.divide(search(table, RULES[rule], n), best) for n in range(SEARCHES)]
    rows = []
    for rule, found in excess.items():
        errors = np.std(np.subtract(found, excess["median"]), 0) / np.sqrt(len(found))
        rows.append(
            [rule, *(f"{m:.4f} ± {e:.4f}" for m, e in zip(np.mean(found, 0), errors, strict=True))]
        )
    print_table(["rule", *(f"budget of {budget}" for budget in BUDGETS)], rows)
    print("The ± is the standard error of the difference from the median rule.")


if __name__ == "__main__":
    main()
