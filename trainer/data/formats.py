"""Recognise a data file by its contents, and read it as a table."""

from __future__ import annotations

import gzip
import io
import math
import re
import zipfile
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from cm_sim.costs import format_bytes
from trainer.data.delimited import Dialect, read_delimited
from trainer.data.rows import LazyRows, Matrix
from trainer.data.table import TEXT, DataError, Table, counted, listing
from trainer.memory import available_bytes

MAPPED_BYTES = 32 << 20  # larger .npy files stay on disk
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
SVMLIGHT_LINE = re.compile(r"[-+]?[\d.][\d.eE+-]*(\s+qid:\d+)?(\s+\d+:[-+]?[\d.][\d.eE+-]*)*")
# What reading a damaged array or archive raises.
DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, NotImplementedError)


def read_table(
    path: str | Path,
    dialect: Dialect | None = None,
    *,
    labels: str | Path | None = None,
    expected: Sequence[str] = (),
) -> Table:
    """Read a file of any known format. `labels` is a second file that holds the rows' targets."""
    path, dialect = Path(path), dialect or Dialect()
    if not path.exists() or path.is_dir():
        raise DataError(f"{path} is a folder; give a file" if path.is_dir() else f"{path}: no such file")
    try:
        with path.open("rb") as file:
            packed = file.peek(2).startswith(b"\x1f\x8b")
            stream = cast(io.BufferedReader, gzip.GzipFile(fileobj=file)) if packed else file
            table = _read(path, stream, dialect, expected, mappable=stream is file and path.is_file())
    except DataError:
        raise
    except UnicodeDecodeError:
        raise DataError(
            f"{path} is not UTF-8 text, nor an .npy, .npz or IDX file; save it as CSV in UTF-8"
        ) from None
    except DAMAGE as error:
        raise DataError(f"{path} is cut short or cannot be read: {' '.join(str(error).split())}") from None
    sibling = path.with_name(re.sub(r"images([-.])idx3", r"labels\1idx1", path.name))
    if labels is None and sibling != path and sibling.exists():
        labels = sibling
        table.notes.append(f"Labels come from {sibling}.")
    if labels is not None:
        answers = read_table(labels, Dialect(decimal=dialect.decimal), expected=["y", "label", "target"])
        table.with_targets(str(labels), answers)
    return table


def _read(
    path: Path, stream: io.BufferedReader, dialect: Dialect, expected: Sequence[str], mappable: bool
) -> Table:
    source, magic = str(path), stream.peek(6)[:6]
    if magic == b"\x93NUMPY":
        return _npy(path) if mappable else Table.of_array(source, np.load(io.BytesIO(stream.read())))
    _require_room(path)
    if magic.startswith(b"PK\x03\x04"):
        return _npz(source, stream)
    if len(magic) > 3 and magic.startswith(b"\0\0") and magic[2] in IDX_TYPES:
        return _idx(source, stream.read())
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        head = list(islice(text, 50))
        if dialect.delimiter is None and _is_svmlight(head):
            return _svmlight(source, [*head, *text])
        if dialect.delimiter is None and _is_fann(head):
            return _fann(source, [*head, *text])
        return read_delimited(source, [*head, *text], dialect, expected)


def _require_room(path: Path) -> None:
    """Every format but .npy is held whole, as cells and as numbers, which takes at least twice its size."""
    if (need := 2 * path.stat().st_size) > MAPPED_BYTES and need > (free := available_bytes()):
        raise DataError(
            f"{path} needs over {format_bytes(need)} of memory, and {format_bytes(free)} is free; "
            "save it as .npy, which stays on disk"
        )


def _npy(path: Path) -> Table:
    whole = np.load(path, mmap_mode="r")
    if whole.nbytes <= MAPPED_BYTES or whole.dtype.kind not in "biuf":
        return Table.of_array(str(path), np.array(whole))

    def fetch(rows: np.ndarray) -> np.ndarray:
        # Pages count towards a process's memory while they are mapped, so each chunk has a map of its own.
        return np.load(absolute, mmap_mode="r")[rows].reshape(len(rows), -1)

    absolute = path.resolve()
    table = Table.of_array(str(path), LazyRows((len(whole), math.prod(whole.shape[1:])), fetch, whole.dtype))
    table.shaped(whole.shape)
    return table


