"""What reports on waits name, advise and admit, from traces whose figures are known."""
import re

import pytest

from support.harness import reel, reel_json
from support.waits import top
from support.written_trace import CPU, HEAP, MS, OFF_CPU, SECOND, US, Frame, Trace, kernel

IN_KERNEL = [*kernel("entry_SYSCALL_64"), *kernel("__x64_sys_futex")]
QUEUED = ["main", *kernel("[run queue]")]


def blocked(callers, function=None):
    in_libc = [Frame(function, "/lib/libc.so.6")] if function else []
    return [*callers.split(";"), *in_libc, *IN_KERNEL]


def in_python(*callees):
    return [Frame("handle", "/srv/app.py", kind=7), *callees, *IN_KERNEL]


def in_java(*methods):
    return [Frame(method, "[anonymous]", kind=0) for method in methods]


def written(tmp_path, *stacks, name="a.reel", **header):
    """One thread waits in each stack in turn, for a second."""
    trace = Trace(**{"sources": OFF_CPU, **header})
    thread = trace.process(100)
    for index, stack in enumerate(stacks):
        thread.wait(index * SECOND, (index + 1) * SECOND, stack)
    return trace.write(tmp_path / name, end=SECOND)


@pytest.mark.parametrize("workers, stack, advice", [
    (2, "main;serve", "--ignore 'supervise' leaves out 1 such thread and nothing else"),
    (2, "main;supervise;spawn;serve", "--tid 101,102 keeps the others"),
    (2, "main;supervise", "--tid 101,102 keeps the others"),
    (2, "main;supervised_call", "--tid 101,102 keeps the others"),
    (13, "main;supervise;spawn;serve", ""),
])
def test_advice_on_idle_threads_spares_the_others(tmp_path, workers, stack, advice):
    trace = Trace(sources=OFF_CPU)
    master = trace.process(100)
    master.event("waiting", 0, 0, 1, 0, 0, 0, stack=blocked("main;supervise", "pause"))
    for tid in range(101, 101 + workers):
        master.thread(tid).wait(SECOND, 2 * SECOND, blocked(stack, "read"))
    path = trace.write(tmp_path / "a.reel", end=3 * SECOND)
    [note] = [text for text in top(path)["warnings"] if "never ran" in text]
    assert note.partition(": ")[2] == advice
    if advice:
        assert top(path, *advice.replace("'", "").split()[:2])["total"] == workers * SECOND


@pytest.mark.parametrize("stack, waiter, name", [
    (blocked("main.load;os.(*File).Read;internal/poll.(*FD).Read;syscall.Syscall;"
             "runtime/internal/syscall.Syscall6"), "main.load", "os.(*File).Read"),
    (blocked("main.main;shop/db.Open;net.Dial;syscall.RawSyscall6"), "shop/db.Open", "net.Dial"),
    (blocked("main.main;network.Poll;syscall.Syscall"), "network.Poll", "syscall.Syscall"),
    (blocked("runtime.schedule;runtime.stopm;runtime.notesleep;runtime.futex.abi0"),
     "runtime.stopm", "runtime.notesleep"),
    (blocked("main;sync.part.0", "fsync"), "sync.part.0", "fsync"),
    (blocked("main", "__new_sem_wait_slow64.constprop.0"), "main", "sem_wait"),
    (blocked("main", "__pthread_clockjoin_ex"), "main", "pthread_join"),
    (blocked("main;raw_call"), "raw_call", "futex"),
    (blocked("main;f;lib_PyThread;PyThread_acquire_lock_timed", "sem_wait"), "f", "a Python lock"),
    (blocked("main;f;lib_PyThread;PyThread_acquire_lock_timed;take_gil", "pthread_cond_timedwait"),
     "f", "the GIL"),
    (blocked("main;f;lib_stub;ObjectMonitor::enter(JavaThread*)", "pthread_cond_wait"),
     "f", "a Java monitor"),
    (blocked("main;f;JVM_Sleep", "pthread_cond_timedwait"), "f", "Thread.sleep"),
    (in_python(Frame("pthread_cond_timedwait", "/lib/libc.so.6")), "handle", "the GIL"),
    (in_python(Frame("pthread_cond_wait", "/lib/libc.so.6")), "handle", "the GIL"),
    (["main", Frame("syscall", "/lib/libreel-heap.so"), Frame("pass_on", "/lib/libreel-heap.so"),
      *IN_KERNEL], "main", "syscall"),
    ([*in_java("void App.run()", "Interpreter", "void jdk.internal.misc.Unsafe.park(long)"),
      Frame("Unsafe_Park", "/jdk/libjvm.so"), *IN_KERNEL], "Interpreter", "LockSupport.park"),
    (in_python(Frame("Queue.get", "/usr/lib/python3.11/queue.py", kind=7),
               Frame("sem_wait", "/lib/libc.so.6")), "handle", "Queue.get"),
])
def test_a_wait_has_the_names_that_people_know(tmp_path, stack, waiter, name):
    runtimes = [f"--wrapper={start}" for start in ("^lib_", "^Py", "^take_gil", "^Object", "^JVM")]
    row = top(written(tmp_path, stack), *runtimes)["functions"][0]
    assert (row["function"], row["self"], row["waits_in"]) == (waiter, SECOND, name)


