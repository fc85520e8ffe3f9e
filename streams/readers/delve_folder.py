"""DELVE directories: Dataset.data, described by Dataset.spec and each task's Prototask.spec."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from streams.errors import StreamError, brief
from streams.readers.base import Chunk, Reader, Request, Row, parse_lines
from streams.readers.text import Text

SPECS = ("Dataset.spec", "Prototask.spec")


def is_delve(path: Path) -> bool:
    return any(os.path.isfile(_folder(path) / spec) for spec in SPECS)


def _folder(path: Path) -> Path:
    """A specification or a data file stands for its directory."""
    return path.parent if path.name.startswith(("Dataset.", "Prototask.")) else path


class DelveFolder(Reader):
    """Reads a data set's directory, or one prototask's directory inside it."""

    def __init__(self, path: Path) -> None:
        folder = _folder(path)
        if (folder / "Dataset.spec").is_file():
            root, tasks = folder, sorted(folder.glob("*/Prototask.spec"))
        else:
            root, tasks = folder.resolve().parent, [folder / "Prototask.spec"]
        data = next(iter(sorted(root.glob("Dataset.data*"))), root / "Dataset.data")
        super().__init__(str(data))
        self.text, self.files = Text(data), [data, root / "Dataset.spec", *tasks]
        listed = _spec(root / "Dataset.spec").partition("Attributes:")[2]
        attributes = re.findall(r"^\s*(\d+)\s+(\S+)\s+\S+\s+(.*)$", listed, re.M)
        if not attributes:
            raise StreamError(f"{root / 'Dataset.spec'} lists no attributes")
        self.columns = self._names = [name for _, name, _ in attributes]
        for _, name, values in attributes:
            # A range is intervals and integers, or else a list of categories.
            is_listed = re.search(r"[A-Za-z]", re.sub(r"[\[(].*?[\])]|Inf", "", values))
            self.kinds[name] = "text" if is_listed else "number"
            self.tasks[name] = "classification" if is_listed else "regression"
        if len(tasks) > 1:
            choices = ", ".join(str(task.parent) for task in tasks)
            raise StreamError(f"{root} holds several tasks; read one of: {choices}")
        if tasks:
            self._take_task(tasks[0], {number: name for number, name, _ in attributes})

    def _take_task(self, path: Path, names: dict[str, str]) -> None:
        fields = dict(re.findall(r"^([\w-]+):(.*)$", _spec(path), re.M))
        inputs, targets = (
            [names.get(item, item) for item in fields.get(key, "").split()]
            for key in ("Inputs", "Targets")
        )
        if len(targets) != 1 or not set(inputs + targets) <= set(self._names):
            raise StreamError(f"{path} must name inputs and one target from Dataset.spec")
        self.columns, self.declared_target = inputs + targets, targets[0]

    def chunks(self, request: Request) -> Iterator[Chunk]:
        wanted = set(self.columns) - set(request.drop)
        begun: list[str] = []

        def parse(line: str) -> Row | None:
            begun.extend(line.partition("#")[0].split())
            if not begun or (begun[-1] == "\\" and begun.pop()):  # The case goes on below.
                return None
            tokens = [token for token in begun if token[0] != "@"]  # @ marks related cases.
            begun.clear()
            if len(tokens) != len(self._names):
                raise ValueError(f"expected {len(self._names)} fields, found {len(tokens)}")
            return {
                name: token if self.kinds[name] == "text" else _number(token, name)
                for name, token in zip(self._names, tokens, strict=True)
                if name in wanted and token[0] != "?"
            }

        for block in self.text.blocks():
            yield parse_lines(block.lines(), parse)


def _spec(path: Path) -> str:
    lines = (line for block in Text(path).blocks() for _, line in block.lines())
    return "\n".join(line.partition("#")[0] for line in lines)


def _number(token: str, name: str) -> float:
    try:
        return float(token.strip(":"))  # A colon marks a censored value.
    except ValueError:
        raise ValueError(f"in column {name!r}, {brief(token)} is not a number") from None
