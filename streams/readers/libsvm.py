"""LIBSVM and SVMlight text: a label, then index:value pairs."""

import re
from collections.abc import Iterator
from itertools import islice

from onmoe.inputs.sparse import SparseRow
from streams.errors import brief
from streams.readers.base import SAMPLE_ROWS, WIDEST_FILLED, Chunk, Reader, Request, parse_lines
from streams.readers.text import Text

# Loose enough that a line with several labels or a bad value is still recognised, and refused.
LINE = re.compile(r"(?:[-+]?[\d.,;]+(?:[eE][-+]?\d+)?\s+)?(?:\w+:[^\s:,;]+(?:\s+|$))++(?:#.*)?")
_LABEL = "target"


class Libsvm(Reader):
    declared_target = _LABEL

    def __init__(self, text: Text) -> None:
        super().__init__(text.name)
        self.text = text
        sample = islice(text.head().lines(), SAMPLE_ROWS)
        indices = {i for _, line in sample for i in re.findall(r"(\d+):", line.partition("#")[0])}
        self.columns = [*sorted(indices, key=int), _LABEL]
        self.kinds = dict.fromkeys(self.columns, "number")

    def may_hold(self, name: str) -> bool:
        return name.isdigit()

    def chunks(self, request: Request) -> Iterator[Chunk]:
        drop = {"qid", *request.drop, *({_LABEL} - {request.target})}
        is_narrow = all(int(index) <= WIDEST_FILLED for index in self.columns[:-1])
        filled = [*(self.columns if is_narrow else ()), request.target]
        zeros = {name: 0.0 for name in filled if name not in (None, _LABEL)}

        def parse(line: str) -> SparseRow | None:
            if not (tokens := line.partition("#")[0].split()):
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
            row = SparseRow(zeros, **x)
            for name in drop:
                row.pop(name, None)
            return row

        for block in self.text.blocks():
            yield parse_lines(block.lines(), parse)
