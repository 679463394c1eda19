import os
import signal
import subprocess
import sys
from itertools import count, islice

import psutil
import pytest

from mirkdd import InputError, MirkddError
from mirkdd.parallel.workers import batch_by_weight, map_in_workers

SCRIPT_WITHOUT_MAIN_GUARD = """
import signal, time
from {module} import {function}

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore it
try:
    for _ in {function}(lambda seconds: time.sleep(seconds), [0, 0, 600, 600], workers=2):
        print("working", flush=True)
except KeyboardInterrupt:
    print("stopped")
"""


def test_map_in_workers_preserves_order_and_limits_prefetch():
    tasks = count()
    results = map_in_workers(lambda n: (n * n, os.getpid(), os.environ["OPENBLAS_NUM_THREADS"]), tasks, workers=2)
    squares, process_ids, thread_limits = zip(*islice(results, 20), strict=True)
    results.close()
    assert squares == tuple(n * n for n in range(20))
    assert os.getpid() not in process_ids
    assert set(thread_limits) == {"1"}
    assert next(tasks) <= 30


def test_map_in_workers_runs_small_jobs_in_process():
    assert list(map_in_workers(lambda _: os.getpid(), [1])) == [os.getpid()]
    assert list(map_in_workers(lambda _: os.getpid(), [1, 2], workers=1)) == [os.getpid()] * 2


def test_map_in_workers_propagates_failures():
    with pytest.raises(ZeroDivisionError):
        list(map_in_workers(lambda n: 1 / n, [1, 0], workers=2))
    with pytest.raises(MirkddError, match="worker process died"):
        list(map_in_workers(os._exit, [1, 1], workers=2))
    with pytest.raises(InputError, match="1 or more"):
        list(map_in_workers(abs, [1], workers=0))


@pytest.mark.parametrize("send_sigint", [True, False])
def test_workers_exit_with_parent(tmp_path, send_sigint):
    script = SCRIPT_WITHOUT_MAIN_GUARD.format(module=map_in_workers.__module__, function=map_in_workers.__name__)
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as parent:
        assert parent.stdout.readline() == "working\n"
        assert len(psutil.Process(parent.pid).children()) >= 2
        if send_sigint:
            os.killpg(parent.pid, signal.SIGINT)
        else:
            parent.kill()
        remaining_output, _ = parent.communicate(timeout=30)  # the workers hold the pipe open until they exit
    assert ("stopped" in remaining_output) == send_sigint


def test_batch_by_weight_does_not_read_ahead():
    items = iter([1, 2, 9, 3, 1, 1])
    batch_iterator = batch_by_weight(items, float, 3)
    assert (next(batch_iterator), next(items), list(batch_iterator)) == ([1, 2], 9, [[3], [1, 1]])
