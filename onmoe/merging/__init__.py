"""One model from models that were trained apart."""

from onmoe.merging.teaching import merge

__all__ = ["merge"]
