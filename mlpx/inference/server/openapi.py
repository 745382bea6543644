"""Describes a model's rows and answers in OpenAPI, and shows that as a page that needs no CDN."""

import json
from typing import Any

import jinja2
import numpy as np

from mlpx.data.features import ArrayInputs, TableInputs
from mlpx.data.read.with_schema import used_features
from mlpx.data.schema import Column
from mlpx.errors import listed, quoted
from mlpx.inference.drift_text import spell
from mlpx.inference.model import Model

Schema = dict[str, Any]
NAMED_CATEGORIES = 10
# For each kind of column: its JSON types, what it is in words, and an example.
CELLS: dict[str, tuple[list[str], str, Any]] = {
    "numeric": (["number", "string"], "A number", 0),
    "categorical": (["string", "number", "boolean"], "A category", ""),
    "date": (["string"], "A date or a time, such as 2024-01-31T14:30:00Z", "2024-01-31"),
    "duration": (["string"], "A length of time, such as 1h 30m or PT90M", "1h 30m"),
    "text": (["string"], "Free text", "some text"),
}


def predict_operation(model: Model) -> Schema:
    """What OpenAPI says of the request and the answers of POST /predict."""
    inputs, layout = model.predictor.encoder.inputs, model.predictor.encoder.layout
    row: Schema
    if isinstance(inputs, ArrayInputs):
        example: Any = np.full(inputs.shape, inputs.low).tolist()
        row = {"type": "number"}
        for size in reversed(inputs.shape):
            row = {"type": "array", "items": row, "minItems": size, "maxItems": size}
        row["description"] = (
            f"A row is a list of {inputs.widths[0]:,} numbers. In training, they had the shape "
            f"{tuple(inputs.shape)} and lay between {inputs.low:g} and {inputs.high:g}."
        )
    else:
        assert layout
        columns = {column.name: _cell(column, inputs) for column in used_features(layout)}
        example = {name: cell["examples"][0] for name, cell in columns.items()}
        about = "A row is an object with all these columns; null is a blank. Others are ignored."
        row = {"type": "object", "description": about, "properties": columns}
        row["required"] = list(columns)
    answers = model.answers([example])[0].row(0, named=True)
    types = {bool: "boolean", str: "string", int: "integer"}
    given = {name: {"type": types.get(type(value), "number")} for name, value in answers.items()}
    error = {
        "detail": {"type": "string"},
        "row": {"type": "integer", "description": "The bad row, from 1"},
        "column": {"type": ["string", "integer", "null"]},
    }
    refusal = {"application/json": {"schema": {"type": "object", "properties": error}}}
    return {
        "requestBody": {"required": True, "content": _list_of(row, example)},
        "responses": {
            "200": {
                "description": "An answer for each row, in order",
                "content": _list_of({"type": "object", "properties": given}, answers),
            },
            "413": {"description": "The body is too large", "content": refusal},
            "422": {"description": "A row or the body cannot be read", "content": refusal},
        },
    }


def _cell(column: Column, inputs: TableInputs) -> Schema:
    types, about, example = CELLS[column.kind]
    for number in inputs.numbers:
        if (number.column, number.part, column.kind) == (column.name, "value", "numeric"):
            example, scale = number.scale.fill, number.scale
            about += f"; in training from {scale.low:g} to {scale.high:g}"
        elif (number.column, number.part, column.kind) == (column.name, "value", "date"):
            example = spell(number.scale.fill, "date")
    for category in inputs.categories:
        if category.column == column.name and (keys := list(filter(None, category.keys))):
            example = keys[0]
            about += f": {listed(map(quoted, keys), NAMED_CATEGORIES)}"
    return {"type": [*types, "null"], "description": about, "examples": [example]}


def _list_of(item: Schema, example: Any) -> Schema:
    return {"application/json": {"schema": {"type": "array", "items": item}, "example": [example]}}


def docs_page(openapi: Schema) -> str:
    operation = openapi["paths"]["/predict"]["post"]
    request = operation["requestBody"]["content"]["application/json"]
    answer = operation["responses"]["200"]["content"]["application/json"]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("mlpx.inference.server"), autoescape=True
    )
    return templates.get_template("docs.html").render(
        title=openapi["info"]["title"],
        operation=operation,
        row=request["schema"]["items"],
        request=json.dumps(request["example"], ensure_ascii=False),
        answer=json.dumps(answer["example"], ensure_ascii=False),
    )
