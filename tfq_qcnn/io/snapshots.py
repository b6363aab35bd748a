"""Text files of single shots, a line each: classical shadows, or plain bit strings.

A million lines must take seconds, so each piece of a file is boiled down to one byte a symbol and
read as one array.
"""

import re
from collections.abc import Iterator

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.io.files import PathLike, read_text

MISSING = -1

_PIECE = 2**22
_BAD = -2
_SPELLINGS = {"\r\n": "\n", "\r": "\n", "\N{MINUS SIGN}": "-", "NAN": "?", "-1": "-", "+1": "1"}


def _table(meanings: dict[str, int]) -> Array:
    table = np.full(256, _BAD, np.int8)
    table[[*map(ord, meanings)]] = [*meanings.values()]
    return table


_BASES = _table({"X": 0, "Y": 1, "Z": 2})
_SIGNS = _table({"1": 0, "-": 1, "0": MISSING, "?": MISSING})
_BITS = _table({"0": 0, "G": 0, "1": 1, "R": 1, "?": MISSING, "-": MISSING})


def read_shots(path: PathLike) -> tuple[Array, Array | None]:
    """Bits `(shots, qubits)`, with -1 for a missing one, and their bases if the file has any."""
    parts, width, line, has_bases = [], 0, 1, False
    for piece in _pieces(read_text(path, growth=4)):
        if not width:
            has_bases = bool(re.search(rb"(?m)^[\s,;]*[XYZ][\s,;]*[-10?]", piece))
            count = has_bases and re.match(rb"(\s*)(\d+)[ \t,;]*\n", piece)
            if count:
                width, piece = 2 * int(count[2]), count[1] + b"\n" + piece[count.end() :]
        symbols = np.frombuffer(piece.translate(None, b" \t,;"), np.uint8)
        lengths = np.diff(np.flatnonzero(symbols == ord("\n")), prepend=-1) - 1
        filled = np.flatnonzero(lengths)
        if len(filled):
            width = width or int(np.bincount(lengths[filled]).argmax())
            bad = filled[(lengths[filled] != width) | (has_bases and width % 2 == 1)]
            # A count after the bits, as in "0110 1", must not pass for one more bit.
            uneven = not has_bases and re.search(rb"\w\w[ \t,;]+\S|\S[ \t,;]+\w\w", piece)
            bad = np.r_[bad, piece.count(b"\n", 0, uneven.start())] if uneven else bad
            if not len(bad):
                rows = symbols[symbols != ord("\n")].reshape(-1, width)
                parts.append(
                    np.c_[_SIGNS[rows[:, 1::2]], _BASES[rows[:, ::2]]] if has_bases else _BITS[rows]
                )
                bad = filled[(parts[-1] == _BAD).any(axis=1)]
            if len(bad):
                form = f"{width // 2} pairs such as 'Z -1'" if has_bases else "only bits: 0, 1 or ?"
                raise ValueError(
                    f"Expected one shot, as long as the others, of {form} on line "
                    f"{line + bad.min()} of {path}."
                )
        line += len(lengths)
    if not parts:
        raise ValueError(f"Expected at least one shot in {path}.")
    whole = np.concatenate(parts)
    return (whole[:, : width // 2], whole[:, width // 2 :]) if has_bases else (whole, None)


def _pieces(text: str) -> Iterator[bytes]:
    """Whole lines, in capitals, without comments, and with one character for each number."""
    start = 0
    while start < len(text):
        stop = text.find("\n", start + _PIECE) + 1 or len(text)
        piece, start = text[start:stop].upper() + "\n" * (stop == len(text)), stop
        if any(mark in piece for mark in "#.E"):
            # A spreadsheet's #N/A or #REF! is no comment.
            piece = re.sub(r"#(?!N/A|[A-Z/0]+[!?])[^\r\n]*|\.0+\b|(\.0+)?E[+-]?0+\b", "", piece)
        for spelling, plain in _SPELLINGS.items():
            piece = piece.replace(spelling, plain)
        yield piece.encode().translate(None, b"\"'[]")
