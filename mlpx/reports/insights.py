"""The parts of a report that need a run's data: feature importance, curves and images."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpx.data.dataset import Dataset
from mlpx.data.encoder.arrays import image_shape
from mlpx.data.rows import Rows
from mlpx.data.store import Store
from mlpx.data.text.fit import with_held_out_scores
from mlpx.errors import UsageError, listed
from mlpx.inference.partial_dependence import Curve, leading_curves
from mlpx.inference.predictor import Predictor
from mlpx.records import TargetRecord
from mlpx.runs.run import HeldOut, Run
from mlpx.tasks.label_predictions import LabelPredictions
from mlpx.tasks.metrics import Predictions, score

# The total over all columns, so that a wide table takes no longer than a narrow one.
SHUFFLED_ROWS = 200_000
MIN_ROWS, MAX_ROWS, MAX_REPEATS = 200, 4000, 5
SAMPLES, MISTAKES = 100, 20
CAPTIONED = 3  # This many of a regression's targets fit under an image.


@dataclass(frozen=True)
class Picture:
    """A held-out image, with its prediction."""

    pixels: np.ndarray  # Values from 0 to 1, by height, width and maybe colour.
    truth: str
    predicted: str
    probability: float | None = None


@dataclass(frozen=True)
class Insights:
    """What a page can show only with the model and the run's data."""

    importance: dict[str, float] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)
    samples: list[Picture] = field(default_factory=list)
    mistakes: list[Picture] = field(default_factory=list)
    # The model and the run's data, for the sections that draw from them.
    predictor: Predictor | None = None
    dataset: Dataset | None = None
    absent: str = ""  # Why there are none.


def insights(run: Run, trust_code: bool = False) -> Insights:
    record = run.record
    try:
        held, shape = run.held_out(), image_shape(record["data"]["shape"])
        reconstructs = run.task.target_type == "none"
        runs_model = run.folder.best.exists() and (
            reconstructs or len(run.encoder.column_names) == 2
        )
        explains = held and (record["columns"] or shape) and not reconstructs and run.task.averages
        if not (runs_model or explains):
            return Insights()
        dataset, found = run.load_trusted_data(trust_code), Insights()
        if held and explains:
            rows = dataset.rows_of(held.part)
            if shape:
                return _pictures(rows, held, shape, record["target"])
            found = _importance_and_curves(run, rows, held, trust_code)
        predictor = Predictor.of(run, trust_code) if runs_model else None
        return replace(found, predictor=predictor, dataset=dataset)
    except UsageError as error:
        return Insights(absent=" ".join(str(error).split()))


def _importance_and_curves(run: Run, rows: Rows, held: HeldOut, trust_code: bool) -> Insights:

    # With cross-validation, use one fold's networks on the rows that they held out.
    fold = None if held.folds is None else int(held.folds[-1])
    index = held.rows if held.folds is None else held.rows[held.folds == fold]
    predictor = Predictor.of(run, trust_code, fold=fold)
    if fold is not None and (models := predictor.encoder.text_models):
        rows = with_held_out_scores(
            rows, index, models, predictor.task.target_type == "numbers", Store()
        )
    importance = _importance(predictor, rows, index)
    if not (summary := run.summary):
        return Insights(importance)
    final = predictor if fold is None else Predictor.of(run, trust_code)
    some = np.sort(np.random.default_rng(0).permutation(index)[:MIN_ROWS])
    inputs = final.encoder.encode(rows, some)
    return Insights(importance, curves=leading_curves(final, summary, importance, inputs))


def _importance(predictor: Predictor, rows: Rows, index: np.ndarray) -> dict[str, float]:
    """Compute permutation importance: how much worse the score gets when a column is shuffled."""
    generator = np.random.default_rng(0)
    names, task = predictor.encoder.column_names, predictor.task
    of_numbers, of_codes = predictor.encoder.input_columns
    each = max(SHUFFLED_ROWS // len(names), MIN_ROWS)
    index = np.sort(generator.permutation(index)[: min(each, MAX_ROWS)])
    index = np.tile(index, min(max(each // len(index), 1), MAX_REPEATS))
    encoded = task.encode(predictor.encoder, rows, index)

    def error(shuffled: str | None) -> float:
        order = generator.permutation(len(index))
        numbers, codes = encoded.numbers, encoded.codes
        numbers = np.where([name == shuffled for name in of_numbers], numbers[order], numbers)
        codes = np.where([name == shuffled for name in of_codes], codes[order], codes)
        predictions = task.predictions_for(predictor.compiled_outputs(numbers, codes), encoded)
        return score(predictions, [task.ranking_metric])[task.ranking_metric] or 0.0

    unshuffled = error(None)
    return {name: error(name) - unshuffled for name in sorted(names)}


def _pictures(rows: Rows, held: HeldOut, shape: tuple[int, ...], target: TargetRecord) -> Insights:
    images, predictions = rows.features, held.predictions
    assert isinstance(images, np.ndarray)
    low, high = float(images.min()), float(images.max())

    def picture(position: int) -> Picture:
        pixels = (images[held.rows[position]].reshape(shape).astype(float) - low) / (
            high - low or 1
        )
        pixels = np.moveaxis(pixels, 0, 2) if len(shape) == 3 and shape[2] != 3 else pixels
        return Picture(pixels, *_caption(predictions, position, target))

    wrongness = _wrongness(predictions)
    worst = [position for position in np.argsort(-wrongness)[:MISTAKES] if wrongness[position]]
    some = np.random.default_rng(0).permutation(len(held.rows))[:SAMPLES]
    return Insights(samples=[picture(p) for p in some], mistakes=[picture(p) for p in worst])


def _wrongness(predictions: Predictions) -> np.ndarray:
    """Return how wrong each row's prediction is, with 0 for a correct one."""
    truth, predicted = predictions.truth, predictions.predicted
    if (probabilities := predictions.probabilities) is None:
        return np.abs(truth - predicted).sum(1)
    if isinstance(predictions, LabelPredictions):
        return (np.abs(truth - probabilities) * (truth >= 0) * (truth != predicted)).sum(1)
    return probabilities.max(1) * (truth != predicted)


def _caption(
    predictions: Predictions, position: int, target: TargetRecord
) -> tuple[str, str, float | None]:
    """Return a row's truth and its prediction in words, and the prediction's probability."""
    truth, predicted = predictions.truth[position], predictions.predicted[position]
    if predictions.probabilities is None:
        true, guessed = (
            listed([f"{n:.3g}" for n in each], CAPTIONED) for each in (truth, predicted)
        )
        return true, guessed, None
    probabilities, classes = predictions.probabilities[position], target["classes"]
    if not isinstance(predictions, LabelPredictions):
        return (
            classes[truth] if truth >= 0 else "unseen",
            classes[predicted],
            probabilities[predicted],
        )
    known, names = truth >= 0, np.array(target["names"])
    true, guessed = (
        listed(names[known & (each > 0)].tolist(), len(names)) for each in (truth, predicted)
    )
    return (
        true or "none",
        guessed or "none",
        np.where(predicted, probabilities, 1 - probabilities)[known].prod(),
    )
