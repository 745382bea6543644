"""Joins the encoder, the members and the decision into one ONNX model."""

import json

import numpy as np
import onnx

from mlpx.data.targets import Targets
from mlpx.errors import UsageError
from mlpx.learn.decision import Decision
from mlpx.workflow.export.encoder import encoded
from mlpx.workflow.export.graph import Graph, Shape, Value, joined
from mlpx.workflow.export.network import OUTPUTS, raw_outputs
from mlpx.workflow.predict import class_values
from mlpx.workflow.predictor import Predictor

MOST_PARAMETERS = 500_000_000  # One ONNX file holds 2 GiB.


def onnx_model(predictor: Predictor) -> onnx.ModelProto:
    encoder, architecture = predictor.encoder, predictor.program.architecture
    if architecture.parameters() > MOST_PARAMETERS:
        raise UsageError(
            f"an ONNX file holds {MOST_PARAMETERS:,} parameters, and the model has more."
        )
    graph, targets = Graph(set(encoder.layout.names if encoder.layout else ())), encoder.targets
    inputs = encoded(graph, encoder, predictor.config.dataset.missing)
    networks = (architecture.network(weights) for weights in predictor.members)
    each = (OUTPUTS[targets.output](raw_outputs(n, architecture.widths, *inputs)) for n in networks)
    width = len(targets.classes or targets.names)
    stack = joined([estimates.reshape(1, -1, width) for estimates in each], axis=0)
    if targets.classes:
        estimates = stack.op("ReduceLogSumExp", axes=[0], keepdims=0)
        _classes(graph, estimates, targets, predictor.judge.decision)
    else:
        mean = stack.cast(np.float64).op("ReduceMean", axes=[0], keepdims=0)
        values = mean * targets.unit + targets.centre
        shape: Shape = ["rows", width] if width > 1 else ["rows"]
        graph.output("prediction", values if width > 1 else values.reshape(-1), shape)
    return graph.model(
        {"targets": json.dumps(targets.names), "classes": json.dumps(targets.classes)}
    )


def _classes(graph: Graph, estimates: Value, targets: Targets, decision: Decision) -> None:
    logits = estimates * decision.sharpness + (decision.offsets or 0)
    chances = logits.op("Softmax", axis=1)
    if decision.positive is None:
        chosen = (chances * decision.choice_weights).op(
            "ArgMax", dtype=np.int64, axis=1, keepdims=0
        )
    else:
        below = chances.columns(decision.positive).op("Less", decision.threshold, dtype=bool)
        chosen = below.cast(np.int64).look_up([decision.positive, 1 - decision.positive], np.int64)
    labels = class_values(targets).to_numpy()
    graph.output("prediction", chosen.look_up(labels, labels.dtype), ["rows"])
    graph.output("probabilities", chances, ["rows", len(labels)])
