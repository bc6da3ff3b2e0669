"""Arrays that are slow to compute, kept on disk under a digest of what decides them."""

import contextlib
import hashlib
import os
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def cache_folder() -> Path:
    """`URFIELD_CACHE`, or else `urfield` in the user's cache. Any file in it may be deleted."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "urfield")
    return Path(os.environ.get("URFIELD_CACHE") or users).expanduser()


def cached(name: str, key: object, compute: Callable[[], Arrays]) -> Arrays:
    """What `compute` returned for this name and `repr(key)`. Change the name with the method."""
    path = cache_folder() / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.npz"
    with (
        contextlib.suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),
        path.open("rb") as stream,
    ):
        return dict(np.load(stream))
    arrays = compute()
    partial = path.with_name(f"{path.stem}-{uuid.uuid4().hex}.partial")
    # A cache that is full or read-only, as on many compute nodes, costs only time.
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                np.savez(stream, allow_pickle=False, **arrays)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return arrays
