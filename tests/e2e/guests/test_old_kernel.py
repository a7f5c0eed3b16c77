"""Debian 11's Linux 5.10, which runs few of the BPF programs and panics here if it warns of one."""
import re

import pytest

import guest
from support.check import SOURCES, rows
from support.harness import RECORD, reel_json
from support.reports import by_function, leaks
from support.targets import built

ROWS = {**SOURCES, "--count bpf:": ["--count", "bpf:follow_fork"]}
LACKS = {
    "--heap --via uprobe": ["bpf_get_attach_cookie", "bpf_loop", "bpf_mem_alloc", "Linux 6.1"],
    "--cpu": ["bpf_task_pt_regs", "bpf_loop", "bpf_mem_alloc", "Linux 6.1"],
    "--kmem": ["bpf_get_current_task_btf", "bpf_loop", "Linux 5.17"],
    "--count user:": ["bpf_get_attach_cookie", "bpf_mem_alloc", "Linux 6.1"],
    "--count kernel:": ["bpf_get_current_task_btf", "atomic instructions", "Linux 5.12"],
    "--count bpf:": ["bpf_get_current_task_btf", "bpf_mem_alloc", "Linux 6.1"],
}

# The guest's shell is static. Switching huge pages on starts a kernel thread, and those are in the
# recorder's process group here.
OTHER_USES = """
reel-record -o static.reel -- sh -c 'leak; true'
reel-record --follow --heap --counters task-clock -o daemon.reel -- daemon twice >/dev/null
reel-record -a --counters task-clock --buffer perf -d 100ms -o all.reel
huge=/sys/kernel/mm/transparent_hugepage/enabled; echo never >$huge
reel-record --follow -o kernel-thread.reel -- sh -c "echo always >$huge"
pidof khugepaged >kernel-thread.pid
"""


def name_of(row):
    return re.sub(r"\W", "", row)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    script = "\n".join([
        "cd /out; reel-record --check >check",
        *(f"reel-record {' '.join(options)} -o {name_of(row)}.reel -- leak 2>{name_of(row)}.log;"
          f"echo $? >{name_of(row)}.status" for row, options in ROWS.items()),
        "ulimit -S -l 64; reel-record --counters task-clock -- sh -c 'ulimit -l' >locked-memory",
        OTHER_USES,
        "cp /proc/sys/kernel/panic_on_warn /proc/sys/kernel/tainted ."])
    result = guest.run("5.10", script, [RECORD, RECORD.with_name("libreel-heap.so"), built("leak"),
                                        built("daemon")], folder)
    (folder / "dmesg").write_text(result.dmesg)
    return folder


def test_the_kernel_never_warns(out):
    assert [(out / name).read_text() for name in ("panic_on_warn", "tainted")] == ["1\n", "0\n"]
    assert "Linux version 5.10." in (out / "dmesg").read_text()


def test_what_check_approves_records(out):
    approved = {row for row, (allowed, _) in rows((out / "check").read_text()).items() if allowed}
    assert approved == {"--heap --via preload", "--heap --via inject", "--counters",
                        "other users' processes"}
    for row in approved & set(ROWS):
        assert (out / f"{name_of(row)}.status").read_text() == "0\n"
    for via in ("preload", "inject"):
        assert by_function(leaks(out / f"heapvia{via}.reel"))["remember_request"] == (4000000, 1000)
    assert reel_json("counters", out / "counters.reel")["target"]["counters"]["task-clock"]["total"]


@pytest.mark.parametrize("row", LACKS)
def test_a_refusal_names_what_the_kernel_lacks(out, row):
    assert (out / f"{name_of(row)}.status").read_text() == "125\n"
    assert not (out / f"{name_of(row)}.reel").exists()
    _, checked = rows((out / "check").read_text())[row]
    for text in checked, (out / f"{name_of(row)}.log").read_text():
        assert "this kernel lacks" in text and all(name in text for name in LACKS[row]), text


def test_the_command_keeps_the_limit_that_libbpf_lifts_for_the_maps(out):
    assert (out / "locked-memory").read_text() == "64\n"


def test_a_static_command_does_without_the_uprobes_that_the_kernel_lacks(out):
    report = leaks(out / "static.reel")
    assert by_function(report)["remember_request"] == (4000000, 1000)
    assert "the heap of sh is unseen: it is statically linked" in str(report["warnings"])


def test_sources_work_together_and_on_other_targets(out):
    assert by_function(leaks(out / "daemon.reel")) == {"leak_in_daemon": (1000, 1)}
    assert reel_json("info", out / "all.reel")["events"]["counter_snapshot"]


def test_a_new_kernel_thread_is_not_waited_for_as_a_descendant(out):
    assert (out / "kernel-thread.pid").read_text()
    assert reel_json("info", out / "kernel-thread.reel")["complete"]