def test_diff_ranks_the_functions_that_top_does(tmp_path):
    lock, read = blocked("main;take", "pthread_mutex_lock"), blocked("main;load", "read")
    paths = written(tmp_path, lock, read), written(tmp_path, lock, lock, lock, name="b.reel")
    rows = reel_json("diff", *paths)["functions"]
    for side, path in zip(("before", "after"), paths):
        assert {row["function"]: row[side] for row in rows if row[side]} == \
            {row["function"]: row["self"] for row in top(path)["functions"] if row["self"]}


def test_a_dominant_row_is_split_by_its_callers_and_no_row_is_empty(tmp_path):
    stacks = [blocked(f"main;{caller};WaitLatch;WaitSet", "epoll_wait")
              for caller in ["Idle"] * 18 + ["LockRow"] * 3]
    text = reel("top", written(tmp_path, *stacks, blocked("main;Read;WaitSet", "read"))).stdout
    assert re.findall(r"(\S+) s from (\w+)", text) == \
        [("18.0", "Idle"), ("3.0", "LockRow"), ("1.0", "Read")]
    assert "main" not in text and "more" not in text


def test_a_stopped_thread_and_a_title_are_shown(tmp_path):
    trace = Trace(sources=OFF_CPU)
    thread = trace.process(100, "db", title="db: writer")
    thread.wait(0, 3 * SECOND, blocked("main", "read"))
    thread.wait(3 * SECOND, 4 * SECOND, blocked("main", "read"), "stopped")
    thread.thread(101, "helper").wait(3 * SECOND, 4 * SECOND, blocked("main;spin"), "stopped")
    path = trace.write(tmp_path / "a.reel")
    text = reel("top", path).stdout
    assert "in read (75%), stopped (25%): 2 waits" in text and ", stopped: 1 wait" in text
    assert "100  db: writer\n" in text and "101  helper\n" in text
    assert top(path)["by_name"]["main"]["stopped_ns"] == SECOND


@pytest.mark.parametrize("length, is_noted", [(15 * US, True), (900 * US, False)])
def test_time_that_the_kernel_counts_otherwise_is_noted(tmp_path, length, is_noted):
    trace = Trace(sources=CPU | OFF_CPU)
    thread = trace.process(100)
    thread.sample(0, "main")
    for start in range(0, 30 * MS, MS):
        thread.wait(start, start + length, QUEUED, "runnable", weight=MS)
    path = trace.write(tmp_path / "a.reel")
    for cost in ("cpu", "off-cpu", "wall"):
        assert is_noted == any(text.startswith("30.0 ms in the run queue is in waits of under")
                               for text in top(path, of=cost)["warnings"])


def test_what_samples_cannot_count_is_not_claimed(tmp_path):
    trace = Trace(sources=OFF_CPU, time_resolution=10 * MS)
    trace.process(100).wait(SECOND, SECOND + 50 * US, blocked("main", "usleep"), weight=MS)
    path = trace.write(tmp_path / "a.reel")
    text = reel("top", path).stdout
    assert "in at least 1 thread:" in text and "in usleep\n" in text
    assert "times are stored to 10.0 ms, so shorter waits cannot be counted" in text
    assert top(path)["by_name"]["main"]["waits"] is None


@pytest.mark.parametrize("command", ["top", "folded", "flame", "report"])
def test_a_tid_that_the_trace_lacks_is_an_error(tmp_path, command):
    path = written(tmp_path, blocked("main"))
    assert "has no thread 7" in reel(command, path, "--tid", "100,7", status=2).stderr


@pytest.mark.parametrize("sources, cost", [
    (OFF_CPU, "off-cpu"), (CPU | OFF_CPU, "cpu"), (HEAP | CPU, "leaked")])
def test_a_wrapper_asks_for_leaks_only_of_a_trace_that_has_them(tmp_path, sources, cost):
    report = reel_json("top", written(tmp_path, sources=sources), "--wrapper", "x")
    assert report["of"] == cost
    assert any("--wrapper has no effect" in text for text in report["warnings"]) == (cost == "cpu")


def test_diff_takes_a_cost_that_both_traces_have(tmp_path):
    waits, both, cpu = (written(tmp_path, name=f"{sources}.reel", sources=sources)
                        for sources in (OFF_CPU, CPU | OFF_CPU, CPU))
    assert reel_json("diff", waits, both)["of"] == "off-cpu"
    assert "have no cost in common" in reel("diff", waits, cpu, status=2).stderr


@pytest.mark.parametrize("module", ["/lib/reel/libreel-heap.so", "/memfd:reel-agent"])
@pytest.mark.parametrize("samples, notes", [(1, 0), (20, 1)])
def test_the_agents_share_of_a_profile_is_named(tmp_path, module, samples, notes):
    trace = Trace(sources=CPU | HEAP)
    process = trace.process(100)
    for index in range(100):
        inner = [] if index < samples else [Frame("malloc", "/lib/libc.so.6")]
        process.sample(index * 10 * MS, ["main", Frame("allocate", module), *inner])
    text = reel("top", trace.write(tmp_path / "a.reel"), "--of", "cpu").stdout
    assert re.findall(r"(\d+)% of the total is Reel's own", text) == [str(samples)] * notes
