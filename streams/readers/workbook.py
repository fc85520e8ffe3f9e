"""A sheet of a workbook, as the delimited text that it would be saved as."""

import csv
import io
from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from streams.errors import StreamError
from streams.readers.arrays import spelled
from streams.readers.text import Text

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ROWS_AT_ONCE = 8192
_COVER = 10  # A sheet so many times smaller than another is taken for notes.


class Sheet(Text):
    """The sheet of that name, or else the first visible one that is not just a cover."""

    separator = ","

    def __init__(self, path: Path, name: str | None) -> None:
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        super().__init__(path)
        has_merges = self.suffix != ".ods"  # calamine finds them only in Excel's formats.
        try:
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                shown = [
                    s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible
                ]
                if name is not None and name not in book.sheet_names:
                    raise StreamError(f"{path} has no sheet {name!r}, only: {', '.join(shown)}")
                titles = [name] if name else shown
                sheets = [book.get_sheet_by_name(t, load_merged_cells=has_merges) for t in titles]
        except (OSError, CalamineError) as error:
            raise StreamError(f"cannot read {path} as a workbook: {error}") from None
        most = max(sheet.height * sheet.width for sheet in sheets)
        self._sheet = next(s for s in sheets if _COVER * s.height * s.width >= most)
        self._merges = self._sheet.merged_cell_ranges if has_merges else []
        if name is None and len(shown) > 1:
            self.remarks = [f"only {self._sheet.name!r} is read of the sheets {', '.join(shown)}"]

    def _rows(self) -> Iterator[list[Any]]:
        """A cell that is merged with those below it gives them its value."""
        below = {
            (row, left)
            for (top, left), (bottom, _) in self._merges
            for row in range(top + 1, bottom + 1)
        }
        first, above = (self._sheet.start or (0, 0))[1], list[Any]()
        for number, row in enumerate(self._sheet.iter_rows() if self._sheet.height else ()):
            above = [above[i] if (number, first + i) in below else v for i, v in enumerate(row)]
            yield above

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        rows = self._rows()
        some = list(islice(rows, _ROWS_AT_ONCE))
        while some:
            csv.writer(lines := io.StringIO()).writerows(map(_cell, row) for row in some)
            some = list(islice(rows, _ROWS_AT_ONCE))
            yield lines.getvalue().encode(), not some


def _cell(value: Any) -> str:
    if isinstance(value, str | bool):
        return " ".join(str(value).splitlines())  # So that a line's number is its row's.
    text = spelled(value.total_seconds() if isinstance(value, timedelta) else value)
    # Beside numbers typed as text with decimal commas, 1.234 would pass for a thousand and more.
    return text + "0" * (isinstance(value, float | timedelta) and text[-4:-3] == ".")
