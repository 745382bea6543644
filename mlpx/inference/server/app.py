"""A model as a web application: JSON rows in, JSON predictions out."""

import asyncio
import json
from contextlib import suppress

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from mlpx.data.read.dict_rows import RowError
from mlpx.errors import UsageError, printable, quoted
from mlpx.inference.model import Model
from mlpx.inference.server.openapi import docs_page, predict_operation
from mlpx.version import __version__

MAX_BYTES = 10_000_000
MAX_ROWS = 100_000
MAX_OUTPUT_CELLS = 10_000_000  # A model of many classes takes fewer rows.
MAX_WARNINGS, WARNING_BYTES = 10, 3000  # They go into a header, and nginx takes 4 KB in all.
LINGER_SECONDS = 5


class Refusal(JSONResponse):
    """An error response, which may be sent while the client is still sending."""

    def __init__(self, status: int, detail: str, **more: object) -> None:
        super().__init__({"detail": printable(" ".join(detail.split("\n  "))), **more}, status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        # If the connection closed with bytes unread, the client would get a reset and no response.
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while scope.get("unread") and (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


def service(model: Model) -> FastAPI:
    # FastAPI's own pages load their scripts from a CDN.
    title = f"mlpx: {model.path.name}"
    app = FastAPI(title=title, version=__version__, docs_url=None, redoc_url=None)
    most_rows = min(MAX_ROWS, MAX_OUTPUT_CELLS // model.predictor.task.width)
    limits = f"A request can have {MAX_BYTES:,} bytes and {most_rows:,} rows."

    def respond(body: bytearray, interval: float | None) -> Response:
        try:
            rows = json.loads(body)
        except (ValueError, RecursionError) as error:
            return Refusal(422, f"the body is not JSON: {error}.")
        if not isinstance(rows, list):
            return Refusal(422, "the body must be a list of rows. Put a single row in [ and ].")
        if len(rows) > most_rows:
            return Refusal(413, f"the body has {len(rows):,} rows. {limits}")
        if not rows:
            return JSONResponse([])
        try:
            predictions, warnings = model.answers(rows, interval=interval)
        except RowError as error:
            return Refusal(422, str(error), row=error.row, column=error.column)
        except UsageError as error:
            return Refusal(422, str(error))
        texts = [str(warning)[:240] for warning in warnings[:MAX_WARNINGS]]
        while len(json.dumps(texts)) > WARNING_BYTES:
            texts.pop()
        headers = {"Mlpx-Warnings": json.dumps(texts)} if warnings else {}
        return Response(predictions.write_json(), headers=headers, media_type="application/json")

    operation = predict_operation(model)
    responses = operation.pop("responses")  # Passed separately, they replace FastAPI's own 422.

    @app.post("/predict", description=limits, openapi_extra=operation, responses=responses)
    async def predict(request: Request, interval: float | None = None) -> Response:
        body, too_large = bytearray(), Refusal(413, f"the body is too large. {limits}")
        request.scope["unread"] = True
        if int(request.headers.get("content-length", 0)) > MAX_BYTES:
            return too_large
        try:
            async for piece in request.stream():  # A chunked body states no length.
                body += piece
                if len(body) > MAX_BYTES:
                    return too_large
        except ClientDisconnect:
            return Response(status_code=400)
        request.scope["unread"] = False
        if unknown := request.query_params.keys() - {"interval"}:
            return Refusal(422, f"/predict takes ?interval=, and not {quoted(min(unknown))}.")
        return await run_in_threadpool(respond, body, interval)

    @app.exception_handler(RequestValidationError)
    async def not_a_number(request: Request, error: Exception) -> Response:
        given = quoted(request.query_params["interval"])  # FastAPI itself checks nothing else.
        return Refusal(422, f"?interval= takes a share, such as 0.9, and not {given}.")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "task": model.result["task"]}

    page = docs_page(app.openapi())

    @app.get("/", include_in_schema=False)
    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(page)

    return app
