"""Downloads from a mock hub on loopback: causes of failure, stalls, and cached models."""

import hashlib
import json
import shutil
import threading
import time
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import constants

from textlathe import LanguageModel, TextClassifier
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.nn.pretrained import load_backbone, read_model_config
from textlathe.nn.weight_files import load_weights
from textlathe.runtime import hub
from textlathe.runtime.time_budget import TimeBudget

MODEL = "owner/tiny"
COMMIT = "a" * 40
OTHER_COMMIT = "b" * 40


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        revision, _, file_name = self.path.partition("/resolve/")[2].partition("/")
        self.commit = self.server.branches.get(revision, revision)
        path = self.server.directories.get(self.commit, self.server.directory) / file_name
        if self.path == "/":
            self.send_headers(200)
        elif self.server.fault == "stalled_headers":
            self.server.closing.wait()
        elif isinstance(self.server.fault, tuple):
            self.send_headers(*self.server.fault)
        elif self.commit not in self.server.directories:
            self.send_headers(404, "RevisionNotFound")
        elif not path.is_file():
            self.send_headers(404, "" if self.server.is_mirror else "EntryNotFound")
        else:
            content = path.read_bytes()
            self.send_headers(200, content=content)
            if self.command == "GET":
                self.send_body(file_name, content)

    do_GET = do_POST = do_HEAD

    def send_headers(self, status, error_code="", content=b""):
        self.send_response(status)
        self.send_header("X-Error-Code", error_code)
        self.send_header("X-Repo-Commit", self.commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()

    def send_body(self, file_name, content):
        fault = self.server.fault if file_name == "model.safetensors" else None
        if fault == "slow":
            for start in range(0, len(content), 2**16):
                self.wfile.write(content[start : start + 2**16])
                time.sleep(0.5)
            return
        self.wfile.write(content[: len(content) // 2] if fault else content)
        if fault == "stalled_body":
            self.server.closing.wait()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mock_hub(encoder_directory, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler)
    server.directory = shutil.copytree(encoder_directory, tmp_path / "repository")
    server.directories = {COMMIT: server.directory}
    server.branches = {"main": COMMIT}
    server.requests = []
    server.fault = None
    server.is_mirror = False
    server.closing = threading.Event()
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    threading.Thread(target=server.serve_forever).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


def open_model(budget):
    with hub.guard_download(MODEL, budget):
        return load_backbone(open_encoder(MODEL).specification)


@pytest.mark.parametrize("layout", ["single", "sharded", "bin"])
def test_cached_model_opens_without_requests(mock_hub, encoder_directory, layout):
    weights_path = mock_hub.directory / "model.safetensors"
    expected = load_weights(weights_path)
    if layout != "single":
        weights_path.unlink()
    if layout == "sharded":
        load_backbone(open_encoder(encoder_directory).specification).save_pretrained(
            mock_hub.directory, max_shard_size="30KB"
        )
    elif layout == "bin":
        torch.save(expected, mock_hub.directory / "pytorch_model.bin")

    open_model(TimeBudget())
    assert all(path == "/" or "/resolve/" in path for path in mock_hub.requests)
    mock_hub.requests.clear()
    name = "embeddings.word_embeddings.weight"
    assert torch.equal(open_model(TimeBudget()).state_dict()[name], expected[name])
    assert mock_hub.requests == []
    assert "Thread-auto_conversion" not in [thread.name for thread in threading.enumerate()]

    max(hub.fetch_model(MODEL).glob("*model*.[sb]*")).unlink()  # The weights, or their last shard.
    assert not hub.is_available_locally(MODEL)


def test_mirror_without_error_codes(mock_hub):
    mock_hub.is_mirror = True
    assert open_model(TimeBudget()).config.hidden_size == 32


def test_reading_the_config_downloads_no_weights(mock_hub):
    assert read_model_config(MODEL) == (2, 32, False)
    assert {path.rpartition("/")[2] for path in mock_hub.requests} == {
        "config.json",
        "modules.json",
        "tokenizer_config.json",
    }


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ((401, "GatedRepo"), "it is gated"),
        ((404, "RepoNotFound"), "no public model by this name"),
        ((404, ""), "no public model by this name"),
        ((403, ""), "HTTP 403"),
        ((404, "EntryNotFound"), "no config.json"),
        ("truncated", "was interrupted: peer closed"),
    ],
)
def test_failure_names_its_cause(mock_hub, fault, expected):
    mock_hub.fault = fault
    with pytest.raises(hub.ModelUnavailableError, match=expected) as failure:
        open_model(TimeBudget())
    assert ("name" in failure.value.reason) == ("name" in expected)
    assert not hub.is_available_locally(MODEL)


@pytest.mark.parametrize("fault", ["stalled_headers", "stalled_body"])
def test_stalled_hub_keeps_run_within_budget(mock_hub, make_dataset, tmp_path, fault):
    mock_hub.fault = fault
    start = time.monotonic()
    results = TextClassifier(time="30s", verbose=False).fit(*make_dataset(90)).results_
    assert time.monotonic() - start < 30
    assert results["seconds"] > 5  # The stall counts against the budget.
    assert [member["kind"] for member in results["members"]] == ["ngram"]
    assert sum("no progress for" in note for note in results["notes"]) == 1
    assert not list(tmp_path.rglob("*.incomplete"))


def test_slow_download_is_neither_a_stall_nor_charged(mock_hub):
    (mock_hub.directory / "model.safetensors").write_bytes(bytes(14 * 2**16))
    mock_hub.fault = "slow"
    budget = TimeBudget("6s")  # The stall timeout is 5 s, and the download takes over 6 s.
    with hub.guard_download(MODEL, budget):
        hub.fetch_model(MODEL)
    assert hub.is_available_locally(MODEL)
    assert budget.elapsed_seconds < 1


def add_cls_pooling(directory):
    modules = [
        {"path": "", "type": "sentence_transformers.models.Transformer"},
        {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
    ]
    (directory / "modules.json").write_text(json.dumps(modules))
    (directory / "1_Pooling").mkdir()
    (directory / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')


def test_recipe_replays_its_revision_after_the_branch_moves(mock_hub, make_dataset, tmp_path):
    def train(output_name, **options):
        classifier = TextClassifier(verbose=False, **options).fit(*make_dataset(30))
        classifier.save(tmp_path / output_name)
        (member,) = tomllib.loads((tmp_path / output_name / "recipe.toml").read_text())["members"]
        is_cls_pooled = (tmp_path / output_name / "members/probe-tiny/pooling.json").exists()
        return member["revision"], is_cls_pooled

    assert train("first", model="probe", encoder=MODEL) == (COMMIT, False)
    recipe = str(tmp_path / "first/recipe.toml")
    mock_hub.directories[OTHER_COMMIT] = shutil.copytree(mock_hub.directory, tmp_path / "other")
    add_cls_pooling(tmp_path / "other")
    mock_hub.branches = {"main": OTHER_COMMIT, "v2": OTHER_COMMIT}
    shutil.rmtree(tmp_path / "hub")
    assert train("replaced", recipe=recipe, encoder=f"{MODEL}@v2") == (OTHER_COMMIT, True)
    assert train("replayed", recipe=recipe) == (COMMIT, False)
    mock_hub.requests.clear()
    assert train("cached", recipe=recipe) == (COMMIT, False)
    assert mock_hub.requests == []


def test_language_model_records_the_revision_of_its_base(
    mock_hub, create_decoder, make_corpus, tmp_path
):
    mock_hub.directories[OTHER_COMMIT] = tmp_path / "decoder"
    mock_hub.branches["v2"] = OTHER_COMMIT
    create_decoder(tmp_path / "decoder", "gpt2")
    model = LanguageModel(base=f"{MODEL}@v2", settings={"training.steps": 1}, verbose=False)
    model.fit(make_corpus(200)).save(tmp_path / "model")
    recipe_path = tmp_path / "model/recipe.toml"
    assert tomllib.loads(recipe_path.read_text())["revision"] == OTHER_COMMIT

    mock_hub.branches["v2"] = COMMIT  # an encoder, which cannot be a base
    shutil.rmtree(tmp_path / "hub")
    LanguageModel(recipe=str(recipe_path), verbose=False).fit(make_corpus(200))
    assert hub.is_available_locally(f"{MODEL}@{OTHER_COMMIT}")


def test_unknown_revision_is_named(mock_hub):
    with pytest.raises(hub.ModelUnavailableError, match="no revision v9 of owner/tiny"):
        hub.fetch_model(f"{MODEL}@v9")


def test_directory_name_can_contain_the_revision_separator(encoder_directory, tmp_path):
    directory = shutil.copytree(encoder_directory, tmp_path / "tiny@v1")
    assert open_encoder(str(directory)).specification.reference == str(directory)


def test_cache_without_modules_warns_offline_and_is_completed_online(
    mock_hub, make_dataset, monkeypatch
):
    mock_hub.is_mirror = True
    add_cls_pooling(mock_hub.directory)
    (hub.fetch_model(MODEL) / "modules.json").unlink()  # as transformers leaves the cache
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        patch.setattr(hub, "_visited_snapshots", set())
        classifier = TextClassifier(model="probe", encoder=MODEL, verbose=False)
        notes = classifier.fit(*make_dataset(30)).results_["notes"]
    assert sum("cached without its modules.json" in note for note in notes) == 1
    assert open_encoder(MODEL).pooling.modes == ("cls",)
