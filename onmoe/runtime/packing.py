"""Arrays as text, so that a model's notes can hold them."""

import base64
import io
import zlib

import numpy as np

_MOST_COMPRESSED = 1 << 20  # Bytes. Larger arrays are mostly hashes, and would only cost time.


def packed(array: np.ndarray) -> str:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    data = zlib.compress(file.getbuffer(), int(array.nbytes <= _MOST_COMPRESSED))
    return base64.b64encode(data).decode()


def unpacked(text: str) -> np.ndarray:
    return np.load(io.BytesIO(zlib.decompress(base64.b64decode(text))), allow_pickle=False)
