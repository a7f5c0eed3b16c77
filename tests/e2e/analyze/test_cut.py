"""reel cut: each report on a cut trace equals that report on the same part of the original."""
import json
import os
import random
import stat

import pytest

from support import reference_reader
from support.harness import reel, reel_json
from support.written_trace import (COUNTERS, CPU, ENTRY, EXIT, HEAP, KMEM, LATE, MS, SECOND, Frame,
                                   Trace, kernel)

SPACES = ("heap", "mmap", "slab", "page")
SLAB = 0xffff888012340000
END = 3000 * MS


def busy_trace(seed, **header):
    """Three processes that use every space, and free each other's kernel blocks."""
    chance = random.Random(seed)
    trace = Trace(sources=HEAP | KMEM | CPU, **header)
    threads = [trace.process(pid, f"/opt/bin/app{pid}") for pid in (100, 200, 300)]
    threads.append(threads[0].thread(101))
    for time in range(MS, END, MS):
        thread = chance.choice(threads)
        stack = ["main", f"function{chance.randrange(6)}"]
        slot, pages = chance.randrange(1, 60), chance.randrange(1, 5) * 4096
        chance.choice([
            lambda: thread.alloc(time, slot * 16, chance.randrange(200), stack),
            lambda: thread.free(time, slot * 16),
            lambda: thread.alloc(time, slot * 4096, pages, stack, kind="map"),
            lambda: thread.free(time, slot * 4096, pages, kind="unmap"),
            lambda: thread.alloc(time, SLAB + slot * 64, 64, kernel(*stack), kind="slab_alloc",
                                 label="kmalloc-64"),
            lambda: thread.free(time, SLAB + slot * 64, kind="slab_free"),
            lambda: thread.alloc(time, slot * 4096, pages, kernel(*stack), kind="page_alloc"),
            lambda: thread.free(time, slot * 4096, pages, kind="page_free"),
            lambda: thread.sample(time, stack),
        ])()
        if time == 700 * MS:
            threads[1] = threads[1].exec(time, "/opt/bin/other")
        if time % (250 * MS) == 0:
            trace.flush(time)
    return trace


def disorderly_trace(seed):
    """Few addresses, many late events and frequent execs. Each block is a site of its own."""
    chance = random.Random(seed)
    trace = Trace(sources=HEAP | KMEM)
    images = [[trace.process(pid, f"/opt/bin/app{pid}")] for pid in (100, 200)]
    for time in range(MS, END, 2 * MS):
        history = chance.choice(images)
        if chance.random() < 0.01:
            history.append(history[-1].exec(time, f"/opt/bin/app{time}"))
            continue
        flags = LATE if chance.random() < 0.15 else 0
        thread = chance.choice(history[-2:]) if flags else history[-1]
        stack, address = [f"at{time}"], chance.randrange(1, 40) * 4096
        size = chance.randrange(1, 5) * 4096
        kind, free = chance.choice([("alloc", "free"), ("map", "unmap"),
                                    ("slab_alloc", "slab_free"), ("page_alloc", "page_free")])
        if chance.random() < 0.6:
            thread.alloc(time, address, size, stack, kind=kind, flags=flags)
        else:
            thread.free(time, address, size * (kind in ("map", "page_alloc")), kind=free,
                        flags=flags)
    for history in images:
        history[-1].alloc(END, 0x10, 1, "last")
    return trace


def cut(trace, *options):
    result = trace.with_suffix(".cut")
    reel("cut", trace, *options, "-o", result)
    return result


def leaks(trace, *options):
    report = reel_json("leaks", trace, *options)
    return sorted((site["pid"] or 0, [frame["function"] for frame in site["stack"]], site["bytes"],
                   site["blocks"], site["oldest_age_ns"], site["uncertain"])
                  for site in report["sites"])


def folded(trace, *options):
    return sorted(reel("folded", trace, *options).stdout.splitlines())


def events(trace, *options):
    rows = map(json.loads, reel("replay", trace, "--json", *options).stdout.splitlines())
    return [{**row, "stack_id": 0} for row in rows if not row.get("checkpoint")]


