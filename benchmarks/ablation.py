"""What each part of model=tabular earns: error and log loss without it, over those with it.

Small tables (from more_tables.py) are scored on their own held-out rows. The four large tables of
tables.py are scored on their validation rows: their test rows are never read here.
"""

import argparse
import json
import multiprocessing
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, geometric_mean

from tables import RESPLIT, TABLES
from timing import print_table

FLOOR = 0.005  # A small table can have no errors at all, which no ratio can take.
# Two members in place of six make the ablation three times as quick.
VARIANTS = {
    name: ["model.members=2", *overrides]
    for name, overrides in {
        "tabular, two members": [],
        "one member": ["model.members=1"],
        "no number embedding": ["model.bins=0"],
        "no category embeddings": ["model.one_hot_limit=10000"],
        "no smooth clip": ["model.smooth_clip=null"],
        "no input scale": ["model.input_scale=false"],
        "no weight averaging": ["optimizer.averaging=0"],
        "no label smoothing": ["task.label_smoothing=0"],
    }.items()
}


def dealt_often(folder):
    return folder.suffix and folder.with_suffix(".1").exists()


def take_a_core(cores):
    os.sched_setaffinity(0, {cores.get()})


def measure(job):
    from mlpx.config.compose import Composer
    from mlpx.run.cache import DataCache
    from mlpx.run.train import train_run
    from mlpx.storage.folder import RunFolder

    variant, overrides, folder, seed = job
    large = folder.name in TABLES
    composer = Composer(
        [
            f"dataset.path={folder}/train.csv",
            f"dataset.validation_path={folder}/validation.csv",
            "dataset.test_fraction=0" if large else f"dataset.test_path={folder}/test.csv",
            f"dataset.target={TABLES[folder.name][0] if large else 'target'}",
            f"seed={seed}",
            *overrides,
        ]
    )
    with tempfile.TemporaryDirectory() as scratch:
        *_, end = train_run(composer.config(composer.first), RunFolder(Path(scratch)), DataCache())
    scores = end.record["validation" if large else "test"]
    if not scores:
        raise RuntimeError(f"{variant} on {folder}: {end.record['error']}")
    return {
        "variant": variant,
        "table": folder.name.split(".")[0],
        "large": large,
        "error": scores["rmse"] if "rmse" in scores else 1 - scores["accuracy"],
        "log_loss": scores.get("log_loss"),
    }


def report(rows):
    values = defaultdict(list)
    for row in rows:
        for key in ("error", "log_loss"):
            if row[key] is not None:
                values[row["variant"], row["large"], key, row["table"]].append(max(row[key], FLOOR))
    variants = list(dict.fromkeys(row["variant"] for row in rows))

    def ratio(variant, large, key):
        ratios = [
            fmean(found) / fmean(values[variants[0], large, key, place[3]])
            for place, found in values.items()
            if place[:3] == (variant, large, key)
        ]
        return f"{geometric_mean(ratios):.3f}" if ratios else "-"

    columns = [(large, key) for large in (True, False) for key in ("error", "log_loss")]
    print_table(
        ["Variant", *(f"{'large' if large else 'small'}: {key}" for large, key in columns)],
        [[variant, *(ratio(variant, *column) for column in columns)] for variant in variants],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="+", help="folders of tables")
    parser.add_argument("--variants", type=Path, help="JSON, from names to lists of overrides")
    parser.add_argument("--only", nargs="+", metavar="VARIANT", help="beside the first")
    parser.add_argument("--seeds", type=int, default=3, help="for a table with one split")
    parser.add_argument("--log", type=Path, default=Path(os.devnull))
    options = parser.parse_args()
    variants = json.loads(options.variants.read_text()) if options.variants else VARIANTS
    if options.only:
        variants = {name: variants[name] for name in (next(iter(variants)), *options.only)}
    folders = [f for data in options.data for f in sorted(data.iterdir()) if f.name not in RESPLIT]
    jobs = [
        (variant, overrides, folder, seed + int(folder.suffix[1:] or 0))
        for variant, overrides in variants.items()
        for folder in folders
        for seed in range(1 if dealt_often(folder) else options.seeds)
    ]
    context, cores = multiprocessing.get_context("spawn"), os.sched_getaffinity(0)
    free, rows = context.Queue(), []
    for core in cores:
        free.put(core)
    with context.Pool(len(cores), take_a_core, [free]) as pool, options.log.open("a") as log:
        for row in pool.imap_unordered(measure, jobs):
            rows.append(row)
            print(json.dumps(row), file=log, flush=True)
    report(sorted(rows, key=lambda row: list(variants).index(row["variant"])))


if __name__ == "__main__":
    main()
