import pytest

import streams
from streams.readers import text


@pytest.fixture(params=[13, text.BLOCK_BYTES])
def read(request, tmp_path, monkeypatch):
    """Reads a text with block boundaries in nearly every line, and with none."""
    monkeypatch.setattr(text, "BLOCK_BYTES", request.param)

    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return streams.read(tmp_path / name, **options)

    return read