@pytest.mark.parametrize("seed, start, end", [(1, 0, 1500), (2, 600, 900), (3, 1234, 5000)])
def test_a_window_reports_as_it_did_in_the_original(tmp_path, seed, start, end):
    original = busy_trace(seed).write(tmp_path / "a.reel", END)
    since, until = ["--from", f"{start}ms"], ["--to", f"{end}ms"]
    part = cut(original, *since, *until)
    info = reel_json("info", part)
    assert (info["complete"], info["from_ns"], info["to_ns"]) == \
        (True, start * MS, min(end * MS, END))
    assert events(part) == events(original, *since, *until) != []
    assert folded(part) == folded(original, *since, *until)
    for space in SPACES:
        assert leaks(part, "--space", space) == leaks(original, "--space", space, *until) != []
        for cost in ("leaked", "peak", "allocated"):
            options = ["--space", space, "--of", cost, *since]
            assert folded(part, *options) == folded(original, *options, *until)


@pytest.mark.parametrize("seed", range(12))
def test_late_events_on_either_side_of_a_checkpoint_give_the_same_leaks(tmp_path, seed):
    original = disorderly_trace(seed).write(tmp_path / "a.reel", END)
    selection = ["--pid", "100"] if seed % 3 == 2 else []
    expected = {space: leaks(original, "--space", space, *selection) for space in SPACES}
    assert {site[-1] for sites in expected.values() for site in sites} == {True, False}
    part = original
    # Each cut is made of the one before, so blocks pass through several checkpoints.
    for start in (1000, 2700, 2900, 3000):
        part = cut(part, "--from", f"{start}ms", *selection).rename(tmp_path / f"{start}.reel")
        assert {space: leaks(part, "--space", space) for space in SPACES} == expected, start


def test_a_late_allocation_across_an_exec_invents_no_leak(tmp_path):
    trace = Trace()
    first = trace.process(100)
    second = first.exec(1 * MS, "second")
    first.alloc(2 * MS, 0x10, 7, "late", flags=LATE)
    second.alloc(3 * MS, 0x20, 5000, "replaced_by_the_exec")
    second.exec(4 * MS, "third").alloc(6 * MS, 0x30, 1, "leak")
    original = trace.write(tmp_path / "a.reel", 9 * MS)
    for start in range(6):
        assert leaks(cut(original, "--from", f"{start}ms")) == leaks(original) == [
            (100, ["leak"], 1, 1, 3 * MS, False)]


@pytest.mark.parametrize("start", ["3ms", "5ms"])
@pytest.mark.parametrize("space, kind, free, size", [("mmap", "map", "unmap", 4096),
                                                     ("heap", "alloc", "free", 0)])
def test_a_late_free_spares_the_block_that_came_after_it(tmp_path, start, space, kind, free, size):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1 * MS, 0x1000, 4096, "replaced", kind=kind)
    app.alloc(2 * MS, 0x1000, 4096, "survivor", kind=kind)
    app.free(4 * MS, 0x1000, size, kind=free, flags=LATE)
    part = cut(trace.write(tmp_path / "a.reel", 9 * MS), "--from", start)
    assert leaks(part, "--space", space) == [(100, ["survivor"], 4096, 1, 7 * MS, True)]


@pytest.mark.parametrize("pids, start", [("100", "0"), ("200,300", "1s")])
def test_some_processes_report_as_they_did(tmp_path, pids, start):
    original = busy_trace(4).write(tmp_path / "a.reel", END)
    part = cut(original, "--pid", pids, "--from", start)
    for space in SPACES:
        assert leaks(part, "--space", space) == leaks(original, "--space", space, "--pid", pids)
    contents = reference_reader.payloads(part.read_bytes())
    for pid in ("100", "300"):
        assert (f"app{pid}".encode() in contents) == (pid in pids)


def test_a_cut_can_be_cut_again_and_piped(tmp_path):
    original = busy_trace(5, sample_interval=100).write(tmp_path / "a.reel", END)
    first = reel("cut", "-", "--from", "1s", "-o", "-", input=original.read_bytes(), text=False)
    for options in ([], ["--from", "2s"]):
        reel("cut", "-", *options, "-o", tmp_path / "b.reel", input=first.stdout, text=False)
        assert leaks(tmp_path / "b.reel") == leaks(original)
    assert "different recordings" in reel("info", original, tmp_path / "b.reel", status=2).stderr