def _npz(source: str, stream: IO[bytes]) -> Table:
    with np.load(stream) as archive:
        if "[Content_Types].xml" in archive or "mimetype" in archive:
            raise DataError(f"{source} is a workbook or a document; save its table as CSV in UTF-8")
        if "X" not in archive:
            raise DataError(f"{source} holds {listing(archive.files)}; an .npz file needs arrays X and y")
        table = Table.of_array(f"{source} (X)", archive["X"])
        if "y" in archive:
            table.with_targets(f"{source} (y)", archive["y"])
        table.source, table.untargeted = source, "has no array y"
        return table


def _idx(source: str, content: bytes) -> Table:
    shape = np.frombuffer(content, ">u4", content[3], 4).tolist()
    values = np.frombuffer(content, IDX_TYPES[content[2]], offset=4 + 4 * len(shape))
    if values.size != math.prod(shape):
        raise DataError(f"{source} promises {math.prod(shape):,} values but holds {values.size:,}")
    return Table.of_array(source, values.reshape(shape))


def _uncommented(lines: list[str]) -> list[int]:
    """The numbers of the lines that hold more than a comment."""
    return [k for k, line in enumerate(lines, 1) if line.lstrip()[:1] not in ("", "#")]


def _is_svmlight(head: list[str]) -> bool:
    texts = [head[k - 1].partition("#")[0].strip() for k in _uncommented(head)]
    return 2 * sum(bool(SVMLIGHT_LINE.fullmatch(text)) for text in texts) > len(texts) and any(
        ":" in text for text in texts
    )


def densified(matrix: Any) -> Matrix:
    """A SciPy CSR matrix with its zeros written out: at once if it is small, and otherwise as rows are read."""
    dense = LazyRows(matrix.shape, lambda rows: matrix[rows].toarray(), matrix.dtype)
    return dense if 8 * math.prod(matrix.shape) > MAPPED_BYTES else dense[:]


def _svmlight(source: str, lines: list[str]) -> Table:
    from sklearn.datasets import load_svmlight_file

    numbered = _uncommented(lines)
    try:
        # Columns keep the file's own numbers: guessing the base anew for a test file could shift them.
        matrix, targets = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True)
    except (ValueError, OverflowError):
        for line in numbered:
            try:
                load_svmlight_file(io.BytesIO(lines[line - 1].strip().encode()), zero_based=True)
            except (ValueError, OverflowError) as error:
                raise DataError(
                    f"{source}, line {line}: not a label followed by index:value pairs ({error})"
                ) from None
        raise
    used = np.unique(matrix.indices)
    table = Table.of_array(source, densified(matrix[:, used]))
    table.names, table.named, table.sparse = [str(index) for index in used], True, True
    table.lines = np.array(numbered)
    return table.with_targets(source, targets)


def _is_fann(head: list[str]) -> bool:
    """Three counts, then lines of inputs and lines of outputs by turns."""
    rows = [line.split() for line in head if line.strip()]
    if len(rows) < 3 or len(rows[0]) != 3 or not all(cell.isdecimal() for cell in rows[0]):
        return False
    count, inputs, outputs = map(int, rows[0])
    if (inputs, outputs) == (3, 3):  # or a plain table of three columns
        return len(rows) == 2 * count + 1 or (len(head) == 50 and 2 * count >= len(rows))
    return [len(rows[1]), len(rows[2])] == [inputs, outputs]


def _fann(source: str, lines: list[str]) -> Table:
    (_, counts), *rows = [(k, line.split()) for k, line in enumerate(lines, 1) if line.strip()]
    count, *widths = map(int, counts)
    if len(rows) != 2 * count:
        raise DataError(
            f"{source}, line 1 promises {counted(count, 'pair')} of lines, but {len(rows):,} lines follow"
        )
    parts = []
    for part, width, prefix in zip((rows[::2], rows[1::2]), widths, ("", "y"), strict=True):
        for line, cells in part:
            if len(cells) != width:
                raise DataError(f"{source}, line {line}: {counted(len(cells), 'value')}; line 1 says {width}")
        table = Table.of_array(source, np.array([cells for _, cells in part], TEXT), prefix)
        table.lines = np.array([line for line, _ in part])
        for column in table.words:
            table.require_numbers(column, "correct it")
        parts.append(table)
    parts[0].targets = parts[1]
    return parts[0]
