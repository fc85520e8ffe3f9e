"""LIBSVM and SVMlight text: a label, then index:value pairs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from streams.readers.base import Chunk, Reader, Request, Row, brief, parse_lines
from streams.readers.text import Text

# Loose enough that a line with several labels or a bad value is still recognised, and refused.
LINE = re.compile(r"(?:[-+]?[\d.,;]+(?:[eE][-+]?\d+)?\s+)?(?:\w+:[^\s:,;]+(?:\s+|$))++(?:#.*)?")
_LABEL = "target"


class Libsvm(Reader):
    open_ended = True
    declared_target = _LABEL

    def __init__(self, text: Text) -> None:
        self.text, self.name = text, text.name
        sample = islice(text.head(lambda head: head.n_lines > 0).lines(), 100)
        indices = {index for _, line in sample for index in re.findall(r"(\d+):", line)}
        self.columns = [*sorted(indices, key=int), _LABEL]

    def may_hold(self, name: str) -> bool:
        return name.isdigit()

    def chunks(self, request: Request) -> Iterator[Chunk]:
        drop = {"qid", *request.drop}

        def parse(line: str) -> tuple[Row, Any] | None:
            tokens = line.partition("#")[0].split()
            if not tokens:
                return None
            token, x = tokens[0], {}
            try:
                if ":" not in token:
                    # UCI's gas batches put a concentration after the class: 1;10.0
                    x[_LABEL] = float(tokens.pop(0).partition(";")[0])
                for token in tokens:
                    index, value = token.split(":")
                    x[index] = float(value)
            except ValueError:
                expected = "index:value" if x or ":" in token else "one number as the label"
                raise ValueError(f"expected {expected}, found {brief(token)}") from None
            if len(x) - (_LABEL in x) < len(tokens):
                raise ValueError("an index appears twice")
            # An omitted feature is zero, also when it serves as the target.
            y = x.pop(request.target or "", None if request.target in (None, _LABEL) else 0.0)
            for name in (drop & x.keys()) | ({_LABEL} & x.keys()):
                del x[name]
            return x, y

        for block in self.text.blocks():
            yield parse_lines(block.lines(), parse)
