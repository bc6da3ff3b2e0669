import errno
import logging
import os
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import jax
import numpy as np
import pytest

import urfield
from urfield.errors import InputError, Stopped
from urfield.runs import journal, progress, recorder, stopping
from urfield.runs.folder import RunFolder


def run(config, out):
    return urfield.run(config, out, progress=False)


def doomed(config, out, how, iteration=-1, delay=0.0):
    command = [sys.executable, Path(__file__).with_name("doomed.py"), config, out, how]
    return subprocess.run(
        [*command, str(iteration), str(delay)], capture_output=True, text=True, timeout=300
    )


def saved_iterations(out):
    return [int(RunFolder(out).chain(n).checkpoint().get("iteration", 0)) for n in range(2)]


@pytest.fixture
def before_step(monkeypatch):
    """Have `action(chain)` called before the given iterations of the first chain."""

    def install(iterations, action):
        advance, pending = recorder.Recorder.advance, set(iterations)

        def watched(chain):
            if chain.seed[1] == 0 and chain.iteration in pending:
                pending.remove(chain.iteration)
                action(chain)
            advance(chain)

        monkeypatch.setattr(recorder.Recorder, "advance", watched)

    return install


@pytest.fixture
def saving_every_step(monkeypatch):
    monkeypatch.setattr(journal, "SAVE_SECONDS", 0.0)
    monkeypatch.setattr(journal, "_SAVING_SHARE", 1e9)


def test_a_run_killed_again_and_again_resumes_to_the_unbroken_one(
    mock_file, unbroken, assert_same, tmp_path
):
    random = np.random.default_rng(1)
    deaths = [
        ("timer", random.integers(4, 8), range(1, 20)),
        ("checkpoint.h5.partial", random.integers(13, 16), range(1, 20)),
        ("timer", random.integers(26, 30), range(21, 44)),
    ]
    for how, iteration, phase in deaths:
        before = saved_iterations(tmp_path)
        child = doomed(mock_file, tmp_path, how, iteration, random.uniform(0, 0.05))
        assert child.returncode == -signal.SIGKILL, child.stderr
        after = saved_iterations(tmp_path)
        assert max(after) in phase
        assert max(after) > max(before) and min(np.subtract(after, before)) >= 0
        assert how == "timer" or list(tmp_path.glob(f"chain-*/{how}"))
        assert not urfield.summarize(tmp_path).converged
    assert_same(run(mock_file, tmp_path), unbroken)
    assert not list(tmp_path.rglob("*.partial"))


def test_a_second_ctrl_c_does_not_wait_for_a_step_that_hangs(
    mock_file, config, unbroken, assert_same, tmp_path
):
    config["sampler"]["draws"] = 5
    run(config, tmp_path)
    child = doomed(mock_file, tmp_path, "ctrl-c twice", 25)
    assert child.returncode == -signal.SIGINT
    assert "Stopping after this step" in child.stderr and "Traceback" not in child.stderr
    assert_same(run(mock_file, tmp_path), unbroken)


def test_from_python_a_second_ctrl_c_abandons_the_step_and_it_writes_nothing(
    config, unbroken, assert_same, tmp_path, before_step, monkeypatch, saving_every_step
):
    noted, release, threads = threading.Event(), threading.Event(), []
    monkeypatch.setattr(progress.ProgressRows, "stopping", lambda _: noted.set())

    def hang(_):
        threads.append(threading.current_thread())
        os.kill(os.getpid(), signal.SIGINT)
        noted.wait(60)
        os.kill(os.getpid(), signal.SIGINT)
        release.wait(60)

    before_step([25], hang)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt) as caught:
        run(config, tmp_path)
    signal.signal(signal.SIGINT, previous)
    assert not isinstance(caught.value, Stopped) and threads[0].is_alive()
    release.set()
    threads[0].join()
    assert saved_iterations(tmp_path)[0] == 25
    assert_same(run(config, tmp_path), unbroken)


@pytest.mark.parametrize("file", ["run.json.partial", "data.h5.partial"])
def test_a_kill_before_the_first_checkpoint_leaves_a_folder_that_starts_again(
    mock_file, unbroken, assert_same, tmp_path, file
):
    assert doomed(mock_file, tmp_path, file).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match=r"holds no run|saved nothing yet"):
        urfield.summarize(tmp_path)
    assert_same(run(mock_file, tmp_path), unbroken)


