"""What can be wrong with a source."""

_ADVICE = {
    "day_first": "write dates as year-month-day, or set day_first",
    "decimal": "set decimal to '.' or ','",
    "encoding": "set encoding, for example to 'cp1252' or 'utf-16'",
    "folder": "or set folder to where it lies",
    "target": "set target",
}


class StreamError(ValueError):
    """A problem with a source that its user can fix. The message is one line.

    `cause` says what is wrong. `option` is the argument of `streams.read` that would help, if one
    would, so that a program can give the advice in its own words.
    """

    def __init__(self, cause: str, option: str | None = None) -> None:
        self.cause, self.option = " ".join(cause.splitlines()), option
        super().__init__(self.cause, option)

    def __str__(self) -> str:
        return f"{self.cause}; {_ADVICE[self.option]}" if self.option in _ADVICE else self.cause


class BadRow(StreamError):
    """A problem with one row, which `skip_bad_rows` would skip."""


def in_column(name: str, problem: ValueError) -> ValueError:
    """A value's problem with its place. A `StreamError` puts the whole source in doubt."""
    if isinstance(problem, StreamError):
        return StreamError(f"in column {name!r}, {problem.cause}", problem.option)
    return ValueError(f"in column {name!r}, {problem}")


def brief(text: object) -> str:
    """A user's value, quoted and short enough for a message."""
    quoted = repr(text)
    return quoted if len(quoted) <= 60 else quoted[:57] + "..."
