"""Text with a shot a line and no header: classical shadows, or plain bit strings.

A million lines must take seconds, so each piece of a file is boiled down to one byte a symbol and
read as one array.
"""

import re
from collections.abc import Iterator

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.io.shots import BASES, INVALID, VALUES, Shots, coding_of, translated

COMMENT = r"#(?!N/A|[A-Z/0]+[!?])[^\n]*"
"""A comment. A spreadsheet's `#N/A` or `#REF!` is none."""

_PIECE = 2**22
# A column holds bases if most of its first rows do.
_ROWS_LOOKED_AT = 99
_SPELLINGS = {
    "\N{MINUS SIGN}": "-",
    "NAN": "?",
    "NA": "?",
    "TRUE": "1",
    "FALSE": "0",
}
_SEPARATORS = b" \t,;|"
_IS_SYMBOL = np.isin(np.arange(256), [*_SEPARATORS, *b"\n"], invert=True).astype(np.int8)
_NEWLINE = ord("\n")


def read_lines(name: str, text: str, delimiter: str, *, is_laid_out: bool) -> Shots:
    """The one record in `text`.

    Args:
        name: Its file.
        text: Lines that end in a line feed, such as `0110`, `1,-1,1`, `Z 1 X -1` or `ZX 01`.
        delimiter: What stands between two cells. An empty cell is a missing qubit.
        is_laid_out: Whether the user has said how the sites lie.

    Raises:
        ValueError: If a line is malformed, with its number.
    """
    parts: list[Array] = []
    is_basis, width, line, first_lengths = np.zeros(0, bool), 0, 1, None
    for piece in _pieces(text, delimiter):
        if not width:
            piece, width = _without_count(piece)
        symbols = np.frombuffer(piece.translate(None, _SEPARATORS), np.uint8)
        lengths = np.diff(np.flatnonzero(symbols == _NEWLINE), prepend=-1) - 1
        filled = np.flatnonzero(lengths)
        if len(filled):
            width = width or int(np.bincount(lengths[filled]).argmax())
            bad = filled[lengths[filled] != width]
            if not len(bad):
                rows = symbols[symbols != _NEWLINE].reshape(-1, width)
                if not parts:
                    is_basis, first_lengths = (
                        (BASES[rows[:_ROWS_LOOKED_AT]] >= 0).mean(axis=0) > 0.5,
                        lengths,
                    )
                parts.append(rows)
                bad = _malformed(piece, rows, is_basis, filled)
            if len(bad):
                raise ValueError(
                    f"Expected one shot, as long as the others, such as '0110', '1,-1' or "
                    f"'Z 1 X -1', on line {line + bad.min()} of {name}. Counts and couplings "
                    "beside the bits need a header, such as 'bits,count'."
                )
        line += len(lengths)
    if first_lengths is None:
        raise ValueError(f"Expected at least one shot in {name}.")
    if not is_laid_out:
        _refuse_pictures(name, first_lengths, width)
    rows = np.concatenate(parts)
    if not is_basis.any():
        return Shots(name, translated(VALUES, rows), coding=coding_of(rows))
    return Shots(name, *_values_and_bases(rows, is_basis), may_be_signed=True)


def _values_and_bases(rows: Array, is_basis: Array) -> tuple[Array, Array]:
    values, bases = (rows.compress(columns, axis=1) for columns in (~is_basis, is_basis))
    return translated(VALUES, values), translated(BASES, bases)


def _without_count(piece: bytes) -> tuple[bytes, int]:
    """Huang, Kueng and Preskill's files begin with the number of qubits, which gives the width."""
    count = re.match(rb"(\s*)(\d+)[ \t,;?]*\n(?=[\s,;]*[XYZ])", piece)
    if not count:
        return piece, 0
    return count[1] + b"\n" + piece[count.end() :], 2 * int(count[2])


