"""Users' names and labels, made safe to show."""

import re

# Control characters, marks that reverse the text around them, and undecodable bytes of paths.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, most: int | None = None) -> str:
    """One line in which nothing can steer a terminal, cut to `most` characters."""
    line = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))
    return line if most is None or len(line) <= most else line[: most - 1] + "…"
