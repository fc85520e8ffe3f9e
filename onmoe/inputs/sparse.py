"""A row that lists only the values that are not zero."""

from collections.abc import Hashable
from typing import Any


class SparseRow(dict[Any, Any]):
    """A row in which an absent feature is zero, as in LIBSVM. A missing value is `None`."""

    def __missing__(self, name: Hashable) -> float:
        return 0.0
