"""Writes a whole model as one ONNX graph: the encoder, the networks and the task's decision."""

import json

import numpy as np
import onnx

from mlpx.config.settings import user_code
from mlpx.errors import UsageError, listed
from mlpx.inference.predictor import Predictor
from mlpx.inference.variants import NETWORK_CODE
from mlpx.nn.backends.onnx import ONNX
from mlpx.nn.backends.onnx_graph import Graph
from mlpx.runs.run import Run

MAX_PARAMETERS = 500_000_000  # One ONNX file holds 2 GiB.


def onnx_model(run: Run) -> onnx.ModelProto:
    if parts := user_code(run.config, NETWORK_CODE):
        raise UsageError(f"ONNX cannot hold your own code: {listed(dict.fromkeys(parts))}.")
    if run.record["model"]["parameters"] > MAX_PARAMETERS:
        raise UsageError(
            f"an ONNX file holds {MAX_PARAMETERS:,} parameters, and the model has more."
        )
    predictor, encoder, task = Predictor.of(run), run.encoder, run.task
    graph = Graph(encoder.column_names)
    inputs = encoder.onnx_inputs(graph, run.config.dataset)
    each = [
        network(*inputs)[None] for variant in predictor.variants for network in variant.on(ONNX)
    ]
    members = ONNX.concat(each, axis=0).astype(np.float64)
    task.onnx_outputs(graph, task.combine(members, predictor.shares))
    categorical = [name for name in encoder.column_names if name in encoder.vocabularies]
    about = {"targets": task.names, "classes": task.record["classes"], "categories_of": categorical}
    about |= {key: getattr(task.config, key) for key in task.target_settings}
    return graph.model({key: json.dumps(value) for key, value in about.items()})
