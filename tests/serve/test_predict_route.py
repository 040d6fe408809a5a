"""POST /predict: its responses, its errors and its batching."""

import json
import re
import threading
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from copy import copy
from dataclasses import replace
from unittest.mock import Mock

import pytest
from fastapi import FastAPI
from fastapi.openapi.models import OpenAPI
from fastapi.testclient import TestClient

from textlathe import create_app
from textlathe.data.schema.columns import Columns
from textlathe.inference.cascade import CascadeStage

JSON_HEADERS = {"content-type": "application/json"}


def test_predictions_match_the_python_api(start_server, classifier):
    client = start_server(classifier)
    texts = ["my parcel is late", "", "退款 \ud83d refund"]
    body = {"texts": texts, "probabilities": True, "explain": True, "min_accuracy": 0.9}
    # httpx cannot encode the lone surrogate itself.
    response = client.post("/predict", content=json.dumps(body), headers=JSON_HEADERS)
    rows = response.json()["predictions"]
    assert [row["prediction"] for row in rows] == classifier.predict(texts).tolist()
    assert [row["unsure"] for row in rows] == classifier.unsure(texts, 0.9).tolist()
    probabilities = [list(row["probabilities"].values()) for row in rows]
    assert probabilities == pytest.approx(classifier.predict_proba(texts))
    assert rows[0]["why"][0]["word"] == "parcel"
    assert client.post("/predict", json={"texts": []}).json() == {"predictions": []}
    assert client.get("/health").json()["labels"] == classifier.classes_.tolist()
    assert set(client.get("/openapi.json").json()["paths"]) == {"/predict", "/health"}


def test_pair_model_requires_pairs(start_server, pair_classifier):
    client = start_server(pair_classifier)
    response = client.post("/predict", json={"pairs": [["help", "my refund"]]})
    (row,) = response.json()["predictions"]
    assert row["prediction"] == "billing"
    response = client.post("/predict", json={"texts": ["a"]})
    assert 'Send {"pairs": [["text", "pair"]]}' in response.json()["detail"]
    assert "pairs" in client.post("/predict", json={}).json()["detail"]


def test_text_columns_are_joined_as_in_training(start_server, classifier):
    model = copy(classifier)
    model.classifier_ = replace(model.classifier_, columns=Columns(("subject", "body")))
    client = start_server(model)
    rows = [["late parcel", "refund please"], "late parcel\nrefund please"]
    from_columns, from_text = client.post("/predict", json={"texts": rows}).json()["predictions"]
    assert from_columns == from_text
    assert from_columns["confidence"] == pytest.approx(model.predict_proba(rows[:1]).max())
    assert client.get("/health").json()["columns"] == ["subject", "body"]


def test_invalid_requests_get_a_status_code_and_a_reason(start_server, classifier):
    client = start_server(classifier, max_bytes=500, max_texts=20)
    for request, expected_status, expected_detail in [
        ({"json": {"text": "a"}}, 422, '{"texts": ["a text"]}'),
        ({"json": ["a"]}, 422, '{"texts": ["a text"]}'),
        ({"json": {"texts": "a"}}, 422, "texts: Input should be a valid list"),
        ({"json": {"texts": ["a", None]}}, 422, "texts[1]"),
        ({"json": {"texts": [["a", "b"]]}}, 422, "Row 0 has 2 texts"),
        ({"json": {"texts": ["a"], "top": 3}}, 422, "top: Extra"),
        ({"json": {"texts": ["a"], "min_accuracy": 95}}, 422, "must be a fraction"),
        ({"json": {"texts": ["a"] * 21}}, 413, "up to 20 texts"),
        ({"json": {"texts": ["a"] * 11, "explain": True}}, 413, "up to 10 texts to explain"),
        ({"json": {"texts": ["a" * 500]}}, 413, "500 bytes"),
        ({"content": iter([b" " * 300] * 2), "headers": JSON_HEADERS}, 413, "500 bytes"),
        ({"content": "{'texts'", "headers": JSON_HEADERS}, 400, "not JSON"),
        ({"content": b'{"texts": ["caf\xe9"]}', "headers": JSON_HEADERS}, 400, "UTF-8"),
        ({"data": {"texts": "a"}}, 415, "Content-Type"),
    ]:
        response = client.post("/predict", **request)
        assert response.status_code == expected_status, response.text
        assert expected_detail in response.json()["detail"]
    assert "/predict" in client.post("/generate", json={}).json()["detail"]
    assert client.get("/health", headers={"host": "another.example"}).status_code == 400


