"""Joins the encoder, the members and the task's decision into one ONNX model."""

import json
from functools import singledispatch

import numpy as np
import onnx

from mlpx.config.settings import own_code
from mlpx.errors import UsageError, listed
from mlpx.inference.onnx.encoder import encoded
from mlpx.inference.onnx.network import estimates
from mlpx.inference.predictor import Predictor
from mlpx.inference.variants import NETWORK_CODE
from mlpx.nn.backends.onnx_graph import Graph, Shape, Value, joined
from mlpx.runs.folder import RunFolder
from mlpx.tasks import Binary, Multiclass, Multilabel, Regression, Task
from mlpx.tasks.multilabel import ALMOST_CERTAIN

MOST_PARAMETERS = 500_000_000  # One ONNX file holds 2 GiB.


def onnx_model(folder: RunFolder) -> onnx.ModelProto:
    if parts := own_code(folder.trained_config(), NETWORK_CODE):
        raise UsageError(f"ONNX cannot hold your own code: {listed(dict.fromkeys(parts))}.")
    if folder.record()["model"]["parameters"] > MOST_PARAMETERS:
        raise UsageError(
            f"an ONNX file holds {MOST_PARAMETERS:,} parameters, and the model has more."
        )
    predictor = Predictor.open(folder)
    encoder, target = predictor.encoder, predictor.task.record
    graph = Graph(set(encoder.layout.names if encoder.layout else ()))
    inputs = encoded(graph, encoder, predictor.config.dataset.missing)
    kinds = predictor.kinds
    each = (estimates(k.architecture, weights, *inputs) for k in kinds for weights in k.networks)
    width = predictor.task.estimate_width
    _outputs(
        predictor.task,
        graph,
        joined([one.reshape(1, -1, width) for one in each], axis=0),
        predictor.shares[:, None, None],
    )
    return graph.model(
        {
            "targets": json.dumps(target["names"]),
            "classes": json.dumps(target["classes"]),
            "categories_of": json.dumps(encoder.category_columns),
        }
    )


@singledispatch
def _outputs(task: Task, graph: Graph, members: Value, shares: np.ndarray) -> None:
    """Write the task's `combine` and its `answers`."""
    raise UsageError(f"mlpx cannot write task={task.name} as ONNX.")


@_outputs.register
def _numbers(task: Regression, graph: Graph, members: Value, shares: np.ndarray) -> None:
    weighted = (members.cast(np.float64) * shares).op("ReduceMean", axes=[0], keepdims=0)
    mean = weighted * len(shares)
    values, several = (mean * task.unit + task.centre).op("Max", task.floors), task.width > 1
    shape: Shape = ["rows", task.width] if several else ["rows"]
    graph.output("prediction", values if several else values.reshape(-1), shape)


@_outputs.register
def _classes(task: Multiclass, graph: Graph, members: Value, shares: np.ndarray) -> None:
    logits = (members + np.log(shares)).op("ReduceLogSumExp", axes=[0], keepdims=0) * task.sharpness
    probabilities = (logits + (task.offsets or 0)).op("Softmax", axis=1)
    if isinstance(task, Binary):
        below = probabilities.columns(task.positive).op("Less", task.threshold, dtype=bool)
        chosen = below.cast(np.int64).look_up([task.positive, 1 - task.positive], np.int64)
    else:
        weighted = probabilities * task.choice_weights
        chosen = weighted.op("ArgMax", dtype=np.int64, axis=1, keepdims=0)
    labels = task.class_values().to_numpy()
    graph.output("prediction", chosen.look_up(labels, labels.dtype), ["rows"])
    graph.output("probabilities", probabilities, ["rows", len(labels)])


@_outputs.register
def _labels(task: Multilabel, graph: Graph, members: Value, shares: np.ndarray) -> None:
    def mean(values: Value) -> Value:
        return (values * shares * len(shares)).op("ReduceMean", axes=[0], keepdims=0)

    # ONNX has no expm1, and near a certain yes, 1 - exp(x) is all rounding error. There it is -x.
    logs = members.cast(np.float64)
    near = logs.op("Greater", -1e-8, dtype=bool)
    no = near.where(logs * -1, logs.op("Exp") * -1 + 1).op("Max", -ALMOST_CERTAIN)
    odds = (mean(logs.op("Exp")) / mean(no)).op("Log")
    chances = (odds * (task.sharpness or 1) + (task.offsets or 0)).cast(np.float32).op("Sigmoid")
    shape: Shape = ["rows", task.width]
    graph.output("prediction", chances.op("GreaterOrEqual", task.threshold, dtype=bool), shape)
    graph.output("probabilities", chances, shape)
