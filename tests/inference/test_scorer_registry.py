"""A user's scorer is saved and loaded whether or not it declares its network."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from textlathe import InputError, load
from textlathe.data.inputs import InputBatch
from textlathe.data.tokenization.encoder_tokenizer import EncoderTokenizer
from textlathe.inference.scorers.base import get_network, select_neural_scorers
from textlathe.inference.scorers.registry import SCORER_CLASSES
from textlathe.storage.model_directory import read_manifest

RELEASED = Path(__file__).parents[1] / "released"
TEXTS = ["refund the invoice", "parcel courier"]


@dataclass
class UndeclaredScorer:
    """Has only the three methods that the manual requires."""

    tokenizer: object
    network: object

    def scores(self, inputs):
        return self.network.run(self.tokenizer(inputs))

    def save(self, directory):
        self.network.save(directory)
        self.tokenizer.save(directory)

    @classmethod
    def load(cls, directory, open_network):
        return cls(EncoderTokenizer.load(directory), open_network(directory, True))


@pytest.fixture
def classifier():
    original = load(RELEASED / "format-5-binary", device="cpu").classifier_
    (scorer,) = original.members.values()
    return replace(original, members={"own": UndeclaredScorer(scorer.tokenizer, scorer.network)})


def test_undeclared_network_is_loaded_through_open_network(classifier, tmp_path, monkeypatch):
    monkeypatch.setitem(SCORER_CLASSES, "undeclared", UndeclaredScorer)
    classifier.save(tmp_path / "model")
    (record,) = read_manifest(tmp_path / "model")["members"]
    assert record == {"name": "own", "type": "undeclared", "network": None}
    loaded = load(tmp_path / "model", device="cpu").classifier_
    inputs = InputBatch(TEXTS)
    np.testing.assert_array_equal(
        loaded.compute_probabilities(inputs), classifier.compute_probabilities(inputs)
    )
    assert get_network(loaded.members["own"]) is None


def test_unregistered_scorer_is_named_and_nothing_is_saved(classifier, tmp_path):
    with pytest.raises(InputError, match="UndeclaredScorer of 'own' is not registered"):
        classifier.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_built_in_scorers_declare_their_networks():
    members = load(RELEASED / "format-1", device="cpu").classifier_.members
    assert list(select_neural_scorers(members)) == ["probe-tiny", "encoder-tiny"]
    assert get_network(members["probe-tiny"]) is members["probe-tiny"].network