class BlockingScorer:
    """A scorer that records its batch sizes, waits for an event and raises on the text "fail"."""

    def __init__(self, scorer):
        self.scorer = scorer
        self.unblocked = threading.Event()
        self.unblocked.set()
        self.batch_sizes = []

    def scores(self, inputs):
        self.batch_sizes.append(len(inputs))
        assert self.unblocked.wait(timeout=30)
        if "fail" in inputs.first:
            raise RuntimeError
        return self.scorer.scores(inputs)


@pytest.fixture
def blocking_classifier(classifier):
    model = classifier.classifier_
    return replace(model, members={"ngram": BlockingScorer(model.members["ngram"])})


def test_queued_requests_are_batched_and_overflow_gets_503(
    start_server, blocking_classifier, classifier, make_dataset
):
    client = start_server(blocking_classifier, max_queue=20, max_batch=16)
    scorer = blocking_classifier.members["ngram"]
    scorer.batch_sizes.clear()  # of the warm-up
    scorer.unblocked.clear()
    texts, _ = make_dataset(42, seed=1)
    bodies = [{"texts": texts[start : start + 2]} for start in range(0, 42, 2)]
    with ThreadPoolExecutor(len(bodies)) as pool:
        futures = [pool.submit(client.post, "/predict", json=body) for body in bodies]
        wait(futures, return_when=FIRST_COMPLETED)  # Only a rejected request can complete.
        assert client.get("/health").status_code == 200
        scorer.unblocked.set()

    responses = [future.result() for future in futures]
    (rejected,) = (response for response in responses if response.status_code != 200)
    assert (rejected.status_code, rejected.headers["retry-after"]) == (503, "1")
    for body, response in zip(bodies, responses, strict=True):
        if response is not rejected:
            confidences = [row["confidence"] for row in response.json()["predictions"]]
            assert confidences == pytest.approx(classifier.predict_proba(body["texts"]).max(axis=1))
    assert sum(scorer.batch_sizes) == 40
    assert max(scorer.batch_sizes) == 16


def test_server_recovers_from_a_scorer_exception(start_server, blocking_classifier):
    client = start_server(blocking_classifier)
    response = client.post("/predict", json={"texts": ["fail"]}, headers={"connection": "close"})
    assert response.status_code == 500
    assert client.post("/predict", json={"texts": ["refund"]}).status_code == 200


def test_mounted_application_predicts_and_describes_itself(classifier):
    parent = FastAPI()
    parent.mount("/tickets", create_app(classifier))
    client = TestClient(parent, base_url="http://localhost")
    assert client.post("/tickets/predict", json={"texts": ["refund"]}).json()["predictions"]
    assert client.get("/tickets/predict").json() == {"detail": "Method Not Allowed"}
    document = client.get("/tickets/openapi.json").json()
    assert document["servers"] == [{"url": "/tickets"}]
    schemas = OpenAPI.model_validate(document).components.schemas
    assert schemas["PredictRequest"].required == ["texts"]
    assert set(re.findall(r"#/components/schemas/(\w+)", str(document))) == set(schemas)


def test_only_the_first_stage_of_a_cascade_runs_at_start_up(classifier):
    model = classifier.classifier_
    members = {name: Mock(wraps=model.members["ngram"]) for name in ("first", "last")}
    cascade = (CascadeStage(("first",), model.stacker),)
    create_app(replace(model, members=members, cascade=cascade))
    assert [member.scores.call_count for member in members.values()] == [1, 0]
