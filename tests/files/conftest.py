import pytest

from deductdb.files.importing import load_file
from deductdb.files.options import FileOptions


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes under a name, and gives the file's header and rows as read."""

    def read(content, name="data.csv", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = load_file(path, FileOptions.of(**options))
        return [table.names, *table.rows()]

    return read
