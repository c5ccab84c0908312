"""Delimited text, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress, count, islice
from typing import Any

import numpy as np

from trainer.data.headers import is_number, names_columns
from trainer.data.rows import CHUNK_VALUES
from trainer.data.table import EVERY, TEXT, DataError, Table, counted, listing, numbered, simplified

DELIMITERS = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
SAMPLE_LINES = 500
# 1,234 could be a thousand or so, and 1.234 too; these forms can only be fractions.
FRACTION = r"[-+]?(?![1-9]\d{{0,2}}{mark}\d{{3}}$)\d*{mark}\d+([eE][-+]?\d+)?"

Record = tuple[int, list[str]]  # the line on which it starts, and its cells


@dataclass(frozen=True)
class Dialect:
    """How a text table is written. Whatever is None is worked out from the file."""

    header: bool | None = None
    delimiter: str | None = None  # a key of DELIMITERS
    decimal: str | None = None  # "." or ","

    def __post_init__(self) -> None:
        if self.delimiter not in (None, *DELIMITERS):
            raise DataError(f"the delimiter {self.delimiter!r} is not one of {', '.join(DELIMITERS)}")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"the decimal mark {self.decimal!r} is neither '.' nor ','")


def read_delimited(source: str, lines: list[str], dialect: Dialect, expected: Sequence[str] = ()) -> Table:
    """Read a table. `expected` holds column names that, if met, settle which row is the header."""
    delimiter = dialect.delimiter or _delimiter(source, lines[:SAMPLE_LINES])
    records = _records(source, lines, delimiter)
    sample = list(islice(records, SAMPLE_LINES))
    if not sample:
        raise DataError(f"{source} is empty")
    width = _width(sample)
    start, header = _start(source, sample, width, dialect.header, expected)
    body, padded = sample[start + header :], len(sample[start][1]) > width
    decimal = dialect.decimal or _decimal_mark(body)
    table = _plain(source, lines, delimiter, body, width) if body and decimal == "." else None
    if table is None:
        numbers, cells = _cells(source, chain(body, records), width)
        table = Table.of_cells(source, cells, decimal)
        table.lines = numbers
    if header:
        table.names, table.named = _names(source, sample[start], width), True
    if start:
        first, last = sample[0][0], sample[start - 1][0]
        skipped = f"line {first}" if first == last else f"lines {first} to {last}"
        table.notes.append(f"Skipped {skipped} of {source}, above the table.")
    if not header and padded:
        table.notes.append(f"The last column of {source} is empty, and does not count.")
    if decimal == ",":
        table.notes.append(f"Commas in {source} are decimal marks.")
    _refuse_strays(table)
    return table


def _records(source: str, lines: Iterable[str], delimiter: str, strict: bool = True) -> Iterator[Record]:
    """The rows that are not blank."""
    if delimiter == "space":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=DELIMITERS[delimiter], skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise DataError(f"{source}, line {line}: {error}; check the quotation marks there") from None


def _delimiter(source: str, head: list[str]) -> str:
    """The delimiter that cuts most lines into equally many cells."""
    agreement: dict[str, float] = {}
    text = "".join(head).replace("\t", "\t ")
    present = [name for name, mark in DELIMITERS.items() if mark in text]
    if present == ["comma"]:
        return "comma"
    for delimiter in present:
        # Spaces also stand inside text and after other delimiters, so they are the last resort.
        if delimiter == "space" and agreement.keys() - {"tab"}:
            break
        widths = Counter(len(cells) for _, cells in _records(source, head, delimiter, strict=False))
        usual = max((rows for width, rows in widths.items() if width > 1), default=0)
        if usual and usual >= widths[1]:
            agreement[delimiter] = usual / widths.total()
    return max(agreement, key=agreement.__getitem__, default="comma")


def _width(sample: list[Record]) -> int:
    """The usual number of cells, without the empty ones that a delimiter at each line's end makes."""
    widths = Counter(len(cells) for _, cells in sample)
    width = max(widths, key=lambda width: (widths[width], width))
    while width > 1 and not any("".join(cells[width - 1 : width]).strip() for _, cells in sample):
        width -= 1
    return width


def _start(
    source: str, sample: list[Record], width: int, header: bool | None, expected: Sequence[str]
) -> tuple[int, bool]:
    """The record at which the table starts, below any title, and whether that record is a header."""

    def fits(cells: list[str]) -> bool:
        return len(cells) >= width and not "".join(cells[width:]).strip()

    def is_header(start: int) -> bool:
        below = [sample[k][1] for k in fitting if k > start]
        line, cells = sample[start]
        return (
            names_columns(f"{source}, line {line}", cells[:width], below, expected)
            if header is None
            else header
        )

    fitting = [k for k, (_, cells) in enumerate(sample) if fits(cells)]
    # A spreadsheet pads its title with empty cells. So may a row of data be, but no header follows that.
    full = next((k for k in fitting if 2 * sum(bool(cell.strip()) for cell in sample[k][1]) > width), None)
    top = fitting[0] if fitting else 0
    titled = full is not None and full != top and not any(map(is_number, sample[full][1]))
    start = full if full is not None and titled and is_header(full) else top
    has_header = is_header(start)
    for line, cells in sample[:start]:
        remark = len(cells) == 1 or cells[0].startswith("#")
        prose = not any(map(is_number, cells)) and abs(len(cells) - width) > 1
        if not (has_header or remark or prose):
            raise _ragged(source, line, cells, width)
    return start, has_header


