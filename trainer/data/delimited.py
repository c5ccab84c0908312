"""Delimited text, as people and spreadsheets save it."""

from __future__ import annotations

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, count, islice
from typing import Any

import numpy as np

from trainer.data.rows import CHUNK_VALUES
from trainer.data.table import TEXT, DataError, Table, counted, listing, number, simplified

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
    agreement = {}
    text = "".join(head)
    for delimiter in (name for name, mark in DELIMITERS.items() if mark in text.replace("\t", "\t ")):
        widths = Counter(len(cells) for _, cells in _records(source, head, delimiter, strict=False))
        usual = max((rows for width, rows in widths.items() if width > 1), default=0)
        if usual and usual >= widths[1]:
            agreement[delimiter] = usual / widths.total()
    # Spaces also stand inside text and after other delimiters, so they are the last resort.
    if agreement.keys() - {"tab", "space"}:
        agreement.pop("space", None)
    return max(agreement, key=agreement.__getitem__, default="comma")


def _width(sample: list[Record]) -> int:
    """The usual number of cells, without the empty ones that a delimiter at each line's end makes."""
    widths = Counter(len(cells) for _, cells in sample)
    width = max(widths, key=lambda width: (widths[width], width))
    while width > 1 and not any("".join(cells[width - 1 : width]).strip() for _, cells in sample):
        width -= 1
    return width


def _value(cell: str) -> float | None:
    return number(cell.strip().replace(",", "."))


def _is_number(cell: str) -> bool:
    value = _value(cell)
    return value is not None and not np.isnan(value)


def _start(
    source: str, sample: list[Record], width: int, header: bool | None, expected: Sequence[str]
) -> tuple[int, bool]:
    """The record at which the table starts, below any title, and whether that record is a header."""

    def fits(cells: list[str]) -> bool:
        return len(cells) >= width and not "".join(cells[width:]).strip()

    def is_header(start: int) -> bool:
        below = [cells[:width] for _, cells in sample[start + 1 :] if fits(cells)]
        line, cells = sample[start]
        return (
            _is_header(f"{source}, line {line}", cells[:width], below, expected) if header is None else header
        )

    fitting = [k for k, (_, cells) in enumerate(sample) if fits(cells)] or [0]
    # A spreadsheet pads its title with empty cells. So may a row of data be, but no header follows that.
    full = next((k for k in fitting if 2 * sum(bool(cell.strip()) for cell in sample[k][1]) > width), None)
    titled = full is not None and full != fitting[0] and not any(map(_is_number, sample[full][1]))
    start = full if full is not None and titled and is_header(full) else fitting[0]
    has_header = is_header(start)
    for line, cells in sample[:start]:
        remark = len(cells) == 1 or cells[0].startswith("#")
        prose = not any(map(_is_number, cells)) and abs(len(cells) - width) > 1
        if not (has_header or remark or prose):
            raise _ragged(source, line, cells, width)
    return start, has_header


def _is_header(place: str, first: list[str], below: list[list[str]], expected: Sequence[str]) -> bool:
    known = {simplified(name) for name in expected if _value(name) is None}
    if any(simplified(cell) in known for cell in first):
        return True
    if not below:
        return not expected and not any(map(_is_number, first))
    below = below[: max(20, 20_000 // len(first))]
    columns = [[cell.strip() for cell in column] for column in zip(*below, strict=True)]
    numeric = [
        sum(map(_is_number, cells[:30])) > sum(_value(cell) is None for cell in cells[:30])
        for cells in columns
    ]
    above_numbers = [cell for cell, is_numeric in zip(first, numeric, strict=True) if is_numeric]
    words = any(_value(cell) is None for cell in above_numbers)
    values = [_value(cell) for cell in first if _is_number(cell)]
    steps = np.diff(np.array(values))
    counting, rising = (steps.size > 0 and bool(rule.all()) for rule in (steps == 1, steps > 0))
    if words and (not any(map(_is_number, above_numbers)) or counting):
        return True
    if counting and values[0] == 0 and len(values) > 2:
        # Columns that were never named are saved as 0, 1, 2, ...
        if len(values) > 5 or any(re.search(r"\d[.,]\d", cell) for cells in columns for cell in cells):
            return True
    elif not words:
        recurring = [cell.strip() in cells for cell, cells in zip(first, columns, strict=True)]
        # A word that stands above a few repeated labels, and is none of them.
        odd = any(
            _value(cell) is None and not recurs and 2 * len(set(cells)) <= len(cells)
            for cell, recurs, cells in zip(first, recurring, columns, strict=True)
        )
        # Rising numbers beside such a word may be years or wavelengths that name their columns.
        if (any(numeric) and not (odd and rising)) or expected or 2 * sum(recurring) > len(first):
            return False
        if odd and not any(numeric) and not any(recurring):
            return True
    raise DataError(f"{place} could be column names or data; say which with --header or --no-header")


def _ragged(source: str, line: int, cells: list[str], width: int) -> DataError:
    return DataError(
        f"{source}, line {line}: {counted(len(cells), 'cell')} ({listing(cells, 2)}) where the table has "
        f"{width}; correct that line (text that holds the delimiter needs quotation marks), "
        "or name the delimiter with --delimiter"
    )


def _plain(source: str, lines: list[str], delimiter: str, sample: list[Record], width: int) -> Table | None:
    """The table by NumPy's parser, which is several times as fast; None if it holds anything unusual."""
    numbers = [k for k in range(sample[0][0], len(lines) + 1) if not lines[k - 1].isspace()]
    body = [lines[k - 1] for k in numbers]
    quoted = re.compile(r'(?<![^{0}])"[^"\t]*"(?![^{0}\n])'.format(DELIMITERS[delimiter]))
    stray_quotes = any('"' in line and '"' in quoted.sub("", line) for line in body)
    if stray_quotes or any(len(cells) != width for _, cells in sample):
        return None
    seen: dict[int, dict[str, int]] = {}  # for columns that are not all numbers, a code for each cell
    for column, cells in enumerate(zip(*(cells for _, cells in sample), strict=True)):
        try:
            np.array(cells, np.float64)
        except ValueError:
            seen[column] = defaultdict(count().__next__)
    mark = None if delimiter == "space" else DELIMITERS[delimiter]
    options: dict[str, Any] = {"delimiter": mark, "comments": None, "quotechar": '"', "ndmin": 2}
    try:
        values = np.loadtxt(body, converters={k: codes.__getitem__ for k, codes in seen.items()}, **options)
    except ValueError:
        return None
    if values.shape != (len(body), width) or len(seen) == width:
        return None
    coded = {k: ([cell.strip() for cell in codes], values[:, k].astype(int)) for k, codes in seen.items()}

    @cache
    def text(column: int) -> np.ndarray:
        if column in coded:
            return np.array(coded[column][0], object)[coded[column][1]]
        return np.strings.strip(np.loadtxt(body, object, usecols=column, **options)[:, 0].astype(TEXT))

    table = Table(source, [str(k) for k in range(width)], values, text=text, lines=np.array(numbers))
    for column, (distinct, codes) in coded.items():
        table.interpret(column, distinct, codes)
    return table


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
