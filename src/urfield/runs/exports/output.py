"""The files of one export, which replace nothing and appear together or not at all."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedRandom
from pathlib import Path
from typing import NamedTuple

from urfield.errors import InputError
from urfield.runs.files import atomically


class Exported(NamedTuple):
    files: list[Path]
    notes: list[str]
    """What the user should know before using them."""


def beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)


def require_new(*paths: Path) -> None:
    if taken := [path for path in paths if path.exists() or path.is_symlink()]:
        raise InputError(f"{taken[0]} exists already. Give another name to -o, or remove it.")
    folder = next(parent for parent in paths[0].absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"{paths[0]} cannot be written, as {folder} is a file. Give another path.")


@contextmanager
def new_files(*paths: Path) -> Iterator[list[BufferedRandom]]:
    """An open stream for each path, all in one folder."""
    require_new(*paths)
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        temporaries = [stack.enter_context(atomically(path)) for path in paths]
        yield [stack.enter_context(path.open("w+b")) for path in temporaries]
