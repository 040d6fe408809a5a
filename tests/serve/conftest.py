import socket
import threading
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from textlathe import TextClassifier, create_app


@pytest.fixture(scope="session")
def classifier(make_dataset):
    """An n-gram classifier, one of whose labels is HTML markup."""
    texts, labels = make_dataset(300)
    labels = [label.replace("technical", "<b>technical</b>") for label in labels]
    return TextClassifier(model="ngram", verbose=False).fit(texts, labels)


@pytest.fixture(scope="session")
def pair_classifier(make_dataset):
    texts, labels = make_dataset(90)
    pairs = [("please help", text) for text in texts]
    return TextClassifier(model="ngram", verbose=False).fit(pairs, labels)


@pytest.fixture
def start_server():
    """Return a function that serves a model on a loopback port and returns an HTTP client."""
    with ExitStack() as stack:

        def start_server(model, **limits):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = uvicorn.Server(uvicorn.Config(create_app(model, **limits), log_config=None))
            thread = threading.Thread(target=server.run, kwargs={"sockets": [listener]})
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))

        yield start_server
