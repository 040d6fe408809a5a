"""Training a language model, and using the result, from the command line and from Python."""

import io
import json
import math

import pytest
import torch

from textlathe import LanguageModel, load
from textlathe.training.checkpoint import Checkpointer

TINY_GPT1_SETTINGS = ["model.layers=2", "model.width=32", "model.heads=2", "model.feed_forward=64"]


def format_set_flags(*settings):
    return [argument for setting in settings for argument in ("--set", setting)]


def read_weights(model_directory):
    return (model_directory / "members/gpt/model.safetensors").read_bytes()


@pytest.fixture
def corpus_path(tmp_path, make_corpus):
    path = tmp_path / "corpus.txt"
    path.write_text("".join(make_corpus(800)))
    return path


def test_timed_run_can_be_evaluated_and_replayed(run_cli, corpus_path, tmp_path, make_corpus):
    directory = tmp_path / "model"
    validation_path = tmp_path / "<b>.txt"
    validation_path.write_text("".join(make_corpus(50, seed=1)))
    command = ["lm", "train", corpus_path, "--validation", validation_path]
    result = run_cli(*command, "--test", corpus_path, "--out", directory, "--time", "4s", "--json")
    assert "For example: '[EOS]Please help" in result.err

    metrics = json.loads(run_cli("lm", "evaluate", directory, validation_path, "--json").out)
    assert metrics == pytest.approx(json.loads(result.out)["evaluations"]["validation"], rel=2e-3)
    assert metrics["perplexity"] == pytest.approx(math.exp(metrics["loss"]))
    bit_count = metrics["loss"] * metrics["tokens"] / math.log(2)
    assert metrics["bits_per_byte"] == pytest.approx(bit_count / validation_path.stat().st_size)

    report = (directory / "report.html").read_text(encoding="utf-8")
    for expected in ("Bits per byte", "Feed-forward", "<polyline", "Samples"):
        assert expected in report

    replay_options = ["--recipe", directory / "recipe.toml", "--out", tmp_path / "replay"]
    assert run_cli(*command, *replay_options).code == 0
    assert read_weights(tmp_path / "replay") == read_weights(directory)


def test_generate_continues_each_prompt(run_cli, language_model_directory):
    command = ["lm", "generate", language_model_directory]
    assert run_cli(*command, "Please help", "--seed", 0).out.startswith("Please help ")
    assert len(json.loads(run_cli(*command, "a", "b", "--json").out)["texts"]) == 2


def test_loss_approaches_the_entropy_of_the_corpus(language_model_directory, make_corpus):
    metrics = load(language_model_directory).evaluate(make_corpus(200, seed=1))
    loss_per_line = metrics["loss"] * metrics["tokens"] / 200
    entropy_per_line = math.log(15)  # each line is one of 15, drawn uniformly
    assert entropy_per_line - 0.1 < loss_per_line < entropy_per_line + 1.5


