"""Debian 11's Linux 5.10, which runs the legacy build of the BPF programs, and panics if it warns.

Loading programs is slow under emulation, so sources share recordings here. `./dev test-all` also
runs the other suites on this kernel.
"""
import pytest

import guest
from support.check import rows
from support.counters import by_name, calls
from support.harness import RECORD, REEL, reel, reel_json
from support.heap import CALLS, one_block_each
from support.kernel import check_kernel_objects, sites_under
from support.losing import classes_of, lost_after
from support.reports import by_function, leaks, site_of, up_to_main
from support.targets import built
from support.waits import check_idle_scene

PYTHON_PROGRAM = """
def inner():
    while True:
        bytearray(600)
def outer():
    print("ready", flush=True)
    inner()
outer()"""

# The guest's shell is static, so the preload library cannot see it. Switching huge pages on starts
# a kernel thread, and those are in the recorder's process group here.
SCRIPT = f"""
set -e; cd /out; mkfifo /tmp/input /tmp/output
record() {{ name=$1; shift; reel-record -o $name.reel "$@"; }}
without() {{ dropped=$1; shift; /usr/bin/setpriv --bounding-set=-$dropped "$@"; }}
reel-record --check >check
for kind in kernel:vfs_read bpf:follow_fork; do
    record refused --count $kind -- leak 2>>refused.log || echo $? >>refused.status
done

for via in preload inject; do record $via --via $via -- calls; done
record scan --scan -- losing thread </dev/null >/dev/null || [ $? = 7 ]
record uprobe --heap --via uprobe --count user:leak_valloc -- calls
resume() {{
    until reel replay family.reel --json 2>/dev/null | grep -q "\\"size\\": $1,"; do sleep 1; done
    echo
}}
(resume 4001; resume 4002) | record family -- sh -c "exec $(which family) fork"

{guest.PYTHON} -I -S -c '{PYTHON_PROGRAM}' >/tmp/output &
read -r ready </tmp/output
record python --cpu --heap --via uprobe --sample 4K --buffer perf -d 1s -p $!
kill $!; wait $! || :

waits idle 3 </tmp/input >/tmp/output &
exec 3>/tmp/input
read -r ready </tmp/output
while grep -q '^State:.[RD]' /proc/$!/task/*/status; do sleep 0.1; done
record waits --off-cpu -d 500ms -p $!
exec 3>&-; wait $!

reel-record -o kmem.reel --kmem -- kernel_objects </tmp/input >kmem.txt 2>kmem.log &
exec 3>/tmp/input
until grep -q done kmem.txt; do kill -0 $!; sleep 0.2; done
kill $!
until grep -q wrote kmem.log; do sleep 0.2; done
exec 3>&-; wait $!

huge=/sys/kernel/mm/transparent_hugepage/enabled; echo never >$huge
without sys_admin,-bpf reel-record --follow -o kernel-thread.reel -- sh -c "echo always >$huge"
pidof khugepaged >kernel-thread.pid
ulimit -S -l 64
record counters --counters task-clock -- sh -c 'ulimit -l' >locked-memory
ulimit -l 64
without sys_resource reel-record --cpu -- leak 2>locked.log || :
cp /proc/sys/kernel/panic_on_warn /proc/sys/kernel/tainted .
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    programs = map(built, ["leak", "calls", "losing", "family", "waits", "kernel_objects"])
    result = guest.run("5.10", SCRIPT, [RECORD, REEL, RECORD.with_name("libreel-heap.so"),
                                        *programs, *guest.PYTHON_FILES, "/usr/bin/setpriv"], folder)
    (folder / "dmesg").write_text(result.dmesg)
    return folder


def test_the_kernel_never_warns(out):
    assert [(out / name).read_text() for name in ("panic_on_warn", "tainted")] == ["1\n", "0\n"]
    assert "Linux version 5.10." in (out / "dmesg").read_text()


def test_only_the_counting_of_kernel_code_is_refused(out):
    refused = {row: text for row, (allowed, text) in rows((out / "check").read_text()).items()
               if not allowed}
    assert set(refused) == {"--count kernel:", "--count bpf:"}
    assert (out / "refused.status").read_text() == "125\n" * 2
    assert not (out / "refused.reel").exists()
    for text in *refused.values(), *(out / "refused.log").read_text().splitlines():
        assert "this kernel lacks a guard" in text and "Linux 5.12" in text, text


@pytest.mark.parametrize("via", ["preload", "inject", "uprobe"])
def test_the_heap(out, via):
    report = leaks(out / f"{via}.reel")
    assert by_function(report) == one_block_each(CALLS) and not report["uncertain"]
    assert up_to_main(site_of(report, "leak_valloc")) == ["leak_valloc", "main"]
    assert reel_json("info", out / f"{via}.reel")["stacks"]["cut"] == 0


def test_a_scan(out):
    assert classes_of(out / "scan.reel") == lost_after(1)


def test_counters(out):
    assert calls(by_name(out / "uprobe.reel")["leak_valloc"]) == (1, 0)
    assert reel_json("counters", out / "counters.reel")["target"]["counters"]["task-clock"]["total"]


def test_uprobes_follow_a_static_command_through_forks_and_execs(out):
    report = leaks(out / "family.reel")
    assert reel_json("info", out / "family.reel")["heap_method"] == "uprobe"
    # The parent's own blocks come right after an exec that brings libc, and so may be in a gap.
    found = by_function(report)
    assert (found["leak_after_exec"], found["leak_in_child"]) == ((3000, 1), (2000, 1))
    assert up_to_main(site_of(report, "leak_in_child")) == ["leak_in_child", "fork_twice", "main"]


@pytest.mark.parametrize("cost", ["cpu", "allocated"])
def test_the_frames_of_a_running_python(out, cost):
    stacks = reel("folded", out / "python.reel", "--of", cost).stdout
    assert ";<module> (<string>);outer (<string>);inner (<string>)" in stacks
    assert "[unknown Python" not in stacks


def test_waits(out):
    check_idle_scene(out / "waits.reel", pool=3)


def test_kernel_objects_and_their_caches(out):
    slab, events = check_kernel_objects(out / "kmem.reel", (out / "kmem.txt").read_text())
    assert all(site["cache"] for site in slab["sites"])
    assert not any(event.get("uncertain") for event in events)
    assert not sites_under(slab, "ip_options_get") and not sites_under(slab, "sock_alloc_inode")


def test_the_command_keeps_the_limit_that_libbpf_lifts_for_the_maps(out):
    assert (out / "locked-memory").read_text() == "64\n"


def test_a_limit_that_cannot_be_lifted_is_named(out):
    assert "set ulimit -l to unlimited" in (out / "locked.log").read_text()


def test_a_new_kernel_thread_is_not_waited_for_as_a_descendant(out):
    assert (out / "kernel-thread.pid").read_text()
    assert reel_json("info", out / "kernel-thread.reel")["complete"]
