"""Synthetic datasets and tiny random models. No test uses the network or the user's caches."""

import csv
import os
import random
import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import pytest

# Before the hub client is imported, which reads these once.
_HUB_CACHE = tempfile.TemporaryDirectory()
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=_HUB_CACHE.name)

TOPICS = {
    "billing": ["invoice", "refund", "charge", "price", "receipt"],
    "shipping": ["parcel", "courier", "delivery", "tracking", "address"],
    "technical": ["crash", "login", "error", "screen", "update"],
}
FILLER = ["my", "the", "is", "please", "help", "with", "about", "today", "still", "your", "this"]

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
VIEWPORT_WIDTHS = (390, 768, 1280)


def generate_tickets(row_count, seed=0):
    rng = random.Random(seed)
    labels = [list(TOPICS)[row % 3] for row in range(row_count)]
    texts = []
    for label in labels:
        words = rng.sample(TOPICS[label], 2) + rng.choices(FILLER, k=rng.randint(2, 9))
        texts.append(" ".join(rng.sample(words, len(words))))
    return texts, labels


def write_encoder(directory, architecture="bert"):
    import tokenizers
    import transformers

    special = ["[CLS]", "[PAD]", "[SEP]", "[UNK]"]
    words = special + FILLER + [word for topic in TOPICS.values() for word in topic]
    vocabulary = {word: index for index, word in enumerate(words)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    backend.add_special_tokens(special)
    backend.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 0))
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(directory)
    sizes = {"hidden_dim": 64} if architecture == "distilbert" else {"intermediate_size": 64}
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(words),
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=40,
        pad_token_id=1,
        bos_token_id=0,
        eos_token_id=2,
        **sizes,
    )
    transformers.set_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    return str(directory)


def pytest_addoption(parser):
    parser.addoption(
        "--cuda-dtype",
        choices=["bfloat16", "float16"],
        help="the precision of CUDA devices in this process, instead of the GPU's best",
    )


@pytest.fixture(scope="session", autouse=True)
def override_cuda_dtype(request):
    with pytest.MonkeyPatch.context() as patch:
        if dtype_name := request.config.getoption("--cuda-dtype"):
            import torch

            from textlathe.runtime.device import _choose_dtype

            def choose_dtype(device):
                return (
                    getattr(torch, dtype_name) if device.type == "cuda" else _choose_dtype(device)
                )

            patch.setattr("textlathe.runtime.device._choose_dtype", choose_dtype)
        yield


@pytest.fixture(scope="session", autouse=True)
def shorten_throughput_measurement():
    """Hundreds of runs measure the machine, and no test depends on the precision of the result."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("textlathe.runtime.throughput._TIMING_REPEATS", 3)
        yield


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTLATHE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def make_dataset():
    return generate_tickets


@pytest.fixture(scope="session")
def create_encoder():
    return write_encoder


@pytest.fixture(scope="session")
def encoder_directory(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture
def write_csv(tmp_path):
    def write(name, header, *columns):
        with (tmp_path / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *zip(*columns, strict=True)])
        return tmp_path / name

    return write


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Return a function that runs the command line in this process and captures its output."""
    from textlathe.cli import main

    def run_cli(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["textlathe", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit_info.value.code, out=out, err=err)

    return run_cli


@pytest.fixture(scope="module")  # Playwright's event loop would break asyncio.run in later modules.
def browser():
    from playwright.sync_api import sync_playwright

    browser_path = next(filter(None, map(shutil.which, BROWSER_NAMES)), None)
    if not (browser_path or os.environ.get("CI")):
        pytest.skip("requires Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser_path, args=["--disable-quic"])


@pytest.fixture
def find_layout_faults(browser):
    """Return a function that lists the faults of a page, at each width in each color scheme.

    Its argument is an HTML document or an open page. page_layout.js defines the faults.
    """
    script = Path(__file__).with_name("page_layout.js").read_text(encoding="utf-8")
    context = browser.new_context()

    def find_layout_faults(page):
        if isinstance(page, str):
            html = page
            page = context.new_page()
            page.set_content(html)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        faults = []
        for width, color_scheme in product(VIEWPORT_WIDTHS, ("light", "dark")):
            page.set_viewport_size({"width": width, "height": 844})
            page.emulate_media(color_scheme=color_scheme)
            faults += [f"{width} px, {color_scheme}: {fault}" for fault in page.evaluate(script)]
        return faults

    yield find_layout_faults
    context.close()


@pytest.fixture(scope="session")
def make_corpus():
    """Return a generator of templated sentences that a tiny model learns in seconds."""

    def make_corpus(line_count, seed=0):
        rng = random.Random(seed)
        topics = (rng.choice(list(TOPICS)) for _ in range(line_count))
        return [f"Please help with {t}: my {rng.choice(TOPICS[t])} is late.\n" for t in topics]

    return make_corpus


@pytest.fixture(scope="session")
def language_model_directory(tmp_path_factory, make_corpus):
    from textlathe import LanguageModel

    directory = tmp_path_factory.mktemp("models") / "language-model"
    settings = {"training.steps": 80, "model.context": 32, "training.step_rows": 8}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEXTLATHE_CACHE", str(directory.parent / "cache"))
        LanguageModel(settings=settings, verbose=False).fit(make_corpus(600)).save(directory)
    return directory


@pytest.fixture
def force_float32(monkeypatch):
    """Compute in float32 for exact comparisons, even on a CPU that supports bfloat16."""
    import torch

    monkeypatch.setattr("textlathe.runtime.device._choose_dtype", lambda device: torch.float32)


@pytest.fixture(scope="session")
def create_decoder():
    """Return a function that saves a tiny random decoder, without special tokens."""
    import tokenizers
    import transformers

    def create_decoder(directory, architecture):
        backend = tokenizers.ByteLevelBPETokenizer()
        backend.train_from_iterator([" ".join(FILLER)] * 2, 300, show_progress=False)
        backend = tokenizers.Tokenizer.from_str(backend.to_str())
        transformers.PreTrainedTokenizerFast(tokenizer_object=backend).save_pretrained(directory)
        config = transformers.AutoConfig.for_model(
            architecture,
            vocab_size=backend.get_vocab_size(),
            hidden_size=32,
            intermediate_size=48,
            num_hidden_layers=2,
            num_attention_heads=2,
            num_key_value_heads=2,
            max_position_embeddings=64,
            initializer_range=0.2,
            bos_token_id=None,
            eos_token_id=None,
        )
        transformers.set_seed(0)
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(directory)
        return str(directory)

    return create_decoder
