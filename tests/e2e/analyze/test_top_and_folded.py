"""`reel top` and `reel folded` on written traces, for each cost."""
import pytest

from support.harness import reel, reel_json
from support.written_trace import CPU, HEAP, MS, SECOND, Frame, Trace, kernel


def folded(path, *options):
    lines = reel("folded", path, *options).stdout.splitlines()
    return {stack: int(value) for stack, value in (line.rsplit(" ", 1) for line in lines)}


@pytest.fixture
def memory(tmp_path):
    trace = Trace()
    app = trace.process(100)
    worker = app.thread(101)
    app.alloc(1 * SECOND, 0x10, 100, "main;keep")
    app.alloc(2 * SECOND, 0x20, 1000, "main;spike")
    app.alloc(3 * SECOND, 0x30, 10, "main;scratch")
    worker.alloc(3 * SECOND, 0x40, 1, "work;handed_over")
    app.free(4 * SECOND, 0x30)
    app.free(4 * SECOND, 0x20)
    app.alloc(5 * SECOND, 0x30, 10, "main;scratch")
    app.free(6 * SECOND, 0x40)
    app.free(6 * SECOND, 0x30)
    app.alloc(7 * SECOND, 0x50, 200, "main;keep")
    return trace.write(tmp_path / "t.reel", 8 * SECOND)


@pytest.mark.parametrize("options, expected", [
    ("", {"keep": 300}),
    ("--of leaked --to 4.5s", {"keep": 100, "handed_over": 1}),
    ("--of peak", {"keep": 100, "spike": 1000, "scratch": 10, "handed_over": 1}),
    ("--of peak --from 4.5s", {"keep": 300}),
    ("--of peak --from 4.2s --to 4.8s", {"keep": 100, "handed_over": 1}),
    ("--of allocated", {"keep": 300, "spike": 1000, "scratch": 20, "handed_over": 1}),
    ("--of allocated --top 1", {"spike": 1000}),
    ("--of allocations", {"keep": 2, "spike": 1, "scratch": 2, "handed_over": 1}),
    ("--of allocations --from 5s", {"keep": 1, "scratch": 1}),
    ("--of temporary", {"scratch": 2, "handed_over": 1}),
    ("--of temporary --from 3.5s", {"scratch": 1}),
])
def test_memory_costs(memory, options, expected):
    stacks = folded(memory, *options.split())
    assert {stack.split(";")[1]: value for stack, value in stacks.items()} == expected
    if "--top" not in options:
        assert reel_json("top", memory, *options.split())["total"] == sum(expected.values())


def test_an_ended_process_leaves_the_peak(tmp_path):
    trace = Trace()
    first, second = trace.process(100), trace.process(200)
    first.alloc(1, 0x10, 50, "first")
    first.exit(2)
    second.alloc(3, 0x10, 60, "second")
    assert folded(trace.write(tmp_path / "t.reel"), "--of", "peak") == {"second": 60}


@pytest.fixture
def cpu(tmp_path):
    trace = Trace(sources=CPU | HEAP)
    app = trace.process(100, "app")
    app.sample(1 * MS, "main;walk;walk;visit", 30 * MS)
    app.sample(2 * MS, ["main", "walk", Frame("walk", address=0x2000), "visit"], 10 * MS)
    app.sample(3 * MS, ["main", "walk", *kernel("do_syscall_64")], 20 * MS)
    app.thread(101, "pool;1\n").sample(4 * MS, ["run<[u8; 4]>"], 5 * MS)
    trace.process(200, "idle").sample(5 * MS, [], 1 * MS)
    return trace.write(tmp_path / "t.reel")


def test_cpu_stacks_fold_by_command_and_period(cpu):
    assert folded(cpu) == {
        "app;main;walk;walk;visit": 40 * MS, "app;main;walk;do_syscall_64_[k]": 20 * MS,
        "pool:1\\x0a;run<[u8: 4]>": 5 * MS, "idle;[no stack]": 1 * MS}
    assert sum(folded(cpu, "--pid", "100", "--from", "2ms", "--to", "3ms").values()) == 30 * MS
    first = reel_json("folded", cpu)["stacks"][0]
    assert (first["count"], first["frames"]) == (2, ["app", "main", "walk", "walk", "visit"])


def test_top_counts_a_recursive_function_once(cpu):
    report = reel_json("top", cpu)
    assert (report["of"], report["unit"], report["total"]) == ("cpu", "nanoseconds", 66 * MS)
    rows = {row["function"]: (row["self"], row["total"]) for row in report["functions"]}
    assert (rows["visit"], rows["walk"]) == ((40 * MS, 40 * MS), (0, 60 * MS))
    assert sum(own for own, _ in rows.values()) == 66 * MS
    assert len(reel_json("top", cpu, "--top", "2")["functions"]) == 2
    lines = reel("top", cpu).stdout.splitlines()
    assert lines[0].startswith("66.0 ms of CPU time in 5 samples")
    assert lines[1].startswith("note: figures are estimated from samples")
    assert lines[4].split() == "40.0 ms 60.6% 40.0 ms 60.6% visit app".split()


def test_other_cpu_events_are_counts(tmp_path):
    trace = Trace(sources=CPU, cpu_event="cycles")
    trace.process(100).sample(1, "main", 1234567)
    assert reel("top", trace.write(tmp_path / "t.reel")).stdout.startswith("1,234,567 cycles in")
