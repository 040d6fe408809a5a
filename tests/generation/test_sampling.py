"""Sampling with temperature, top-k and top-p."""

import pytest
import torch

from textlathe.generation.sampling import SamplingConfig


@pytest.mark.parametrize(
    ("options", "expected_frequencies"),
    [
        ({}, [0.5, 0.3, 0.15, 0.05]),
        ({"top_k": 2}, [0.625, 0.375, 0, 0]),
        ({"top_p": 0.9}, [0.5 / 0.95, 0.3 / 0.95, 0.15 / 0.95, 0]),
        ({"top_p": 0.01}, [1, 0, 0, 0]),
        ({"temperature": 0.5}, [0.685, 0.247, 0.062, 0.007]),
    ],
)
def test_token_frequencies_match_sampling_distribution(options, expected_frequencies):
    sample_count = 2000
    logits = torch.tensor([0.15, 0.5, 0, 0.05, 0.3]).log().expand(sample_count, 5)
    ids_by_probability = [1, 4, 0, 3]
    sampling = SamplingConfig(**{"temperature": 1, "top_k": 0} | options)
    token_ids = sampling.sample_tokens(logits, torch.linspace(0, 1, sample_count))
    frequencies = token_ids.bincount(minlength=5) / sample_count
    assert frequencies[ids_by_probability].tolist() == pytest.approx(
        expected_frequencies, abs=0.002
    )
    assert frequencies[2] == 0
