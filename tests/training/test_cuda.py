"""Behavior that only a real GPU shows. Where one exists, the other tests also train on it."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from textlathe import LanguageModel, TextClassifier, load
from textlathe.data.tokenization.encoder_tokenizer import TokenizedBatch
from textlathe.encoders.specification import read_specification
from textlathe.nn import pretrained
from textlathe.nn.encoders.packed_batch import PackedBatch
from textlathe.nn.encoders.pretrained_encoder import PoolingEncoder
from textlathe.runtime.device import choose_device
from textlathe.training.gradient_accumulation import GradientAccumulator

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=[torch.bfloat16, torch.float16], ids=str)
def cuda_dtype(request, monkeypatch):
    def choose_dtype(device):
        return request.param if device.type == "cuda" else torch.float32

    monkeypatch.setattr("textlathe.runtime.device._choose_dtype", choose_dtype)


def test_varlen_attention_matches_cpu_logits_and_gradients(encoder_directory, monkeypatch):
    if choose_device().dtype != torch.bfloat16:
        pytest.skip("this GPU is too old for FlashAttention")
    torch.manual_seed(0)
    body = pretrained.load_backbone(read_specification(encoder_directory))
    cpu_network = PoolingEncoder(body, nn.Linear(32, 3)).eval()
    # A new model's attention is too uniform to reveal an error.
    for parameter in cpu_network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    gpu_network = copy.deepcopy(cpu_network)
    gpu_network.move_to_device(choose_device())
    lengths = np.array([37, 2, 17, 30])
    ids = np.random.default_rng(0).integers(2, 30, lengths.sum())
    starts = np.cumsum(lengths) - lengths
    tokens = TokenizedBatch(ids, ids % 2, lengths, starts, np.zeros(len(lengths), bool))

    compute_varlen_attention = PackedBatch._compute_varlen_attention
    kernel_calls = []

    def record_call(*arguments):
        kernel_calls.append(arguments)
        return compute_varlen_attention(*arguments)

    def compute_logits_and_gradient(network):
        logits = network(tokens)
        logits.square().sum().backward()
        gradient = network.body.encoder.layer[0].attention.self.query.weight.grad
        return logits.detach().cpu(), gradient.float().cpu()

    monkeypatch.setattr(PackedBatch, "_compute_varlen_attention", record_call)
    gpu_results = compute_logits_and_gradient(gpu_network)
    cpu_results = compute_logits_and_gradient(cpu_network)
    for actual, expected in zip(gpu_results, cpu_results, strict=True):
        assert (actual - expected).norm() < 0.05 * expected.norm()
    assert len(kernel_calls) == 2


@pytest.mark.usefixtures("cuda_dtype")
@pytest.mark.parametrize("kind", ["probe", "encoder", "bilstm", "gpt"])
def test_classifier_trained_on_gpu_predicts_the_same_on_cpu(
    kind, encoder_directory, language_model_directory, make_dataset, tmp_path
):
    settings = {f"{kind}.training.steps": 150, f"{kind}.training.learning_rate": 0.003}
    classifier = TextClassifier(
        model=kind,
        encoder=str(language_model_directory) if kind == "gpt" else encoder_directory,
        settings={} if kind == "probe" else settings,
        verbose=False,
    )
    classifier.fit(*make_dataset(600)).save(tmp_path / "model")
    texts, labels = make_dataset(90, seed=1)
    assert classifier.score(texts, labels) > 0.8
    cpu_probabilities = load(tmp_path / "model", device="cpu").predict_proba(texts)
    assert np.abs(cpu_probabilities - classifier.predict_proba(texts)).mean() < 0.02


@pytest.mark.usefixtures("cuda_dtype")
def test_language_model_trained_on_gpu_evaluates_the_same_on_cpu(make_corpus, tmp_path):
    settings = {"training.steps": 80, "model.context": 32, "training.step_rows": 8}
    LanguageModel(settings=settings, verbose=False).fit(make_corpus(600)).save(tmp_path / "model")
    gpu_model = load(tmp_path / "model", device="cuda")
    cpu_model = load(tmp_path / "model", device="cpu")
    corpus = make_corpus(50, seed=1)
    expected = cpu_model.evaluate(corpus)["bits_per_byte"]
    assert gpu_model.evaluate(corpus)["bits_per_byte"] == pytest.approx(expected, rel=0.02)
    assert gpu_model.generate("Please", max_tokens=8, temperature=0).startswith("Please help")


def test_step_that_exceeds_gpu_memory_is_split_without_changing_the_loss(make_corpus, monkeypatch):
    settings = {
        "model.layers": 4,
        "model.width": 256,
        "model.context": 128,
        "model.dropout": 0,
        "training.steps": 3,
        "training.step_rows": 1024,
        "training.batch_tokens": 2**17,
    }
    accumulate_gradients = GradientAccumulator.accumulate_gradients

    def train_with_memory_limit(max_bytes):
        """Return the loss of each step, and the number of parts into which it was split."""
        losses = []
        part_counts = []

        def record_step(self, batches):
            loss, term_counts = accumulate_gradients(self, batches)
            losses.append(loss)
            part_counts.append(self._part_count)
            return loss, term_counts

        monkeypatch.setattr(GradientAccumulator, "accumulate_gradients", record_step)
        torch.cuda.empty_cache()
        _, total_bytes = torch.cuda.mem_get_info()
        torch.cuda.set_per_process_memory_fraction(min(1.0, max_bytes / total_bytes))
        try:
            LanguageModel(settings=settings, verbose=False).fit(["".join(make_corpus(20_000))])
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0)
        return losses, part_counts

    expected_losses, unlimited_part_counts = train_with_memory_limit(2e10)
    losses, limited_part_counts = train_with_memory_limit(6e8)
    assert limited_part_counts[0] > unlimited_part_counts[0]
    assert losses == pytest.approx(expected_losses, rel=0.02)
