"""A promise to read settings with no secret manager, whichever code asks for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SEALED = ContextVar("sealed", default=False)


@contextmanager
def sealed() -> Iterator[None]:
    """Connections that this thread loads meanwhile serve for questions, and cannot sign in."""
    token = _SEALED.set(True)
    try:
        yield
    finally:
        _SEALED.reset(token)


def is_sealed() -> bool:
    return _SEALED.get()
