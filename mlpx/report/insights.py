"""What a report can show only with a run's data: the weight of each column, and the images."""

from dataclasses import dataclass, field

import numpy as np

from mlpx.data.rows import Rows
from mlpx.data.store import Store
from mlpx.errors import UsageError, listed
from mlpx.inference.partial_dependence import Curve, leading_curves
from mlpx.inference.predictor import Predictor
from mlpx.report.images import image_shape
from mlpx.runs.records import TargetRecord
from mlpx.runs.run import HeldOut, Run
from mlpx.tasks.label_predictions import LabelAnswers
from mlpx.tasks.metrics import Answers, score

SHUFFLED_ROWS = 200_000  # In all, so that a wide table takes no longer than a narrow one.
FEWEST_ROWS, MOST_ROWS, MOST_REPEATS = 200, 4000, 5
SAMPLES, MISTAKES = 100, 20
CAPTIONED = 3  # Of a regression's targets, so many fit under an image.


@dataclass(frozen=True)
class Picture:
    """A held-out image, with its answer."""

    pixels: np.ndarray  # From 0 to 1; height, width, and maybe colour.
    truth: str
    predicted: str
    chance: float | None = None


@dataclass(frozen=True)
class Insights:
    """What a page can show only with the model and the run's data."""

    importance: dict[str, float] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)
    samples: list[Picture] = field(default_factory=list)
    mistakes: list[Picture] = field(default_factory=list)
    absent: str = ""  # Why there are none.


def insights(run: Run, trust_code: bool = False) -> Insights:
    record = run.record
    try:
        held, shape = run.held_out(), image_shape(record)
        if held is None or not (record["columns"] or shape):
            return Insights()
        rows = run.load_trusted_data(trust_code).rows_of(held.part)
        if shape:
            return _pictures(rows, held, shape, record["target"])
        return _reliance(run, rows, held, trust_code)
    except UsageError as error:
        return Insights(absent=" ".join(str(error).split()))


def _reliance(run: Run, rows: Rows, held: HeldOut, trust_code: bool) -> Insights:

    # Of a cross-fitted model, one fold's networks are tried on the rows that they never saw.
    fold = None if held.folds is None else int(held.folds[-1])
    index = held.rows if held.folds is None else held.rows[held.folds == fold]
    predictor = Predictor.of(run, trust_code, fold=fold)
    if fold is not None and (models := predictor.encoder.text_models):
        from mlpx.data.text.fit import unseen  # It imports SciPy.

        rows = unseen(rows, index, models, predictor.task.target_kind == "numbers", Store())
    importance = _importance(predictor, rows, index)
    if not (summary := run.summary):
        return Insights(importance)
    delivered = predictor if fold is None else Predictor.of(run, trust_code)
    some = np.sort(np.random.default_rng(0).permutation(index)[:FEWEST_ROWS])
    inputs = delivered.encoder.encode(rows, some)
    return Insights(importance, curves=leading_curves(delivered, summary, importance, inputs))


def _importance(predictor: Predictor, rows: Rows, index: np.ndarray) -> dict[str, float]:
    """How much worse the score gets when a column's values are dealt to other rows."""
    generator = np.random.default_rng(0)
    names, task = predictor.encoder.column_names, predictor.task
    of_numbers, of_codes = predictor.encoder.input_columns
    each = max(SHUFFLED_ROWS // len(names), FEWEST_ROWS)
    index = np.sort(generator.permutation(index)[: min(each, MOST_ROWS)])
    index = np.tile(index, min(max(each // len(index), 1), MOST_REPEATS))
    encoded = task.encode(predictor.encoder, rows, index)

    def error(shuffled: str | None) -> float:
        order = generator.permutation(len(index))
        numbers, codes = encoded.numbers, encoded.codes
        numbers = np.where([name == shuffled for name in of_numbers], numbers[order], numbers)
        codes = np.where([name == shuffled for name in of_codes], codes[order], codes)
        answers = task.answers_for(predictor.estimates(numbers, codes), encoded)
        return score(answers, [task.ranking_metric])[task.ranking_metric] or 0.0

    unshuffled = error(None)
    return {name: error(name) - unshuffled for name in sorted(names)}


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
