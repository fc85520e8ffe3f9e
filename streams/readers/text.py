"""Files and pipes as numbered blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import select
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streams.errors import StreamError

BLOCK_BYTES = 1 << 20
LONGEST_ROW = 64 << 20
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_PIPE_PATIENCE = 0.001  # Seconds: long enough for a busy writer to refill the pipe.
_SPOILT = "\uffff"  # No text has this character, so it can mark a line that cannot be read.
codecs.register_error("streams.spoil", lambda error: (_SPOILT, error.end))  # type: ignore[attr-defined]


class Block(NamedTuple):
    """Whole lines, each ended by a line feed."""

    data: bytes
    first_line: int
    n_lines: int
    is_last: bool = False
    is_open: bool = False  # Whether the source lacked the last line feed.

    def lines(self) -> Iterator[tuple[int, str]]:
        """The lines that are not blank, stripped and numbered."""
        numbered = enumerate(map(str.strip, self.data.decode().split("\n")), self.first_line)
        return ((number, line) for number, line in numbered if line)

    def after(self, line: int) -> "Block":
        """The part below the given line."""
        n_cut = min(max(line + 1 - self.first_line, 0), self.n_lines)
        rest = self.data.split(b"\n", n_cut)[-1] if n_cut else self.data
        return self._replace(
            data=rest, first_line=self.first_line + n_cut, n_lines=self.n_lines - n_cut
        )

    def joined(self, later: "Block") -> "Block":
        n_lines = self.n_lines + later.n_lines
        return Block(self.data + later.data, self.first_line, n_lines, later.is_last, later.is_open)


class Text:
    """Text, perhaps compressed. A file can be read again and again, a pipe once.

    With `skips`, a pipe's line that cannot be read comes as a blank one, and is in `problems`.
    """

    separator: str | None = None  # If the text is known to be a table.
    remarks: Sequence[str] = ()

    def __init__(self, path: Path | None, encoding: str = "utf-8", skips: bool = False) -> None:
        self.path, self._encoding = path, encoding
        self.name = str(path or "standard input")
        self.live = path is None or not path.is_file()
        self._skips = skips and self.live
        self.problems: dict[int, ValueError] = {}
        name = Path(path.name.lower() if path else "")
        self.suffix = (name.with_suffix("") if name.suffix in COMPRESSED_SUFFIXES else name).suffix
        self._pipe = self._read() if self.live else None
        self._head = Block(b"", 1, 0)
        self._spent = False

    def head(self, is_enough: Callable[[Block], object] = lambda head: head.data.strip()) -> Block:
        """The first lines. On a pipe, wait for no more of them than it takes to be enough."""
        later = self._pipe or (block.after(self._head.n_lines) for block in self._read())
        while not is_enough(self._head) and (block := next(later, None)):
            self._head = self._head.joined(block)
            if len(self._head.data) > LONGEST_ROW:
                raise StreamError(f"{self.name} has no rows in its first {LONGEST_ROW >> 20} MB")
        return self._head

    def blocks(self) -> Iterator[Block]:
        if self._pipe is None:
            return self._read()
        if self._spent:
            raise StreamError(f"{self.name} can be read only once")
        self._spent = True
        return itertools.chain([self._head], self._pipe)

    def preview(self) -> Iterator[Block]:
        """As much of the text as can be seen without using it up or waiting for it."""
        return iter([self._head]) if self.live else self._read()

    def _read(self) -> Iterator[Block]:
        """The text as UTF-8 with line feeds, up to the first line that cannot be decoded."""
        line, pending = 1, b""
        errors = "streams.spoil" if self._skips else "strict"
        decoder = codecs.getincrementaldecoder(self._encoding)(errors)
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        for piece, is_last in self._pieces():
            try:
                text, is_text = decoder.decode(piece, is_last), True
            except UnicodeError as error:
                good = error.object[: error.start] if type(error) is UnicodeDecodeError else b""
                text, is_text, is_last = good.decode(self._encoding, "ignore"), False, False
            pending += newlines.decode(text.replace("\ufeff", ""), is_last).encode()
            end = len(pending) if is_last else pending.rfind(b"\n") + 1
            data, pending = pending[:end], pending[end:]
            if len(pending) > LONGEST_ROW and self._skips:
                pending = _SPOILT.encode()
            elif len(pending) > LONGEST_ROW:
                raise StreamError(f"{self.name}, line {line}: longer than {LONGEST_ROW >> 20} MB")
            if line == 1 and b"\0" in data[:2]:  # UTF-16 without its mark is valid UTF-8.
                data, is_text = b"", False
            if data:
                is_open = not data.endswith(b"\n")
                data += b"\n" * is_open
                if self._skips and _SPOILT.encode() in data:
                    data = self._without_spoilt_lines(data, line)
                n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                yield Block(data, line, n_lines, is_last, is_open)
                line += n_lines
            if not is_text:
                cause = f"{self.name}, line {line}: not {self._encoding.upper()} text"
                raise StreamError(cause, "encoding")

    def _without_spoilt_lines(self, data: bytes, first_line: int) -> bytes:
        cause = f"not {self._encoding.upper()} text, or longer than {LONGEST_ROW >> 20} MB"
        lines = data.split(b"\n")
        for place, line in enumerate(lines):
            if _SPOILT.encode() in line:
                lines[place], self.problems[first_line + place] = b"", ValueError(cause)
        return b"\n".join(lines)

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        """Runs of bytes, and whether each is the last."""
        try:
            with ExitStack() as stack:
                file: Any = stack.enter_context(self.path.open("rb")) if self.path else None
                file = file or sys.stdin.buffer
                start = file.peek(8) if hasattr(file, "peek") else b""
                if start.startswith(b"PK\x03\x04"):
                    advice = "unpack it, or name a workbook as an .xlsx file"
                    raise StreamError(f"{self.name} is a zip archive; {advice}")
                for magic, decompress in _DECOMPRESSORS.items():
                    if start.startswith(magic):
                        file = stack.enter_context(decompress(file))
                is_last = False
                while not is_last:
                    if self.live:
                        piece, is_last = _read_available(file)
                    else:
                        piece, is_last = file.read(BLOCK_BYTES), not file.peek(1)
                    yield piece, is_last
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StreamError(f"cannot read {self.name}: {cause}") from None


def _read_available(pipe: Any) -> tuple[bytes, bool]:
    """Wait for some bytes, then take whatever follows at once, up to a block."""
    data = bytearray()
    while piece := pipe.read1(BLOCK_BYTES):
        data += piece
        if len(data) >= BLOCK_BYTES or not _has_more(pipe):
            return bytes(data), False
    return bytes(data), True


def _has_more(pipe: Any) -> bool:
    try:
        return bool(select.select([pipe], [], [], _PIPE_PATIENCE)[0])
    except (OSError, ValueError):  # Windows pipes and in-memory files cannot be polled.
        return False
