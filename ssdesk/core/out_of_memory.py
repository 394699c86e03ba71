"""Recognition of allocation failures, which libraries report under many exception types."""

import errno
import mmap
import re
import traceback
from functools import cache

from ssdesk.core.errors import UserError

_ALLOCATION_FAILURE = re.compile(
    r"can't start new thread|can't allocate (read )?lock"  # CPython
    r"|C error: out of memory"  # pandas' parser
    r"|failed to map segment|cannot map zero-fill pages|cannot allocate memory(?! in static TLS)"
    r"|std::bad_alloc",
    re.IGNORECASE,
)
_MIN_FREE_BYTES = 4 << 20


class OutOfMemoryError(UserError):
    """An allocation failure, as the GUI and the CLI report it."""


def can_allocate(byte_count: int) -> bool:
    """Probe for `byte_count` bytes of address space, without touching a page."""
    try:
        mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY).close()
    except OSError, MemoryError:
        return False
    return True


def require_memory(byte_count: int, purpose: str) -> None:
    """Guard native code that ends the process, instead of raising, when an allocation fails."""
    if not can_allocate(byte_count):
        raise MemoryError(f"{byte_count >> 20} MiB are required for {purpose}")


@cache
def raise_malloc_trim_threshold() -> None:
    """glibc returns freed memory to the kernel at once, so blockwise jobs keep page-faulting.

    Its threshold is twice the largest block yet freed, for blocks up to 32 MB: see mallopt(3).
    """
    bytes(31 << 20)


def convert_memory_error(error: BaseException) -> OutOfMemoryError | None:
    """Return the error to report if `error` or a cause of it is an allocation failure.

    On a match, the locals of the failed frames are released: they hold the large arrays.
    """
    if isinstance(error, OutOfMemoryError):
        return error
    failure: BaseException | None = error
    while failure is not None and not isinstance(failure, UserError):
        if _is_allocation_failure(failure):
            traceback.clear_frames(error.__traceback__)
            traceback.clear_frames(failure.__traceback__)
            detail = str(failure).strip().rpartition("\n")[2].rstrip(".")
            return OutOfMemoryError(
                f"There is not enough memory{f' ({detail})' if detail else ''}.",
                "Close other programs, raise the memory limit, or use fewer rows or columns.",
            )
        failure = failure.__cause__
    return None


def _is_allocation_failure(error: BaseException) -> bool:
    # Libraries also swallow the failure and raise something unrelated, such as "unknown encoding".
    if isinstance(error, MemoryError) or not can_allocate(_MIN_FREE_BYTES):
        return True
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno == errno.ENOMEM
    is_candidate = isinstance(error, RuntimeError | ImportError | OSError | ValueError)
    return is_candidate and _ALLOCATION_FAILURE.search(str(error)) is not None