def test_prompt_on_standard_input_is_decoded_like_a_file(
    run_cli, language_model_directory, monkeypatch
):
    encoded_prompt = io.BytesIO("Please hélp\r\n".encode("utf-16"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(encoded_prompt))
    result = run_cli("lm", "generate", language_model_directory, "-", "--max-tokens", 0)
    assert result.out == "Please hélp\n"


def test_misleading_metrics_produce_warnings(run_cli, corpus_path, tmp_path):
    options = ["--validation", corpus_path, "--tokenizer", "word"]
    options += format_set_flags("training.steps=5", "training.learning_rate=9")
    result = run_cli("lm", "train", corpus_path, "--out", tmp_path / "model", *options)
    assert "is the training text" in result.err
    assert "cannot be compared" in result.err
    assert "worse than a uniform baseline" in result.err


def test_report_escapes_html_in_samples(tmp_path):
    model = LanguageModel(settings={"training.steps": 5}, verbose=False)
    model.fit(f"<script>alert({number})</script>" for number in range(200))
    model.save(tmp_path / "model")
    report = (tmp_path / "model/report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in report
    assert "<script" not in report


def test_gpt1_reference_recipe_keeps_its_schedule_and_packing(run_cli, corpus_path, tmp_path):
    directory = tmp_path / "model"
    options = ["--recipe", "gpt1-reference", "--json"]
    options += format_set_flags(*TINY_GPT1_SETTINGS, "training.steps=8", "training.step_rows=24")
    results = json.loads(run_cli("lm", "train", corpus_path, "--out", directory, *options).out)
    steps = results["curve"]["train"]
    expected_learning_rates = [step * 1e-5 for step in range(1, 9)]  # warmup until the last step
    assert [step["learning_rate"] for step in steps] == pytest.approx(expected_learning_rates)

    # This packing makes a sequence of 127 targets from each 126 tokens of text.
    sequence_count = results["data"]["tokens"] // 126
    assert [step["tokens"] / 127 for step in steps[:3]] == [24, 24, sequence_count - 48]
    metrics = json.loads(run_cli("lm", "evaluate", directory, corpus_path, "--json").out)
    assert metrics["tokens"] == 800 * 10 // 126 * 127

    result = run_cli("export", directory, "--out", tmp_path / "export", "--format", "transformers")
    assert result.code == 2
    assert "model.norm=branch" in result.err


@pytest.mark.parametrize(
    "options",
    [[], ["--recipe", "gpt1", *format_set_flags(*TINY_GPT1_SETTINGS)]],
    ids=["default", "gpt1"],
)
def test_transformers_loads_an_export(run_cli, corpus_path, tmp_path, force_float32, options):
    import transformers

    directory = tmp_path / "model"
    export_directory = tmp_path / "export"
    run_cli("lm", "train", corpus_path, "--out", directory, *options, "--set", "training.steps=4")
    export_command = ["export", directory, "--out", export_directory]
    assert run_cli(*export_command, "--format", "transformers").code == 0

    model = load(directory, device="cpu")
    text = "Please help with [EOS] my parcel."
    tokenizer = transformers.AutoTokenizer.from_pretrained(export_directory)
    token_ids = tokenizer(text, return_tensors="pt").input_ids
    expected_ids = model.packing.add_prompt_prefix(model.packing.tokenizer.encode([text])[0])
    assert token_ids[0].tolist() == expected_ids

    logits = transformers.AutoModelForCausalLM.from_pretrained(export_directory)(token_ids).logits
    hidden_states = model.network.eval()(token_ids)
    expected_logits = torch.nn.functional.linear(hidden_states, *model.network.output_parameters)
    torch.testing.assert_close(logits, expected_logits, atol=1e-4, rtol=1e-4)
    assert "is not empty" in run_cli(*export_command).err


@pytest.mark.parametrize("architecture", ["native", "gpt2", "llama"])
def test_training_continues_from_a_base_model(
    language_model_directory, create_decoder, tmp_path, architecture
):
    base = language_model_directory
    if architecture != "native":
        base = create_decoder(tmp_path / "base", architecture)
    texts = [f"The courier is here with parcel {number}." for number in range(300)]

    def compute_loss_after(step_count):
        settings = {"training.steps": step_count, "training.learning_rate": 0.003}
        model = LanguageModel(base=base, settings=settings, verbose=False).fit(texts)
        model.save(tmp_path / "continued", overwrite=True)
        return load(tmp_path / "continued").evaluate(texts)["loss"]

    assert compute_loss_after(25) < compute_loss_after(1) - 1


def test_tokenizer_file_is_used_and_saved(language_model_directory, make_corpus, tmp_path):
    tokenizer_path = language_model_directory / "members/gpt/tokenizer.json"
    model = LanguageModel(tokenizer=tokenizer_path, settings={"training.steps": 2}, verbose=False)
    model.fit(line.upper() for line in make_corpus(100)).save(tmp_path / "model")
    expected_ids = load(language_model_directory).packing.tokenizer.encode(make_corpus(3))
    assert load(tmp_path / "model").packing.tokenizer.encode(make_corpus(3)) == expected_ids


def test_interrupted_run_resumes_to_the_same_weights(run_cli, corpus_path, tmp_path, monkeypatch):
    settings = ["training.steps=30", "training.checkpoint_seconds=0", "model.dropout=0.1"]
    command = ["lm", "train", corpus_path, *format_set_flags(*settings), "--out"]
    run_cli(*command, tmp_path / "uninterrupted")
    original_save = Checkpointer.save
    saved_steps = []

    def save_and_interrupt(self, state):
        original_save(self, state)
        saved_steps.append(state["step"])
        if state["step"] == 17:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpointer, "save", save_and_interrupt)
    directory = tmp_path / "interrupted"
    assert "--resume" in run_cli(*command, directory).err
    assert "unfinished run" in run_cli(*command, directory).err
    assert "the setting seed" in run_cli(*command, directory, "--resume", "--seed", 1).err
    assert run_cli(*command, directory, "--resume").code == 0
    assert saved_steps == list(range(1, 30))
    assert read_weights(directory) == read_weights(tmp_path / "uninterrupted")
    assert not list(directory.rglob("*.pt"))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--tokenizer", "letters"], "no tokenizer 'letters'"),
        (["--recipe", "gpt1-snli"], "is for a classifier"),
        (["--recipe", "gpt9"], "gpt1-reference"),
        (["--from", "nobody/nothing"], "could not be opened"),
        (["--from", "anything", "--tokenizer", "word"], "keeps its own tokenizer"),
        (["--set", "model.depth=3"], "no setting model.depth"),
        (["--set", "model.heads=7"], "multiple of"),
        (["--set", "data.protocol=gpt1", "--set", "model.context=64"], "model.context above 126"),
        (["--validation", "missing.txt"], "no such file"),
    ],
)
def test_usage_error_names_its_cause(run_cli, corpus_path, tmp_path, options, expected_message):
    result = run_cli("lm", "train", corpus_path, "--out", tmp_path / "model", *options)
    assert (result.code, result.out) == (2, "")
    assert expected_message in result.err


def test_language_model_directory_is_rejected_by_predict_and_train(
    run_cli, language_model_directory, corpus_path
):
    result = run_cli("predict", language_model_directory, corpus_path)
    assert "holds a language model" in result.err
    result = run_cli("lm", "train", corpus_path, "--out", language_model_directory)
    assert "already holds a model" in result.err
