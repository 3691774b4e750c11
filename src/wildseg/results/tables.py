"""CSV files that open rightly in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from wildseg.support.files import atomic

Row = Sequence[str | float | None]

# At the start of a cell, also of one that a spreadsheet makes by splitting at other marks than commas.
_FORMULA_START = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-+=@\uff0d\uff0b\uff1d\uff20])""")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Text that would run as a formula gets a leading apostrophe. Excel needs the mark of UTF-8."""
    with (
        atomic(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        csv.writer(file).writerow(columns)
        csv.writer(file, quoting=csv.QUOTE_STRINGS).writerows(
            [_FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
        )
