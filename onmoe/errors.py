"""Errors that a caller may want to tell apart. All are `ValueError`s."""


class ModelFileError(ValueError):
    """A file that is not a whole onmoe model which this version can read."""


class LimitError(ValueError):
    """A row that would take a model past one of its stated limits. Nothing of it was learned."""


class TooManyClasses(LimitError):
    """The target has so many different values that it is probably a quantity."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self.problem = f"The target has more than {limit:,} classes, which is the limit"

    def __str__(self) -> str:
        return f"{self.problem}; if it is a quantity, use MoERegressor"
