"""Describes a model's requests and responses in OpenAPI, and as a page that needs no CDN."""

import json
from typing import Any

import jinja2

from mlpx.inference.model import Model

Schema = dict[str, Any]


def predict_operation(model: Model) -> Schema:
    """Return the OpenAPI operation for POST /predict."""
    row = model.predictor.encoder.json_schema()
    [example] = row.pop("examples")
    predictions = model.answers([example])[0].row(0, named=True)
    types = {bool: "boolean", str: "string", int: "integer"}
    given = {
        name: {"type": types.get(type(value), "number")} for name, value in predictions.items()
    }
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
                "description": "A prediction for each row, in order",
                "content": _list_of({"type": "object", "properties": given}, predictions),
            },
            "413": {"description": "The body is too large", "content": refusal},
            "422": {"description": "A row or the body cannot be read", "content": refusal},
        },
    }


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
