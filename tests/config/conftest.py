import pytest


@pytest.fixture
def written(tmp_path):
    """Writes a configuration file, and returns its path."""

    def write(text, encoding="utf-8"):
        path = tmp_path / "c.yaml"
        path.write_bytes(text.encode(encoding))
        return path

    return write
