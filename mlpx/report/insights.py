"""What a report can show only with a run's data: the weight of each column, and the images."""

from typing import TYPE_CHECKING

import numpy as np

from mlpx.data.features import TableInputs
from mlpx.data.rows import Rows
from mlpx.data.store import Store
from mlpx.errors import UsageError, listed
from mlpx.inference.own_rows import OwnRows
from mlpx.report.held_out import HeldOut, Insights, Picture, held_out
from mlpx.report.images import image_shape
from mlpx.runs.folder import RunFolder
from mlpx.runs.records import TargetRecord
from mlpx.tasks.label_predictions import LabelAnswers
from mlpx.tasks.metrics import Answers, score
from mlpx.warnings import Oddities

if TYPE_CHECKING:
    from mlpx.inference.predictor import Predictor

SHUFFLED_ROWS = 200_000  # In all, so that a wide table takes no longer than a narrow one.
FEWEST_ROWS, MOST_ROWS, MOST_REPEATS = 200, 4000, 5
SAMPLES, MISTAKES = 100, 20
CAPTIONED = 3  # Of a regression's targets, so many fit under an image.


def insights(folder: RunFolder, trust_code: bool = False) -> Insights:
    record = folder.record()
    try:
        held, shape = held_out(folder), image_shape(record)
        if held is None or not (record["columns"] or shape):
            return Insights()
        source = OwnRows.open(folder, trust_code).source
        rows = getattr(source, held.part) or source.rows
        if shape:
            return _pictures(rows, held, shape, record["target"])
        return _reliance(folder, rows, held, trust_code)
    except UsageError as error:
        return Insights(absent=" ".join(str(error).split()))


def _reliance(folder: RunFolder, rows: Rows, held: HeldOut, trust_code: bool) -> Insights:
    from mlpx.inference.partial_dependence import leading_curves
    from mlpx.inference.predictor import Predictor
    from mlpx.inference.reference import read_summary

    # Of a cross-fitted model, one fold's networks are tried on the rows that they never saw.
    fold = None if held.folds is None else int(held.folds[-1])
    index = held.rows if held.folds is None else held.rows[held.folds == fold]
    predictor = Predictor.open(folder, trust_code, fold=fold)
    if fold is not None and (models := predictor.encoder.text_models):
        from mlpx.data.text.fit import unseen  # It imports SciPy.

        rows = unseen(rows, index, models, predictor.task.target_kind == "numbers", Store())
    importance = _importance(predictor, rows, index)
    if not (summary := read_summary(folder)):
        return Insights(importance)
    delivered = predictor if fold is None else Predictor.open(folder, trust_code)
    some = np.sort(np.random.default_rng(0).permutation(index)[:FEWEST_ROWS])
    inputs = delivered.encoder.features(rows, some, Oddities())
    return Insights(importance, curves=leading_curves(delivered, summary, importance, inputs))


def _importance(predictor: "Predictor", rows: Rows, index: np.ndarray) -> dict[str, float]:
    """How much worse the score gets when a column's values are dealt to other rows."""
    generator = np.random.default_rng(0)
    inputs, task = predictor.encoder.inputs, predictor.task
    assert isinstance(inputs, TableInputs)
    each = max(SHUFFLED_ROWS // len(inputs.columns), FEWEST_ROWS)
    index = np.sort(generator.permutation(index)[: min(each, MOST_ROWS)])
    index = np.tile(index, min(max(each // len(index), 1), MOST_REPEATS))
    encoded = task.encode(predictor.encoder, rows, index, Oddities(), None)

    def error(shuffled: str | None) -> float:
        order = generator.permutation(len(index))
        numbers, codes = encoded.numbers, encoded.codes
        numbers = np.where([n.column == shuffled for n in inputs.numbers], numbers[order], numbers)
        codes = np.where([c.column == shuffled for c in inputs.categories], codes[order], codes)
        answers = task.answers_for(predictor.estimates(numbers, codes), encoded)
        return score(answers, [task.ranking_metric])[task.ranking_metric] or 0.0

    unshuffled = error(None)
    return {name: error(name) - unshuffled for name in sorted(inputs.columns)}


def _pictures(rows: Rows, held: HeldOut, shape: tuple[int, ...], target: TargetRecord) -> Insights:
    images, answers = rows.features, held.answers
    assert isinstance(images, np.ndarray)
    low, high = float(images.min()), float(images.max())

    def picture(place: int) -> Picture:
        pixels = (images[held.rows[place]].reshape(shape).astype(float) - low) / (high - low or 1)
        pixels = np.moveaxis(pixels, 0, 2) if len(shape) == 3 and shape[2] != 3 else pixels
        return Picture(pixels, *_caption(answers, place, target))

    wrongness = _wrongness(answers)
    worst = [place for place in np.argsort(-wrongness)[:MISTAKES] if wrongness[place]]
    some = np.random.default_rng(0).permutation(len(held.rows))[:SAMPLES]
    return Insights(samples=[picture(p) for p in some], mistakes=[picture(p) for p in worst])


def _wrongness(answers: Answers) -> np.ndarray:
    """For each row, 0 if its answer is right, and else the more the worse it is."""
    truth, predicted, chances = answers.truth, answers.predicted, answers.probabilities
    if chances is None:
        return np.abs(truth - predicted).sum(1)
    if isinstance(answers, LabelAnswers):
        return (np.abs(truth - chances) * (truth >= 0) * (truth != predicted)).sum(1)
    return chances.max(1) * (truth != predicted)


def _caption(answers: Answers, place: int, target: TargetRecord) -> tuple[str, str, float | None]:
    """A row's truth and its answer in words, and the probability that the answer had."""
    truth, predicted = answers.truth[place], answers.predicted[place]
    if answers.probabilities is None:
        true, said = (listed([f"{n:.3g}" for n in each], CAPTIONED) for each in (truth, predicted))
        return true, said, None
    chances, classes = answers.probabilities[place], target["classes"]
    if not isinstance(answers, LabelAnswers):
        return classes[truth] if truth >= 0 else "unseen", classes[predicted], chances[predicted]
    known, names = truth >= 0, np.array(target["names"])
    true, said = (
        listed(names[known & (each > 0)].tolist(), len(names)) for each in (truth, predicted)
    )
    return true or "none", said or "none", np.where(predicted, chances, 1 - chances)[known].prod()
