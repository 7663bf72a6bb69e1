import pytest

from tests.files.reading import read


@pytest.fixture
def from_text(tmp_path):
    def parse(text, response="purity", **options):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read(tmp_path / "t.csv", response, **options)

    return parse
