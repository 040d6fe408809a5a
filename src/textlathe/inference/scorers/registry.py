"""Convert between scorers and their manifest records, by a registry that users can extend."""

from pathlib import Path

from textlathe.errors import InputError
from textlathe.inference.networks import describe_network, load_network
from textlathe.inference.scorers.base import Network, Scorer, get_network
from textlathe.inference.scorers.compact import CompactScorer
from textlathe.inference.scorers.network import NetworkScorer
from textlathe.inference.scorers.ngram import NgramScorer
from textlathe.inference.scorers.probe import ProbeScorer
from textlathe.storage.legacy_reader import detect_network
from textlathe.storage.manifest import MemberRecord

# By the "type" of a member in a manifest.
SCORER_CLASSES: dict[str, type[Scorer]] = {
    "ngram": NgramScorer,
    "probe": ProbeScorer,
    "network": NetworkScorer,
    "compact": CompactScorer,
}


def register_scorer(type_name: str, scorer_class: type[Scorer]) -> None:
    """Save and load scorer_class under type_name, unless it is registered already."""
    if scorer_class not in SCORER_CLASSES.values():
        SCORER_CLASSES[type_name] = scorer_class


def describe_scorer(name: str, scorer: Scorer) -> MemberRecord:
    """Return the record with which load_scorer restores what scorer.save writes."""
    type_names = {scorer_class: key for key, scorer_class in SCORER_CLASSES.items()}
    if type(scorer) not in type_names:
        raise InputError(
            f"The scorer class {type(scorer).__name__} of {name!r} is not registered, so it cannot "
            "be saved. Pass it to textlathe.classify.members.register."
        )
    network = get_network(scorer)
    return {
        "name": name,
        "type": type_names[type(scorer)],
        "network": None if network is None else describe_network(network),
    }


def load_scorer(record: MemberRecord, directory: Path, device: str | None) -> Scorer:
    """Return the scorer that is saved in directory, with its network on device."""
    if record["type"] not in SCORER_CLASSES:
        raise InputError(
            f"The member in {directory} has the unknown type {record['type']!r}. Upgrade "
            "textlathe or, for a member of your own, import the code that registers it first."
        )

    def open_network(network_directory: Path, has_head: bool) -> Network:
        # A user's scorer can save a network without declaring it, which leaves no record.
        network_record = record["network"] or detect_network(network_directory)
        return load_network(network_record, network_directory, has_head=has_head, device=device)

    return SCORER_CLASSES[record["type"]].load(directory, open_network)
