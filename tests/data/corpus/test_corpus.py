"""Division of a corpus into chunks."""

from textlathe.data.corpus.reading import convert_to_corpus


def test_chunks_preserve_text_without_spaces_or_line_breaks(list_documents):
    documents = ["漢字😀" * 5000, "a b " * 3000, "x", "line\n" * 2000]
    assert list_documents(convert_to_corpus(iter(documents), print)) == documents
