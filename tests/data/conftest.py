import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes under tmp_path, and returns the path."""

    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write
