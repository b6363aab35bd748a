"""Files and folders that are whole or absent, and readers that run nothing from a file."""

from tfq_qcnn.io.files import (
    PathLike,
    atomic,
    check_absent,
    check_format,
    digest,
    file_digest,
    read_arrays,
    read_text,
)

__all__ = [
    "PathLike",
    "atomic",
    "check_absent",
    "check_format",
    "digest",
    "file_digest",
    "read_arrays",
    "read_text",
]
