"""One row for each chain on standard error; in a log file, a line now and then."""

import time
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from urfield.runs.recorder import Recorder

_LOG_SECONDS = 30.0


class ProgressRows:
    def __init__(self, chains: Sequence[Recorder], notes: Sequence[str], *, shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
        self._live = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._display = Progress(
            TextColumn("{task.description}"),
            BarColumn(bar_width=12),
            TextColumn("{task.fields[status]}"),
            console=self._console,
            disable=not self._live,
            refresh_per_second=2,
        )
        self._tasks = {
            chain: self._display.add_task(f"chain {number}", status="compiling")
            for number, chain in enumerate(chains, start=1)
        }
        # When each recent step ended, its gradients and its acceptance.
        self._recent = {chain: deque(maxlen=20) for chain in chains}
        self._logged = dict.fromkeys(chains, -_LOG_SECONDS)
        self._end = 0
        for note in notes:
            self._console.print(note)

    def __enter__(self) -> Self:
        self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._display.stop()

    def aim(self, end: int) -> None:
        """Chains now run to iteration `end`."""
        self._end = end
        for chain, task in self._tasks.items():
            done = {"status": f"{chain.draws} draws"} if chain.iteration >= end else {}
            self._display.update(task, total=end, completed=chain.iteration, **done)

    def update(self, chain: Recorder) -> None:
        """The chain has taken a step."""
        assert chain.latest is not None
        now = time.monotonic()
        self._recent[chain].append((now, chain.latest.gradients, chain.latest.acceptance))
        task, status = self._tasks[chain], self._status(chain)
        self._display.update(task, completed=chain.iteration, status=status)
        due = now - self._logged[chain] >= _LOG_SECONDS or chain.iteration == self._end
        if due and not self._live:
            self._logged[chain] = now
            self._console.print(f"chain {task + 1}  {status}", soft_wrap=True)

    def _status(self, chain: Recorder) -> str:
        times, gradients, acceptances = zip(*self._recent[chain], strict=True)
        warmup = chain.sampler.warmup
        if chain.iteration <= warmup:
            place = f"warm-up {chain.iteration}/{warmup}"
        else:
            place = f"draw {chain.draws}/{self._end - warmup}"
        left = "-:--:--"
        if len(times) > 2:
            pace = (times[-1] - times[1]) / sum(gradients[2:])
            planned = chain.sampler.planned_gradients(
                range(chain.iteration, self._end), chain.chain.tuning
            )
            left = timedelta(seconds=round(pace * planned))
        return (
            f"{place:<15} accept {sum(acceptances) / len(acceptances):.2f}  "
            f"diverged {chain.divergences}  {left} left"
        )
