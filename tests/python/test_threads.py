"""The pool, and hosts that do unusual things to threads and signals."""

import os
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import assert_close, draw, formula
from signals import additions_when_interrupted

import normops
from normops._threads import default_threads

LARGE = draw(2048, 1024)
PRELUDE = """
import atexit, os, signal, sys, threading, numpy, normops
x = numpy.random.default_rng(0).random((2048, 1024), numpy.float32)
normops.set_num_threads(1)
expected = normops.rms_norm(x)
normops.set_num_threads(2)
def agrees(): return bool((normops.rms_norm(x) == expected).all())
def threads(): return len(os.listdir("/proc/self/task"))
"""

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, fork or timers")
FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


@pytest.fixture(autouse=True)
def restore_threads():
    threads = normops.get_num_threads()
    yield
    normops.set_num_threads(threads)


def output_of(script, **variables):
    command = [sys.executable, "-W", "error", "-c", script]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    done = subprocess.run(
        command, stdin=subprocess.PIPE, capture_output=True, text=True, timeout=300, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_omp_num_threads_is_read_on_import():
    script = "import normops; print(normops.get_num_threads())"
    assert output_of(script, OMP_NUM_THREADS="1") == "1\n"


V1, V2 = "3:memory:/a\n2:cpuacct,cpu:/pod/box\n0::/", "0::/pod/box"


def v1(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("expected", "variable", "cgroup", "files"),
    [
        (16, "", None, {}),
        (3, " 3", None, {}),
        (4, "4,2", None, {}),
        (16, "64", None, {}),
        (16, "0", None, {}),
        (16, "many", None, {}),
        (1, "", V2, {"pod/box/cpu.max": "100000 100000"}),
        (1, "", V2, {"pod/box/cpu.max": "20000 100000"}),
        (3, "8", V2, {"pod/box/cpu.max": "125000 50000"}),
        (2, "2", V2, {"pod/box/cpu.max": "400000 100000"}),
        (2, "", V2, {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "200000 100000"}),
        (16, "", V2, {"pod/box/cpu.max": "1 0", "pod/other/cpu.max": "100000 100000"}),
        (5, "", "0::/", {"cpu.max": "500000 100000"}),
        (2, "", V1, v1("pod/box", 200000) | v1("pod", -1)),
        (4, "", V1, v1(".", 400000)),
        (16, "", V1, v1("pod/box", -1) | v1("a", 100000)),
        (16, "", "nonsense", {}),
    ],
)
def test_default_is_the_strictest_limit(expected, variable, cgroup, files, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": cgroup} if cgroup else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert default_threads(tmp_path) == expected


def test_threads_change_no_bit():
    normops.set_num_threads(1)
    expected = normops.layer_norm(LARGE)
    assert_close(expected[::100], formula("layer", LARGE[::100]))
    for threads in 2, 3, 5000:
        normops.set_num_threads(threads)
        assert normops.get_num_threads() == threads
        np.testing.assert_array_equal(normops.layer_norm(LARGE), expected)


@on_linux
def test_threads_start_only_when_wanted_and_do_work():
    script = """
before = set(os.listdir("/proc/self/task"))
normops.set_num_threads(3)
normops.rms_norm(x[:512])
print(threads() - len(before), agrees(), threads() - len(before), threading.active_count())

# A helper's first task that touches a new result takes a page fault.
def faults(thread):
    with open(f"/proc/self/task/{thread}/stat") as stat:
        return int(stat.read().rpartition(")")[2].split()[7])
import mmap
helpers = set(os.listdir("/proc/self/task")) - before
idle = sum(map(faults, helpers)) + 50
def helped():
    normops.rms_norm(x, out=numpy.frombuffer(mmap.mmap(-1, x.nbytes), x.dtype).reshape(x.shape))
    return sum(map(faults, helpers)) > idle
print(any(helped() for _ in range(2000)))
normops.set_num_threads(1)
print(threads() - len(before))
"""
    assert output_of(PRELUDE + script) == "0 True 2 1\nTrue\n0\n"


def test_concurrent_callers_and_resizing():
    expected = normops.rms_norm(LARGE)

    def agrees(turn):
        normops.set_num_threads(1 + turn % 4)
        return np.array_equal(normops.rms_norm(LARGE), expected)

    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(agrees, range(40)))


@pytest.mark.skipif(FREE_THREADED, reason="there is no GIL")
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


@pytest.mark.skipif(not FREE_THREADED, reason="needs a free-threaded Python")
def test_leaves_the_gil_off():
    assert output_of(PRELUDE + "print(agrees(), sys._is_gil_enabled())") == "True False\n"


def test_no_python_code_runs_inside_a_call():
    normops.set_num_threads(1)
    normops.set_num_threads(2)
    entered, out = [], np.empty_like(LARGE)
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code.co_name))
    try:
        normops.rms_norm(LARGE, out=out)
    finally:
        sys.setprofile(None)
    assert entered == ["rms_norm"]


