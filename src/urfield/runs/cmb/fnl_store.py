"""A Monte Carlo on disk, which any number of processes may work on together."""

from pathlib import Path

import filelock
from rich.console import Console
from rich.progress import Progress

from urfield.cmb.cache import Arrays
from urfield.cmb.fnl.store import Tasks
from urfield.runs.files import open_arrays, write_arrays


class FolderStore:
    """Each piece is one file, whole or absent. A process locks the piece that it is computing."""

    def __init__(self, path: Path, console: Console) -> None:
        self.path, self._console = path, console

    def _file(self, name: str) -> Path:
        return self.path / f"{name}.h5"

    def __getitem__(self, name: str, /) -> Arrays:
        with open_arrays(self._file(name), "Delete it, and it will be computed again.") as file:
            return {key: file[key][()] for key in file}

    def complete(self, tasks: Tasks, label: str) -> None:
        missing = [name for name in tasks if not self._file(name).exists()]
        if not missing:
            return
        with Progress(console=self._console) as progress:
            bar = progress.add_task(label, total=len(tasks), completed=len(tasks) - len(missing))
            # The second pass waits for other processes, and takes over from any that has died.
            for wait in (False, True):
                for name in list(missing):
                    if self._do(name, tasks, wait):
                        missing.remove(name)
                        progress.advance(bar)

    def _do(self, name: str, tasks: Tasks, wait: bool) -> bool:
        path = self._file(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(path.with_suffix(".lock"), blocking=wait):
                if not path.exists():
                    write_arrays(path, tasks[name]())
        except filelock.Timeout:
            return False
        return True
