"""Turns on TensorFlow's oneDNN kernels and its pool of memory, which speed up a large step.

TensorFlow does both itself only on processors with AVX-512 VNNI or a later extension. Elsewhere it
takes environment variables. It reads oneDNN's when it is imported, and the pool's at its first op.
"""

import functools
import logging
import os
import platform
import sys
from pathlib import Path

VARIABLE = "TF_ENABLE_ONEDNN_OPTS"

_ON_BY_DEFAULT = {"avx512_vnni", "avx512_bf16", "avx_vnni", "amx_tile", "amx_int8", "amx_bf16"}
_CPU_INFO = Path("/proc/cpuinfo")
# The pool grows as it is needed, but by default only to 64 GiB.
_NO_LIMIT_MB = 2**30


def turn_on() -> None:
    """Sets the variable on an x86 processor, unless the user has, or it is too late."""
    if platform.machine() in ("x86_64", "AMD64") and "tensorflow" not in sys.modules:
        os.environ.setdefault(VARIABLE, "1")


def pool_memory() -> None:
    """Has TensorFlow reuse its buffers without oneDNN too, unless the user has chosen otherwise.

    The C library returns large buffers to the system, so each step would fault them in afresh.
    """
    if os.environ.get(VARIABLE) != "1":
        os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "1")
        os.environ.setdefault("TF_CPU_BFC_MEM_LIMIT_IN_MB", str(_NO_LIMIT_MB))


@functools.cache
def advise() -> None:
    """Says once that the kernels are off, if that is for the order of the imports alone."""
    if VARIABLE in os.environ or platform.machine() != "x86_64" or not _CPU_INFO.exists():
        return
    if _ON_BY_DEFAULT.isdisjoint(_CPU_INFO.read_text().split()):
        logging.getLogger("tfq_qcnn").warning(
            "Batches of this size run about a third faster with TensorFlow's oneDNN kernels. To "
            f"get them, import tfq_qcnn before tensorflow. {VARIABLE}=0 ends this notice."
        )
