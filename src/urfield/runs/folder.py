"""The run folder: what is in it, and the order of writes that lets it survive a crash.

A file is written under a temporary name, synced and renamed. A chain's checkpoint goes last and
lists the segments that count, so whatever a crash leaves beyond it is ignored.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import filelock
import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from urfield.errors import InputError, about
from urfield.runs.config import as_data, as_yaml, fingerprint, load_document
from urfield.runs.dataset import Dataset
from urfield.runs.files import PARTIAL, open_arrays, require_folder, write_arrays, write_text
from urfield.runs.schema import Config
from urfield.runs.sections import Document

FORMAT_VERSION = 1
_MANIFEST, _LOCK = "run.json", ".lock"
_GALAXIES = "run"
_MOST_CHANGES = 4


def folder_kind(path: str | os.PathLike[str]) -> str:
    """The command that wrote a folder: `run`, or one such as `cmb spectrum`."""
    return RunFolder(path).any_manifest().get("kind", _GALAXIES)


class RunFolder:
    """The folder of the command `kind`. That of another command is refused."""

    def __init__(self, path: str | os.PathLike[str], kind: str = _GALAXIES) -> None:
        self.path, self.kind = Path(path).expanduser(), kind
        self.config_file = self.path / "config.yaml"
        self.data_file = self.path / "data.h5"
        self.layout_file = self.path / "layout.json"

    @classmethod
    def opened(cls, path: str | os.PathLike[str], kind: str = _GALAXIES) -> Self:
        """A folder that has something to read."""
        folder = cls(path, kind)
        folder.manifest()
        if not folder.started:
            raise InputError(
                f"`urfield {kind}` has saved nothing yet in {folder.path}. Wait for it or, if it "
                "has stopped, run it again."
            )
        return folder

    def require_usable(self) -> None:
        """Refuse a path that holds something other than a run."""
        require_folder(self.path)
        contents = {entry.name for entry in self.path.iterdir()} if self.path.exists() else set()
        if _MANIFEST not in contents and contents - {_LOCK, _MANIFEST + PARTIAL}:
            raise InputError(
                f"{self.path} holds other files, and no run. Give a new or empty folder instead."
            )
        if _MANIFEST in contents:
            self.manifest()

    @contextmanager
    def claim(self, config: Config | Document) -> Iterator[None]:
        """Hold the folder, as its only writer, for a new run or for more of the same run."""
        self.require_usable()
        with about(config.source):
            wanted = json.loads(json.dumps(fingerprint(config)))
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / _LOCK)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"Another process is running in {self.path}. Wait for it, or stop it first."
            ) from None
        try:
            if (self.path / _MANIFEST).exists():
                self._require_same(wanted)
            else:
                manifest = {
                    "format": FORMAT_VERSION,
                    "urfield": version("urfield"),
                    "kind": self.kind,
                    "inputs": wanted,
                }
                write_text(self.path / _MANIFEST, json.dumps(manifest, indent=1))
            write_text(self.config_file, as_yaml(as_data(config)))
            yield
        finally:
            lock.release()

    def _require_same(self, wanted: Mapping[str, Any]) -> None:
        found = self.manifest()["inputs"]
        changes = [
            f"the contents of {key} changed"
            if "sha256" in f"{found.get(key)} {wanted.get(key)}"
            else f"{key} was {found.get(key, 'not set')} and is now {wanted.get(key, 'not set')}"
            for key in found | wanted
            if found.get(key) != wanted.get(key)
        ]
        if (more := len(changes) - _MOST_CHANGES) > 1:
            changes[_MOST_CHANGES:] = [f"and {more} more keys differ"]
        if changes:
            free = "Only `sampler.draws`, `target_ess` and `shards` may change. "
            raise InputError(
                f"{self.path} holds a different run: {'; '.join(changes)}. "
                f"{free if 'sampler.chains' in wanted else ''}Undo that, or give a new folder."
            )

    def manifest(self) -> dict[str, Any]:
        manifest = self.any_manifest()
        if (found := manifest.get("kind", _GALAXIES)) != self.kind:
            raise InputError(
                f"{self.path} was written by `urfield {found}`, and this needs a folder of "
                f"`urfield {self.kind}`. Give another folder."
            )
        return manifest

    def any_manifest(self) -> dict[str, Any]:
        if not (self.path / _MANIFEST).is_file():
            fault = "holds no run" if self.path.is_dir() else "is not a folder, so it holds no run"
            raise InputError(
                f"{self.path} {fault}. Give the folder that `urfield {self.kind} -o` wrote."
            )
        manifest = _read_json(self.path / _MANIFEST)
        if not isinstance(manifest, dict) or not {"format", "urfield"} <= manifest.keys():
            raise InputError(
                f"{self.path} holds no run: its {_MANIFEST} is not urfield's. Give another folder."
            )
        if manifest["format"] > FORMAT_VERSION:
            raise InputError(
                f"{self.path} was written by urfield {manifest['urfield']}, in a newer format. "
                "Upgrade urfield to open it."
            )
        return manifest

    @property
    def started(self) -> bool:
        """Whether the files that do not change are all there. The layout is the last of them."""
        return self.layout_file.exists()

    def start(self, dataset: Dataset, layout: Mapping[str, Any]) -> None:
        dataset.save(self.data_file)
        self.write_layout(layout)

    def write_layout(self, layout: Mapping[str, Any]) -> None:
        write_text(self.layout_file, json.dumps(layout, indent=1))

    def config(self) -> Config:
        config, started = self.document(Config), self.manifest()["inputs"]
        # These say how to read the chains. They come last, so a file cut short has lost them.
        for key, value in config.sampler:
            if (was := started.get(f"sampler.{key}", value)) != value:
                raise InputError(
                    f"{self.config_file}: the run has sampler.{key} = {was}, not {value}. "
                    f"{self._rewrite}"
                )
        return config

    def document[Schema: BaseModel](self, schema: type[Schema]) -> Schema:
        """The stored configuration, of any kind."""
        try:
            return load_document(schema, self.config_file, stored=True)
        except InputError as error:
            raise InputError(f"{error}\n{self._rewrite}") from None

    @property
    def _rewrite(self) -> str:
        return (
            f"This copy was edited or damaged. `urfield {self.kind}`, with the original "
            "configuration and this folder, writes it again."
        )

    def layout(self) -> dict[str, Any]:
        """What the columns of the segments mean."""
        return _read_json(self.layout_file)

    def chain(self, number: int) -> ChainFolder:
        return ChainFolder(self.path / f"chain-{number + 1}")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from None


class ChainFolder:
    """Immutable segments of consecutive iterations, and the checkpoint that lists them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint_file = path / "checkpoint.h5"
        self._remedy = (
            f"Restore it from a copy, or delete {path}: the run then draws that chain again."
        )

    def _segment_file(self, first: int) -> Path:
        return self.path / f"segment-{first:08d}.h5"

    def commit(
        self, segments: Sequence[int], rows: Mapping[str, Any], checkpoint: Mapping[str, Any]
    ) -> None:
        """Add `rows` as the last of `segments`, which are given by their first iterations."""
        self.path.mkdir(exist_ok=True)
        self._write(self._segment_file(segments[-1]), rows)
        self._write(self.checkpoint_file, {**checkpoint, "segments": segments})

    def _write(self, path: Path, arrays: Mapping[str, Any]) -> None:
        write_arrays(path, arrays)

    def checkpoint(self, *names: str) -> dict[str, NDArray]:
        """The arrays under the given names or groups, or all; none before the first commit."""
        if not self.checkpoint_file.exists():
            return {}
        with open_arrays(self.checkpoint_file, self._remedy) as file:
            return _arrays(file, names)

    def segments(self, firsts: Sequence[int], *names: str) -> Iterator[dict[str, NDArray]]:
        """One segment at a time, with those of the named columns or groups that it holds."""
        for first in firsts:
            with open_arrays(self._segment_file(first), self._remedy) as file:
                yield _arrays(file, names)

    def columns(self, firsts: Sequence[int], *names: str) -> dict[str, NDArray]:
        """The named columns or groups, joined over the segments."""
        parts: dict[str, list[NDArray]] = {}
        for segment in self.segments(firsts, *names):
            for name, rows in segment.items():
                parts.setdefault(name, []).append(rows)
        return {name: np.concatenate(rows) for name, rows in parts.items()}


def _arrays(group: Any, names: Sequence[str]) -> dict[str, NDArray]:
    """Each object is opened once: a long run has thousands of segments."""
    arrays = {}
    for name in names or group:
        if names and name not in group:
            continue
        if isinstance(item := group[name], h5py.Group):
            arrays |= {f"{name}/{key}": array for key, array in _arrays(item, ()).items()}
        else:
            arrays[name] = item[()]
    return arrays