def test_under_gevent():
    pytest.importorskip("gevent")
    script = """
from gevent import monkey
monkey.patch_all()
import time, numpy, normops
normops.set_num_threads(2)
for _ in range(3):
    time.sleep(0.01)
    print(*numpy.unique(normops.l2_norm(numpy.ones((1024, 1024), numpy.float32))))
"""
    assert output_of(script) == "0.03125\n" * 3


@on_linux
def test_interrupts_at_random_moments():
    script = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
raised, out = 0, numpy.empty_like(x)
for delay in numpy.random.default_rng(0).uniform(1e-5, 1e-3, 500):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        for _ in range(1000):
            normops.rms_norm(x[:1024], out=out[:1024])
    except KeyboardInterrupt:
        raised += 1
print(raised, agrees())
"""
    assert output_of(PRELUDE + script) == "500 True\n"


@on_linux
@pytest.mark.parametrize("options", [{}, {"unrounded_sum": True}], ids=["short way", "long way"])
def test_a_handler_s_error_never_repeats_the_add(options):
    normops.set_num_threads(2)
    assert additions_when_interrupted(np.asarray, **options) == 1


@on_linux
def test_after_fork():
    """From 3.12 on, Python warns of a fork with other threads alive."""
    script = """
alone = threads()
os.register_at_fork(after_in_parent=lambda: print(threads() - alone, end=" ", flush=True))
agrees()
child = os.fork()
good = agrees() and threads() == alone + 1
if not child:
    os._exit(not good)
print(good, os.waitpid(child, 0)[1])
"""
    assert output_of(PRELUDE + script) == "0 True 0\n"


@on_linux
def test_fork_during_another_thread_s_call():
    script = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
stop = threading.Event()
def keep_calling():
    while not stop.is_set():
        normops.rms_norm(x)
caller = threading.Thread(target=keep_calling)
caller.start()
statuses = set()
for _ in range(10):
    child = os.fork()
    if not child:
        good = agrees() and threads() == 2
        normops.set_num_threads(1)
        os._exit(not good)
    statuses.add(os.waitpid(child, 0)[1])
stop.set()
print(statuses)
"""
    assert output_of(PRELUDE + script) == "{0}\n"


def test_leaves_the_host_s_stack_size_alone():
    script = "threading.stack_size(1 << 20); print(agrees(), threading.stack_size())"
    assert output_of(PRELUDE + script) == "True 1048576\n"


def test_while_python_exits():
    assert output_of(PRELUDE + "atexit.register(lambda: print(agrees()))") == "True\n"


def test_first_import_after_the_main_thread_has_ended():
    script = f"""
import threading
def late():
    threading.main_thread().join()
    exec({PRELUDE + "print(agrees())"!r}, {{}})
threading.Thread(target=late).start()
"""
    assert output_of(script) == "True\n"


def test_does_not_import_torch():
    assert output_of(PRELUDE + "print('torch' in sys.modules)") == "False\n"
