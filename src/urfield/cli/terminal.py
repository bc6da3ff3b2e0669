"""The arguments that commands share, and how they print and stop."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from urfield.errors import Stopped

ConfigFile = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML configuration.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
Out = Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="The folder to write.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0, help="Chooses the mock universe.")]


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.as_json(), indent=1, allow_nan=False) if as_json else result)


@contextmanager
def stoppable() -> Iterator[None]:
    """Ctrl-C ends the process at once, even in compiled code, unless the driver notes it."""
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    except Stopped as stop:
        # Typer would take this for any KeyboardInterrupt, and drop its message and status.
        fail(str(stop), 128 + stop.signal_number)
    finally:
        signal.signal(signal.SIGINT, previous)


def fail(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