def _malformed(piece: bytes, rows: Array, is_basis: Array, lines: Array) -> Array:
    """Those of the `lines` of `piece`, whose symbols are `rows`, that are no shot."""
    if is_basis.any():
        if is_basis.sum() not in (1, (~is_basis).sum()):
            return lines
        values, bases = _values_and_bases(rows, is_basis)
        return lines[((bases == INVALID) | (values == INVALID) | (values > 1)).any(axis=1)]
    bad = lines[(translated(VALUES, rows) == INVALID).any(axis=1)]
    # A count after the bits, as in "0110 1", must not pass for one more bit.
    text = np.frombuffer(piece, np.uint8)
    is_symbol = translated(_IS_SYMBOL, text).view(bool)
    if len(rows) and rows.shape[1] > 1 and (is_symbol[1:] & is_symbol[:-1]).any():
        ends = np.flatnonzero(text == _NEWLINE)
        words = np.bincount(np.searchsorted(ends, np.flatnonzero(is_symbol[:-1] & ~is_symbol[1:])))
        uneven = np.flatnonzero((words > 1) & (words < rows.shape[1]))
        bad = np.r_[bad, uneven]
    return bad


def _refuse_pictures(name: str, lengths: Array, width: int) -> None:
    """Square blocks of lines, with empty lines between them, are pictures of a lattice."""
    heights = np.diff(np.flatnonzero(np.r_[0, lengths, 0] == 0)) - 1
    heights = heights[heights > 0]
    if width > 2 and len(heights) > 1 and (heights[:-1] == width).all():
        raise ValueError(
            f"{name} looks like pictures of {width} × {width} sites. If so, pass "
            f"lattice=({width}, {width}). If each line is a shot of a chain, pass as_listed=True."
        )


def _pieces(text: str, delimiter: str) -> Iterator[bytes]:
    """Whole lines, in capitals, without comments, and with one character for each cell."""
    start = 0
    while start < len(text):
        stop = text.find("\n", start + _PIECE) + 1 or len(text)
        piece, start = text[start:stop].upper(), stop
        if "#" in piece:
            piece = re.sub(COMMENT, "", piece)
        yield _with_blanks(plain(piece, delimiter), delimiter.encode())


def plain(text: str, delimiter: str) -> bytes:
    """Text in capitals, with one character for each number, and no quotes or brackets."""
    points = ".," if delimiter in ";\t" else "."
    if any(mark in text for mark in points) or "E+" in text or "E0" in text:
        tail = rf"([{points}]0*(E[+-]?0+)?|E[+-]?0+)(?![\dE])"
        # np.savetxt and pandas write every number with the same tail, which is quick to remove.
        first = re.search(tail, text)
        if first and not re.search(re.escape(first[0]) + r"[\dE]", text):
            text = text.replace(first[0], "")
        if any(mark in text for mark in points + "E"):
            text = re.sub(r"(?<=\d)" + tail, "", text)
    for spelling, symbol in _SPELLINGS.items():
        if spelling[0] in text:
            text = text.replace(spelling, symbol)
    encoded = text.replace("\N{NO-BREAK SPACE}", " ").encode()
    if b"-" in encoded or b"+" in encoded:
        # The sign alone stands for -1 or +1, so their 1 becomes a quote, which is dropped.
        codes = np.frombuffer(encoded, np.uint8).copy()
        is_sign = (codes == ord("-")) | (codes == ord("+"))
        codes[1:] -= (is_sign[:-1] & (codes[1:] == ord("1"))) * np.uint8(ord("1") - ord('"'))
        encoded = codes.tobytes()
    return encoded.translate(None, b"\"'[]")


def _with_blanks(piece: bytes, delimiter: bytes) -> bytes:
    """`?` in each empty cell. A delimiter that ends every line opens no cell."""
    if delimiter == b" " or delimiter not in piece:
        return piece
    piece = b"\n" + piece.replace(b" ", b"") if b" " + delimiter in piece else b"\n" + piece
    if b" " in piece:
        piece = re.sub(b"(?<=[%b]) +" % delimiter, b"", piece)
    empties = (delimiter * 2, b"\n" + delimiter, delimiter + b"\n")
    if not any(empty in piece for empty in empties):
        return piece[1:]
    piece = re.sub(b"\n[%b]+(?=\n)" % delimiter, b"\n", piece)
    ends = np.flatnonzero(np.frombuffer(piece, np.uint8) == _NEWLINE)
    if piece.count(delimiter + b"\n") >= np.count_nonzero(np.diff(ends) > 1) - 1 > 0:
        piece = piece.replace(delimiter + b"\n", b"\n")
    for empty in (empties[0], *empties):
        piece = piece.replace(empty, empty[:1] + b"?" + empty[1:])
    return piece[1:]