def test_doubts_and_warnings_from_before_the_window_are_kept(tmp_path):
    trace = Trace()
    lossy, clean, gone = (trace.process(pid) for pid in (1, 2, 3))
    trace.note(0, "operator new is unseen")
    for thread in (lossy, clean, gone):
        thread.alloc(1 * MS, 0x10, 10, "early")
    trace.loss(2 * MS, 3 * MS, 5, thread=lossy.id)
    lossy.alloc(4 * MS, 0x20, 20, "after")
    clean.alloc(5 * MS, 0x10, 30, "reused")
    clean.free(5 * MS, 0x10, flags=LATE)
    clean.alloc(6 * MS, 0x30, 40, "certain")
    gone.exit(7 * MS)
    part = cut(trace.write(tmp_path / "a.reel", 20 * MS), "--from", "10ms")
    assert [(pid, *stack, uncertain) for pid, stack, *_, uncertain in leaks(part)] == [
        (1, "after", False), (1, "early", True), (2, "certain", False), (2, "reused", True)]
    assert "operator new is unseen" in reel_json("leaks", part)["warnings"]
    assert reel_json("info", part)["lost"] == 0


def test_the_count_of_events_is_that_of_verify(tmp_path):
    trace = Trace()
    trace.process(100).alloc(1, 0x10, 5, "main")
    trace.note(2, "a warning is no event")
    result = reel("cut", trace.write(tmp_path / "a.reel"), "-o", tmp_path / "b.reel")
    assert "1 event from" in result.stderr
    assert reel_json("verify", tmp_path / "b.reel")["events"] == 1


def test_a_long_window_has_several_segments(tmp_path):
    trace = Trace()
    app = trace.process(1)
    for second in range(0, 400, 10):
        app.alloc(second * SECOND, 16 * second, 1, "main")
        trace.flush(second * SECOND)
    part = cut(trace.write(tmp_path / "a.reel"), "--from", "15s")
    assert reel_json("verify", part)["segments"] >= 5