@pytest.mark.parametrize(("number", "iteration"), [(signal.SIGTERM, 10), (signal.SIGINT, 30)])
def test_a_signal_keeps_every_step_taken(
    config, unbroken, assert_same, tmp_path, before_step, number, iteration
):
    handler = signal.getsignal(number)
    before_step([iteration], lambda _: os.kill(os.getpid(), number))
    with pytest.raises(Stopped) as caught:
        run(config, tmp_path)
    assert caught.value.signal_number == number
    assert signal.getsignal(number) == handler
    assert iteration < saved_iterations(tmp_path)[0] < 44
    assert_same(run(config, tmp_path), unbroken)


@pytest.mark.parametrize(("room", "file"), [(3000, "segment"), (40_000, "checkpoint")])
def test_a_full_disk_loses_nothing_that_was_saved(
    config, unbroken, assert_same, tmp_path, before_step, saving_every_step, room, file
):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    before_step([30], lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1])))
    try:
        with pytest.raises(OSError) as caught:
            run(config, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and file in caught.value.filename
    assert saved_iterations(tmp_path)[0] == 30
    assert not list(tmp_path.rglob("*.partial"))
    assert_same(run(config, tmp_path), unbroken)


def test_a_moved_folder_takes_more_draws_and_compiles_nothing_for_them(
    config, unbroken, assert_same, tmp_path, caplog
):
    config["sampler"]["draws"] = 7
    run(config, tmp_path / "here")
    moved = (tmp_path / "here").rename(tmp_path / "there")
    config["sampler"]["draws"] = 24
    # The setting is global, since the chains compile in threads of their own.
    jax.config.update("jax_log_compiles", True)
    try:
        with caplog.at_level(logging.WARNING):
            result = run(config, moved)
            jax.jit(lambda control: control)(1.0)
    finally:
        jax.config.update("jax_log_compiles", False)
    compiled = [line for line in caplog.messages if line.startswith("Compiling")]
    assert len(compiled) == 1 and "lambda" in compiled[0], compiled
    assert_same(result, unbroken)
    config["sampler"]["draws"] = 3
    assert_same(run(config, moved), unbroken)


def test_nothing_compiles_between_draws(config, tmp_path, before_step, caplog):
    before_step([22], lambda _: jax.config.update("jax_log_compiles", True))
    config["sampler"] |= {"chains": 1, "seed": 5, "draws": 50}
    try:
        assert run(config, tmp_path).draws == 50
        assert jax.config.jax_log_compiles
    finally:
        jax.config.update("jax_log_compiles", False)
    assert not [line for line in caplog.messages if line.startswith("Compiling")]


def test_a_running_folder_can_be_summarised_but_not_run_in(
    config, tmp_path, before_step, saving_every_step
):
    seen = []

    def visit(_):
        seen.append(urfield.summarize(tmp_path).as_json())
        with pytest.raises(InputError, match="Another process is running"):
            run(config, tmp_path)

    before_step([0, 10, 43], visit)
    run(config, tmp_path)
    unsaved, warming, sampling = seen
    assert (unsaved["warmup_gradients"], warming["draws"], warming["gradients"]) == (0, 0, 0)
    assert warming["warmup_gradients"] > 0 and warming["converged"] is False
    assert warming["parameters"]["halos.beta"]["mean"] is None
    assert sampling["draws"] > 0 and sampling["parameters"]["halos.beta"]["mean"] > 0


def test_target_ess_stops_the_run_at_the_first_look_that_meets_it(
    config, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.0)
    config["sampler"] = {"warmup": 60, "max_gradients": 32, "target_ess": 300}
    looks, at = [], stopping.Look.at
    monkeypatch.setattr(stopping.Look, "at", lambda *a: looks.append(at(*a)) or looks[-1])
    summary = urfield.run(config, tmp_path).summary()
    assert summary.converged and min(p.ess for p in summary.parameters.values()) >= 300
    assert [look.enough for look in looks] == [False] * (len(looks) - 1) + [True]
    assert len(looks) > 1 and looks[-1].draws == summary.draws
    log = capsys.readouterr().err
    assert "draw 50/>100" in log and "of 300" in log and "0:00:00" not in log
    assert run(config, tmp_path).draws == summary.draws


def test_a_short_run_logs_nothing(config, unbroken, tmp_path, capsys):
    urfield.run(config, tmp_path)
    assert capsys.readouterr() == ("", "")
