"""`mlpx serve` as a real process, on this machine's loopback address."""

import http.client
import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.commands import SMALL, refused, spawn, train
from helpers.repository import ROOT, blocks
from helpers.sample_data import arrays, table

from mlpx.inference.server.app import MAX_BYTES, MAX_ROWS

MARKUP = "<script>alert(1)</script>"
COSTS = "task.costs={Adelie:1,Chinstrap:20,Gentoo:1}"


@contextmanager
def serving(run, *arguments):
    """Gives a function that sends the server a request."""
    with spawn("serve", run, "--port", 0, *arguments) as process:
        try:
            line = process.stderr.readline()
            port = int(re.search(r"at http://127\.0\.0\.1:(\d+)$", line)[1])

            def ask(path, body=None, **headers):
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as link:
                    body = json.dumps(body) if isinstance(body, list | dict) else body
                    link.request("GET" if body is None else "POST", path, body, headers)
                    response = link.getresponse()
                    response.text = response.read().decode()
                    if "json" in response.headers["content-type"]:
                        response.json = json.loads(response.text)
                    return response

            ask.port = port
            yield ask
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """A way to ask the server, some rows, and what `mlpx predict` gives for them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("served"))
        frame = pl.read_csv(ROOT / "mlpx/data/bundled/penguins.csv", null_values="NA")
        frame = frame.with_columns(pl.col("island").replace("Dream", MARKUP))
        run = train(table(**frame.to_dict())[0], "dataset.target=species", *SMALL)
        predictions = run.predict("t.csv", COSTS, "--interval", 0.9).to_dicts()
        rows = frame.drop("species").to_dicts()
    with serving(run, COSTS) as ask:
        yield ask, rows, predictions


@pytest.mark.slow
def test_sixteen_clients_at_once_get_the_predictions_of_predict(served):
    ask, rows, predictions = served

    def client(seed):
        generator = np.random.default_rng(seed)
        for count in (1, 2, 9, 40):
            chosen = generator.integers(0, len(rows), count)
            assert ask("/predict", [rows[0] | {"year": "bad"}]).status == 422
            found = ask("/predict?interval=0.9", [rows[n] for n in chosen]).json
            assert found == [predictions[n] for n in chosen]

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(client, range(16)))


def test_a_bad_row_gets_a_422_with_its_row_and_column(served):
    ask, rows, _ = served
    without = {name: cell for name, cell in rows[0].items() if name != "sex"}
    for row, column in [(rows[0] | {"year": "big"}, "year"), (without, "sex"), (7, None)]:
        response = ask("/predict", [rows[0], row])
        assert (response.status, response.json["row"], response.json["column"]) == (422, 2, column)
        assert "row 2" in response.json["detail"]
    for body in (b"", b"[{", b"\xff\xfe\xfd", b"[" * 100_000, rows[0]):
        assert ask("/predict", body).status == 422
    for query in ("interval=90", "intervals=0.9"):
        assert ask(f"/predict?{query}", rows[:1]).status == 422


def test_an_odd_row_gets_a_prediction_and_a_warning(served):
    ask, rows, _ = served
    response = ask("/predict", [rows[0] | {"id": "Total", "island": "new"}])
    assert len(response.json) == 1
    assert '"island" has a category' in json.loads(response.headers["Mlpx-Warnings"])[0]
    assert ask("/predict", []).json == []


def test_a_body_past_the_limit_gets_a_413(served):
    ask, _, _ = served
    most = b"[" + b" " * (MAX_BYTES - 2) + b"]"
    assert ask("/predict", most).status == ask("/predict", iter([most])).status == 200
    assert ask("/predict", most + b" ").status == 413
    assert ask("/predict", iter([most] * 3), Connection="close").status == 413
    assert ask("/predict", b"", **{"Content-Length": str(10**12)}).status == 413
    assert f"{MAX_ROWS:,} rows" in ask("/predict", [{}] * (MAX_ROWS + 1)).json["detail"]
    assert ask("/health").json["status"] == "ok"


def test_the_page_lists_the_columns_and_needs_no_other_host(served):
    ask, rows, _ = served
    operation = ask("/openapi.json").json["paths"]["/predict"]["post"]
    request, page = operation["requestBody"]["content"]["application/json"], ask("/docs").text
    assert request["schema"]["items"]["required"] == list(rows[0])
    assert ask("/predict", request["example"]).status == 200
    assert "<code>island</code>" in page
    assert "&lt;script&gt;alert" in page
    assert MARKUP not in page
    assert "//" not in page


def test_the_manuals_requests(served):
    ask, _, _ = served
    good, bad = re.findall(r"-d '(.*?)'", "".join(blocks("docs/deploying.md", "sh")), re.DOTALL)
    answer, refusal = map(json.loads, blocks("docs/deploying.md", "json"))
    assert ask("/predict", good).json[0].keys() == answer[0].keys()
    assert ask("/predict", bad).json == refusal


@pytest.mark.slow
def test_a_model_of_arrays():
    images = np.random.default_rng(0).integers(0, 256, (80, 4, 4), np.uint8)
    run = train(arrays(x=images, y=np.arange(80) % 3), *SMALL)
    with serving(run) as ask:
        for rows in (images, images.reshape(80, 16)):
            assert ask("/predict", rows.tolist()).json == run.predict("a.npz").to_dicts()
        for row, column in [([0, 0, None, *[0] * 13], 3), ([1, 2], None), ({"a": 1}, None)]:
            found = ask("/predict", [[0] * 16, row]).json
            assert (found["row"], found["column"]) == (2, column)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in refused("serve", run, "--port", taken.getsockname()[1])
    assert "from 0 to 65535" in refused("serve", run, "--port", 70000)


def test_only_loopback_names_are_answered(served):
    ask = served[0]
    for host, status in {
        "localhost:1": 200,
        "[::1]:8": 200,
        "a.localhost": 200,
        "localhost.example": 400,
        "[": 400,
    }.items():
        assert ask("/health", Host=host).status == status


@pytest.mark.slow
def test_clients_that_stall_are_dropped(served):
    starts = (
        b"",
        b"POST /pre",
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n[",
    )
    links = [socket.create_connection(("127.0.0.1", served[0].port), 60) for _ in starts]
    for link, start in zip(links, starts, strict=True):
        link.sendall(start)
    for link in links:
        with link, suppress(ConnectionResetError):
            assert link.recv(1) == b""


def test_a_refusal_has_the_schema_that_is_promised(served):
    responses = served[0]("/openapi.json").json["paths"]["/predict"]["post"]["responses"]
    schema, refusal = (
        responses["422"]["content"]["application/json"]["schema"],
        served[0]("/predict", [{}]),
    )
    assert (schema.keys(), schema["properties"].keys()) == (
        {"type", "properties"},
        refusal.json.keys(),
    )


@pytest.mark.slow
def test_pandas_dates_are_read_and_many_warnings_fit_a_proxys_buffer():
    days = pd.to_datetime(np.arange(-60, 60) * 100, unit="D")
    frame = pd.DataFrame({"born": days, **{"名" * 60 + str(n): ["a", "b"] * 60 for n in range(12)}})
    frame.assign(y=np.arange(120.0) ** 0.5).to_csv("t.csv", index=False)
    run = train("dataset.path=t.csv", "dataset.target=y", *SMALL)
    rows = frame.assign(born=days.to_numpy("datetime64[ms]").astype(int)).to_dict("records")
    with serving(run) as ask:
        assert ask("/predict", rows).json == run.predict("t.csv").to_dicts()
        told = ask("/predict", [dict.fromkeys(frame, "new") | {"born": 0}]).headers["Mlpx-Warnings"]
    assert json.loads(told) and len(told) <= 3000