def test_damage_and_a_missing_end_stay_visible(tmp_path):
    trace = Trace()
    app = trace.process(1)
    app.alloc(1 * MS, 0x10, 10, "freed_unseen")
    trace.flush(2 * MS)
    before = len(trace.write(tmp_path / "a.reel", finish=False).read_bytes())
    app.free(3 * MS, 0x10)
    app.alloc(4 * MS, 0x20, 20, "allocated_unseen")
    app.alloc(4 * MS, 0x20, 20, "allocated_unseen", live=True)
    trace.checkpoint(5 * MS)
    app.alloc(6 * MS, 0x30, 30, "seen")
    original = trace.write(tmp_path / "a.reel", 9 * MS, finish=False)
    data = bytearray(original.read_bytes())
    data[before] ^= 1
    original.write_bytes(data)

    for options, damaged, ended in [([], 1, False), (["--from", "1.5ms", "--to", "8ms"], 1, True),
                                    (["--from", "5.5ms"], 0, False)]:
        part = cut(original, *options)
        status = reel_json("verify", part, status=3)
        assert (status["damaged_places"], status["ended"]) == (damaged, ended)
        assert [site[1] for site in leaks(part)] == [["allocated_unseen"], ["seen"]]
    assert reel_json("verify", cut(original, "--to", "3ms"), status=3)["damaged_places"] == 1
    assert reel_json("verify", cut(original, "--to", "2ms"))["complete"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_trace_written_through_a_link_is_private_too(tmp_path, exists):
    link, target = tmp_path / "link", tmp_path / "target"
    link.symlink_to(target)
    if exists:
        target.touch(0o644)
    reel("cut", Trace().write(tmp_path / "a.reel"), "-o", link, umask=0o022)
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o600
    reel("verify", target)


def test_a_failure_leaves_the_target_of_a_link_as_it_was(tmp_path):
    (tmp_path / "target").write_text("precious")
    (tmp_path / "link").symlink_to("target")
    reel("cut", busy_trace(6).write(tmp_path / "a.reel", END), "--pid", "7", "-o",
         tmp_path / "link", status=2)
    assert (tmp_path / "target").read_text() == "precious"


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a symlink away takes root")
def test_another_users_symlink_is_refused_under_sudo(tmp_path):
    link, trace = tmp_path / "link", Trace().write(tmp_path / "a.reel")
    link.symlink_to("target")
    os.lchown(link, 65534, 65534)
    refused = reel("cut", trace, "-o", link, env={"SUDO_UID": "1000", "SUDO_GID": "1000"}, status=2)
    assert "another user's symlink" in refused.stderr and not link.exists()
    reel("cut", trace, "-o", link, env={})
    reel("verify", tmp_path / "target")


def test_a_failure_leaves_the_old_output_and_no_other(tmp_path):
    original = busy_trace(6).write(tmp_path / "a.reel", END)
    part = cut(original)
    assert stat.S_IMODE(part.stat().st_mode) == 0o600
    kept = part.read_bytes()
    for options, message in [(["--pid", "7", "-o", part], "has no process 7"),
                             (["--from", "1h", "-o", part], "give --from and --to within"),
                             (["-o", original], "is the trace being read"),
                             (["-o", "/dev/full"], "No space left"),
                             ([], "name the new trace")]:
        assert message in reel("cut", original, *options, status=2).stderr
    assert part.read_bytes() == kept and sorted(tmp_path.iterdir()) == [part, original]


@pytest.mark.parametrize("interval, window", [(0, []), (5000, []), (0, ["--from", "1s"])])
def test_redaction_changes_no_total(tmp_path, interval, window):
    original = busy_trace(7, sample_interval=interval).write(tmp_path / "a.reel", END)
    plain = cut(original, *window).rename(tmp_path / "plain.reel")
    redacted = cut(original, "--redact", *window)
    assert reel_json("info", redacted)["events"] == reel_json("info", plain)["events"]
    assert folded(redacted) == folded(plain)
    for space in SPACES:
        assert leaks(redacted, "--space", space) == leaks(plain, "--space", space)
        for cost in ("peak", "allocated", "allocations", "temporary"):
            options = ["--space", space, "--of", cost]
            assert folded(redacted, *options) == folded(plain, *options)

    def kernel_addresses(trace):
        rows = map(json.loads, reel("replay", trace, "--json").stdout.splitlines())
        return {row["address"] for row in rows if row["event"].startswith("kernel")}
    assert kernel_addresses(plain) and not kernel_addresses(plain) & kernel_addresses(redacted)


def test_redacted_objects_do_not_overlap(tmp_path):
    trace = Trace(sources=KMEM)
    app = trace.process(100)
    for index in range(3):
        app.alloc(index, 0xffff888000000000 + (index << 22), 1 << 22, "main", kind="slab_alloc")
    redacted = cut(trace.write(tmp_path / "a.reel"), "--redact")
    last = reel_json("leaks", redacted, "--objects")["objects"][-1]["address"]
    assert len(reel("replay", redacted, "--address", last).stdout.splitlines()) == 1


def test_redaction_leaves_no_secret(tmp_path):
    tools = ["user:/SECRET/one/tool:work", "user:SECRET/two/tool:work"]
    trace = Trace(sources=HEAP | COUNTERS, host="SECRET", command="reel-record -- app SECRET",
                  counters=["wall"], counted_functions=tools)
    image = trace.row("image", 0, 1, 0, 0, trace.string("app --password SECRET"),
                      trace.string("/home/A SECRET/bin/app"))
    app = trace.process(2)
    app.id = trace.row("thread", image, 1, trace.string("worker"))
    trace.note(0, "cannot probe /home/A SECRET/lib/libx.so: it throws")
    trace.gap(0, 1, "'../SECRET/child' was too quick")
    names = ["operator/", "net/http.Get", "py::f:/SECRET/a.py", "(lambda at ../SECRET/a.cpp:1:2)"]
    app.alloc(1, 0x10, 10, [
        *(Frame(name, "/SECRET/libx.so") for name in names),
        Frame("f", lines=(("f", "/SECRET/a.c", 3), ("g", "C:\\SECRET\\b.c", 4))),
        Frame(module="[unknown]", kind=0, address=0xffffffffc0de1234)])
    for call, tool in enumerate(tools + tools[:1]):
        app.counters(2 + call, ENTRY, [0], tool, call)
        app.counters(2 + call, EXIT, [5], tool, call)
    original = trace.write(tmp_path / "a.reel")
    redacted = cut(original, "--redact")

    for path, present in ((original, True), (redacted, False)):
        assert (b"SECRET" in reference_reader.payloads(path.read_bytes())) == present
        assert ("c0de1234" in "".join(reference_reader.describe(path.read_bytes()))) == present
    assert reel_json("info", redacted)["redacted"]
    report = reel_json("leaks", redacted)
    assert [(frame["function"], frame["file"]) for frame in report["sites"][0]["stack"][1:]] == [
        ("f", "a.c"), ("g", "b.c"), ("(lambda at a.cpp:1:2)", None), ("py::f:a.py", None),
        ("net/http.Get", None), ("operator/", None)]
    assert "cannot probe libx.so: it throws" in report["warnings"]
    assert {row["name"]: row["calls"] for row in reel_json("counters", redacted)["functions"]} == \
        {"user:tool:work": 2, "user:tool:work #2": 1}
