import pytest

from textlathe import TextClassifier

SHORT_TRAINING = {"training.steps": 40, "training.learning_rate": 0.003}


@pytest.fixture(scope="session")
def train_model():
    """Return a function that trains and saves a classifier with the given member kinds."""

    def train_model(directory, texts, labels, member_kinds, encoder, overrides=None):
        settings = {"stack.kind": "network"}  # A meta-network keeps every member.
        for kind in set(member_kinds) - {"ngram", "probe"}:
            settings |= {f"{kind}.{key}": value for key, value in SHORT_TRAINING.items()}
        settings |= overrides or {}
        estimator = TextClassifier(
            model=member_kinds, encoder=encoder, settings=settings, verbose=False
        )
        estimator.fit(texts, labels).save(directory)
        return directory

    return train_model
