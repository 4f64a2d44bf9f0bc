import pytest

from tests.release.versions import extract_release


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"))
