"""Keeping the memory of large frames from piling up in the C library's heap."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_MMAP_THRESHOLD = -3  # the option of mallopt
_FRAME_BYTES = 2**22
_USUAL_BYTES = 2**25  # to which glibc raises the threshold by itself, once large blocks have been freed


@contextmanager
def returning_large_blocks() -> Iterator[None]:
    """A context in which a freed frame goes straight back to the system.

    glibc keeps freed blocks of up to 32 MB, and seldom finds that torch's next aligned one fits in their place.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc_trim(0)
    libc.mallopt(_MMAP_THRESHOLD, _FRAME_BYTES)
    try:
        yield
    finally:
        libc.mallopt(_MMAP_THRESHOLD, _USUAL_BYTES)