def _ragged(source: str, line: int, cells: list[str], width: int) -> DataError:
    return DataError(
        f"{source}, line {line}: {counted(len(cells), 'cell')} ({listing(cells, 2)}) where the table has "
        f"{width}; correct that line (text that holds the delimiter needs quotation marks), "
        "or name the delimiter with --delimiter"
    )


def _plain(source: str, lines: list[str], delimiter: str, sample: list[Record], width: int) -> Table | None:
    """The table by NumPy's parser, which is several times as fast; None if it holds anything unusual."""
    lines = lines[sample[0][0] - 1 :]
    filled = ~np.fromiter(map(str.isspace, lines), bool, len(lines))
    body = list(compress(lines, filled.tolist()))
    quoted = re.compile(r'(?<![^{0}])"[^"\t]*"(?![^{0}\n])'.format(DELIMITERS[delimiter]))
    stray_quotes = any('"' in quoted.sub("", line) for line in body if '"' in line)
    if stray_quotes or any(len(cells) != width for _, cells in sample):
        return None
    mark = None if delimiter == "space" else DELIMITERS[delimiter]
    options: dict[str, Any] = {"delimiter": mark, "comments": None, "quotechar": '"', "ndmin": 2}
    for textual in _textual_columns(sample):
        seen: dict[int, dict[str, int]] = {
            k: defaultdict(count().__next__) for k in textual
        }  # each cell's code
        with suppress(ValueError):
            values = np.loadtxt(
                body, converters={k: codes.__getitem__ for k, codes in seen.items()}, **options
            )
            break
    else:
        return None
    if values.shape != (len(body), width) or len(seen) == width:
        return None
    coded = {k: ([cell.strip() for cell in codes], values[:, k].astype(int)) for k, codes in seen.items()}

    def text(column: int, rows: np.ndarray | slice = EVERY) -> np.ndarray:
        if column in coded:
            return np.array(coded[column][0], object)[coded[column][1][rows]]
        chosen = body[rows] if isinstance(rows, slice) else [body[row] for row in rows]
        return np.strings.strip(np.loadtxt(chosen, object, usecols=column, **options)[:, 0].astype(TEXT))

    table = Table(source, [*numbered(width)], values, text=text, lines=np.flatnonzero(filled) + sample[0][0])
    for column, (distinct, codes) in coded.items():
        table.interpret(column, distinct, codes)
    return table


def _textual_columns(sample: list[Record]) -> Iterator[list[int]]:
    """Guesses at the columns that are not all numbers: from a few rows, and then from all, if they show more."""

    def has_text(cells: Sequence[str]) -> bool:
        try:
            np.array(cells, np.float64)
        except ValueError:
            return True
        return False

    earlier = None
    for records in (sample[:10], sample):
        columns = zip(*(cells for _, cells in records), strict=True)
        if (textual := [k for k, cells in enumerate(columns) if has_text(cells)]) != earlier:
            yield (earlier := textual)


def _cells(source: str, records: Iterator[Record], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Line numbers and cells. Rows are packed a chunk at a time: Python strings are four times as large."""
    lines, blocks = [], []
    while chunk := list(islice(records, max(1, CHUNK_VALUES // width))):
        for line, cells in chunk:
            if len(cells) < width or "".join(cells[width:]).strip():
                raise _ragged(source, line, cells, width)
            del cells[width:]
            lines.append(line)
        blocks.append(np.strings.strip(np.array([cells for _, cells in chunk], TEXT)))
    if not blocks:
        raise DataError(f"{source} has column names but no rows of data")
    return np.array(lines), np.concatenate(blocks)


def _decimal_mark(sample: list[Record]) -> str:
    if not any("," in "".join(cells) for _, cells in sample):
        return "."
    cells = [cell.strip() for _, cells in sample for cell in cells]
    patterns = {mark: re.compile(FRACTION.format(mark=re.escape(mark))) for mark in ".,"}
    return max(patterns, key=lambda mark: sum(1 for cell in cells if patterns[mark].fullmatch(cell)))


def _names(source: str, header: Record, width: int) -> list[str]:
    line, cells = header
    cells[0] = cells[0].removeprefix("# ")  # as numpy.savetxt writes a header
    names = [cell.strip() or f"unnamed {k}" for k, cell in enumerate(cells[:width])]
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise DataError(f"{source}, line {line}: {uses} columns are named {name!r}; give each its own name")
    return names


def _refuse_strays(table: Table) -> None:
    """Refuse rows that would pass for data: totals at the foot, and the header of a second file."""
    assert table.text
    for cells in map(table.text, table.words):
        totals = simplified(cells[-1]).rstrip(":") in ("total", "totals", "grandtotal", "sum")
        if totals and len(table) > 2 and (cells == cells[-1]).sum() == 1:
            raise DataError(f"{table.place(len(table) - 1)} is a row of totals, not data; remove it")
    if table.named and len(table.words) == len(table.names):
        repeats = np.all([table.text(k) == name for k, name in enumerate(table.names)], axis=0)
        if repeats.any():
            raise DataError(f"{table.place(int(repeats.argmax()))} repeats the header; remove it")
