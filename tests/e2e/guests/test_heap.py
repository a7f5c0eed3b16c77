"""The same recorder on Debian's kernels: 6.1 has no multi-uprobe links, and 6.12 preempts fully."""
import re
from contextlib import contextmanager

import pytest

import guest
from support.harness import RECORD, REEL, reel, reel_json
from support.heap import CALLS, SEGMENTS, one_block_each
from support.losing import classes_of, lost_after
from support.reports import by_function, leaks, site_of, up_to_main
from support.targets import built, compile_on_musl

SCRIPT = """
set -e
mkfifo /tmp/endless
RENAMED=$(find / -xdev -name librenamed_allocator.so)
record() { name=$1; shift; reel-record --via uprobe -o /out/$name.reel "$@"; }
record ring -- calls
record perf --buffer perf -- calls
record sandboxed -- sandboxed
record handoff -- handoff 1500
record segments -- system_v
record branches -- branching_allocator >/dev/null
steady 1 1000000000000 </dev/null >/tmp/steady.txt &
until grep -q ready /tmp/steady.txt; do sleep 1; done
record limited --max-overhead 0.001 -p $!
kill $!
reel-record -o /out/preload.reel -- calls
reel-record --via inject -o /out/inject.reel -- calls
restless throws forks </tmp/endless >/out/restless.txt &
exec 3>/tmp/endless
until grep -q ready /out/restless.txt; do sleep 1; done
for round in 1 2 3 4 5; do reel-record -d 100ms -o /out/attached.reel -p $! 3>&-; done
exec 3>&-; wait $!
for via in uprobe preload inject; do
    reel-record --via $via -o /out/renamed-$via.reel -- \
        env LD_PRELOAD=$RENAMED own_names renamed $RENAMED
done

for via in uprobe preload inject; do
    reel-record --scan --via $via -o /out/scan-$via.reel -- losing thread || [ $? = 7 ]
done </dev/null >/dev/null
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
for cgroup in service cramped; do mkdir /sys/fs/cgroup/$cgroup; done
echo 16M >/sys/fs/cgroup/cramped/memory.max
sh -c 'echo 0 >/sys/fs/cgroup/service/cgroup.procs; exec losing exit load' </tmp/endless \
    >/tmp/losing.txt &
exec 3>/tmp/endless
until grep -q ready /tmp/losing.txt; do sleep 1; done
reel-record --census --max-pause 1min --cgroup /sys/fs/cgroup/service -o /out/census.reel
sh -c "echo 0 >/sys/fs/cgroup/cramped/cgroup.procs; exec reel-record --census -p $!" \
    2>/out/cramped.txt || [ $? = 125 ]
exec 3>&-; wait $! || [ $? = 7 ]

# Lets the sample go on once it has hit a probe that was set after the gap.
resume_when_seen() {
    until reel replay /out/$1.reel --json 2>/dev/null | grep -q '"size": 4001,'; do sleep 1; done
}
for kind in main-exits thread-execs; do
    resume_when_seen $kind | record $kind -- $(which family) $kind
done

# QEMU has no CET, so the recorder is only told that programs may have a shadow stack.
record plain -- return_address >/out/plain.txt
sed '/^flags/s/$/ user_shstk/' /proc/cpuinfo >/tmp/cpuinfo
mount --bind /tmp/cpuinfo /proc/cpuinfo
record shadowed -- return_address >/out/shadowed.txt
record shadowed-calls -- calls
record shadowed-musl -- calls-on-musl
"""


@pytest.fixture(scope="module", params=guest.BPF_KERNELS)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def out(kernel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    # pthread_exit loads libgcc.
    programs = [RECORD, REEL, RECORD.with_name("libreel-heap.so"),
                "/lib/x86_64-linux-gnu/libgcc_s.so.1",
                *map(built, ["calls", "sandboxed", "handoff", "family", "system_v",
                             "return_address", "own_names", "librenamed_allocator.so",
                             "branching_allocator", "steady", "restless", "losing"]),
                compile_on_musl(folder, "calls.c"), "/lib/ld-musl-x86_64.so.1"]
    assert guest.run(kernel, SCRIPT, programs, folder).stdout == "alive\n"
    return folder


def test_probes_on_branches_and_their_cost_on_a_guest_kernel(out):
    assert by_function(leaks(out / "branches.reel")) == one_block_each(
        {"leak_malloc": 601, "leak_calloc": 603, "leak_valloc": 604, "leak_pvalloc": 605})
    assert "the heap was no longer watched" in reel("info", out / "limited.reel").stdout


@contextmanager
def explained_leaks(trace):
    """Gives the trace's leaks. A failure in the block names the trace, and tells what it holds."""
    try:
        yield leaks(trace)
    except Exception as failure:
        info = reel("info", trace, status=None)
        raise AssertionError(f"in {trace.name}: {failure}\n{info.stdout}{info.stderr}") from failure


def test_heap_on_a_guest_kernel(out):
    for name in ("ring", "perf", "preload", "inject"):
        with explained_leaks(out / f"{name}.reel") as report:
            assert by_function(report) == one_block_each(CALLS) and not report["uncertain"]
            assert up_to_main(site_of(report, "leak_valloc")) == ["leak_valloc", "main"]
    with explained_leaks(out / "sandboxed.reel") as report:
        assert by_function(report) == {"leak_in_sandbox": (4000, 100)}
    with explained_leaks(out / "handoff.reel") as report:
        assert by_function(report, "handoff") == {"leak_in_thread": (60 * 77, 60)}
        assert reel_json("info", out / "handoff.reel")["stacks"]["cut"] == 0
    with explained_leaks(out / "main-exits.reel") as report:
        assert site_of(report, "leak_in_child")["bytes"] == 2000
    with explained_leaks(out / "thread-execs.reel") as report:
        assert by_function(report) == {"leak_after_exec": (3000, 1)}


def test_scans_on_each_kernel(out):
    for via in ("uprobe", "preload", "inject"):
        assert classes_of(out / f"scan-{via}.reel") == lost_after(1), via
    assert leaks(out / "census.reel")["lost_blocks"] == 10
    assert "and the recorder's cgroup has" in (out / "cramped.txt").read_text()


def test_attaching_to_a_restless_target_on_each_kernel(out):
    assert (out / "restless.txt").read_text() == "ready\nunharmed\n"
    info = reel_json("info", out / "attached.reel")
    assert info["heap_method"] == "inject" and info["events"]["alloc"]


def test_an_allocators_own_names_on_each_kernel(out):
    for via in ("uprobe", "preload", "inject"):
        leaked = by_function(leaks(out / f"renamed-{via}.reel"))
        assert leaked["leak_strdup"] == (300001, 1)
        assert leaked["leak_je_realloc_with_usize"] == (503, 1)


def test_the_sizes_of_segments_are_found_in_each_kernel(out):
    assert by_function(leaks(out / "segments.reel", "--space", "mmap")) == SEGMENTS


def test_return_addresses_are_replaced_only_where_a_shadow_stack_would_follow(out, kernel):
    follows = kernel in ("6.12", "newest")
    assert (out / "plain.txt").read_text() == "replaced\n"
    assert (out / "shadowed.txt").read_text() == ("replaced\n" if follows else "kept\n")
    assert by_function(leaks(out / "shadowed-calls.reel")) == one_block_each(CALLS)

    musl = leaks(out / "shadowed-musl.reel")
    assert (by_function(musl) == one_block_each(CALLS)) == follows
    assert bool(re.search(r"\bmalloc\b.* are unseen: .* shadow stack", str(musl["warnings"]))) != \
        follows
