"""Reads NumPy files, without unpickling."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfq_qcnn.checks import check_memory
from tfq_qcnn.files import PathLike


def read_arrays(path: PathLike) -> dict[str, NDArray[Any]]:
    """The arrays of an `.npz` file by name, or that of an `.npy` file under the file's name."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            check_memory(f"Reading {path}", loaded.nbytes, "Split the file.")
            return {Path(path).stem: np.array(loaded)}
        with loaded:
            size = sum(member.file_size for member in loaded.zip.infolist())
            check_memory(f"Reading {path}", size, "Split the file.")
            return dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        # NumPy's own advice, to allow pickles, would let a file run code.
        reason = "It is no such file, or holds Python objects." if "pickle" in str(error) else error
        raise ValueError(
            f"Cannot read {path} as .npy or .npz arrays of numbers or text. {reason}"
        ) from None
