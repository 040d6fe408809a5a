import pytest


@pytest.fixture(scope="session")
def list_documents():
    """Return a function that reassembles the documents of a corpus from its chunks."""

    def list_documents(corpus):
        documents = []
        chunk_texts = []
        for chunk in corpus.iterate_chunks():
            chunk_texts.append(chunk.text)
            if chunk.ends_document:
                documents.append("".join(chunk_texts))
                chunk_texts = []
        return documents

    return list_documents
