import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import draw

import normops

LARGE = draw(2048, 1024)
PRELUDE = """
import atexit, os, numpy, normops
x = numpy.random.default_rng(0).random((2048, 1024), numpy.float32)
normops.set_num_threads(2)
expected = normops.rms_norm(x)
def agrees(): return bool((normops.rms_norm(x) == expected).all())
"""


@pytest.fixture(autouse=True)
def restore_threads():
    threads = normops.get_num_threads()
    yield
    normops.set_num_threads(threads)


def pool_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("normops")]


def output_of(script):
    command = [sys.executable, "-W", "error", "-c", PRELUDE + script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return done.stdout + done.stderr


def test_default_is_every_core():
    assert normops.get_num_threads() == len(os.sched_getaffinity(0))


def test_threads_start_only_when_wanted_and_change_no_bit():
    normops.set_num_threads(1)
    expected = normops.layer_norm(LARGE)
    normops.set_num_threads(3)
    normops.layer_norm(LARGE[:4])
    assert not pool_threads()
    np.testing.assert_array_equal(normops.layer_norm(LARGE), expected)
    assert 1 <= len(pool_threads()) <= 2


def test_concurrent_callers_and_resizing():
    expected = normops.rms_norm(LARGE)

    def agrees(turn):
        normops.set_num_threads(1 + turn % 4)
        return np.array_equal(normops.rms_norm(LARGE), expected)

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(agrees, range(40)))


def test_releases_the_gil():
    """With so long a switch interval, the other thread can run only inside a call."""
    normops.set_num_threads(1)
    go, ran, out = threading.Lock(), [], np.empty_like(LARGE)
    go.acquire()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        threading.Thread(target=lambda: ran.append(go.acquire())).start()
        go.release()
        for _ in range(5000):
            normops.rms_norm(LARGE, out=out)
            if ran:
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)


def test_after_fork():
    script = """
import threading
child = os.fork()
good = agrees() and threading.active_count() == 2
if not child:
    os._exit(not good)
print(good, os.waitpid(child, 0)[1])
"""
    assert output_of(script) == "True 0\n"


def test_while_python_exits():
    assert output_of("atexit.register(lambda: print(agrees()))") == "True\n"


def test_does_not_import_torch():
    assert output_of("import sys; print('torch' in sys.modules)") == "False\n"
