"""Writes a model as a run folder of its own, with the weights that it has now."""

import shutil
from pathlib import Path

from mlpx.inference.predictor import Predictor
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run
from mlpx.runs.snapshots import without_scores


def save_run(run: Run, predictor: Predictor, folder: RunFolder) -> None:
    """Copy a run with the predictor's weights. Scores are copied only if they are of those."""
    source, record = run.folder, run.record | {"parent": str(Path(run.folder.name).absolute())}
    weights, model = dict(run.weights), record["model"]
    numbers = [
        number
        for variant, folds in zip(model["kinds"], run.network_numbers, strict=True)
        if variant["share"]
        for fold in model["delivered_folds"]
        for number in folds[fold]
    ]
    networks = [arrays for variant in predictor.variants for arrays in variant.arrays]
    for number, arrays in zip(numbers, networks, strict=True):
        weights |= {f"{number}/{name}": array for name, array in arrays.items()}
    skipped = [source.path / source.RECORD, RunFolder(source.path).best, source.predictions]
    if predictor.unscored:
        record = without_scores(record, predictor.unscored)
        skipped.append(source.last)
    folder.check_free()
    with folder.locked(), files.writing(folder.path):
        folder.claim()
        folder.best.parent.mkdir(exist_ok=True)
        for file in RunFolder(source.path).stored_files():
            if file.exists() and file not in skipped:
                shutil.copyfile(file, folder.path / file.relative_to(source.path))
        if run.predictions and not predictor.unscored:  # A new threshold may have changed them.
            files.write_arrays(folder.predictions, run.predictions)
        files.write_arrays(folder.best, weights, durable=True)
        folder.write_record(record)  # This makes the folder a run, so it comes last.
