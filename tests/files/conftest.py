import pytest

from betastream.files.reading import read_file
from betastream.files.request import FileRequest
from betastream.settings import Settings


@pytest.fixture
def save(tmp_path):
    def save(content, name="report.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def read(save):
    def read(content, name="report.csv", settings=None, **request):
        return read_file(FileRequest(save(content, name), **request), Settings(**settings or {}))

    return read
