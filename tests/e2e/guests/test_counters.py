"""Counters on Debian's kernels: kernel functions, BPF programs, whole machines, offline CPUs."""
import pytest

import guest
from support.counters import (COUNTED, MILLISECOND, all_calls_were_read, assert_costs_of_counted,
                              assert_faults, by_name, calls, count)
from support.harness import RECORD, reel_json, run
from support.needs import BPFTOOL, IS_THOROUGH
from support.targets import built

PROGRAM = """
__attribute__((section("xdp"))) int pass_every_single_packet(void *packet) { return 2; }
"""
KERNEL_FUNCTIONS = ["__x64_sys_clock_nanosleep", "__x64_sys_sched_setaffinity"]
LOCK_FUNCTIONS = ["_raw_spin_lock_irqsave", "_raw_spin_unlock_irqrestore"]

SCRIPT = f"""
set -e
record() {{ name=$1; shift; reel-record -o /out/$name.reel "$@" 2>/out/$name.messages; }}
refuse() {{ record "$@" -- touch /out/ran || echo $? >/out/$1.status; }}
begin() {{
    name=$1; shift
    reel-record -o /out/$name.reel "$@" 2>/out/$name.messages &
    recorder=$!
    until grep -qs recording /out/$name.messages; do kill -0 $recorder; sleep 0.1; done
}}
end() {{ kill $recorder; wait $recorder; }}
cpu=/sys/devices/system/cpu/cpu1/online
head -c 64 /dev/zero >/tmp/packet
bpftool prog load $FOLDER/program.o /sys/fs/bpf/program
bpftool prog load $FOLDER/bare.o /sys/fs/bpf/bare
id=$(bpftool prog show pinned /sys/fs/bpf/program | head -1 | cut -d: -f1)
echo $id >/out/id
packets="bpftool prog run pinned /sys/fs/bpf/program data_in /tmp/packet repeat"

record sample {" ".join(count(*COUNTED) + count(*KERNEL_FUNCTIONS, kind="kernel"))} -- counted

# A variadic function takes no fentry program. The test's own cat and packets are not the target's.
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/box
begin cgroup --cgroup /sys/fs/cgroup/box --buffer perf --counters page-faults,task-clock,msr/tsc/ \
    --counters cs,migrations,cpu-clock,minor-faults,major-faults,faults:u,faults:k \
    --count bpf:pass_every_single_packet --count kernel:seq_printf
cat /proc/uptime; $packets 50
sh -c "echo 0 >/sys/fs/cgroup/box/cgroup.procs; cat /proc/uptime /proc/uptime /proc/uptime
       $packets 300"
end
"""

# These take and release the ring's own lock, in every source's programs. QEMU does not reliably
# patch code that its other CPU is running.
LOCKS = f"""
echo 1 >/proc/sys/kernel/ftrace_enabled; echo 0 >$cpu
record locks --kmem {" ".join(count(*LOCK_FUNCTIONS, kind="kernel"))} -- cat /proc/uptime
"""

# Emulation is slow, so these are shared out between the kernels.
EXTRAS = {"6.1": """
begin all -a --counters task-clock --count bpf:$id --count kernel:schedule_idle
$packets 200; $packets 77; sleep 0.3
end

refuse program --count bpf:pass_every_single_pakcet
refuse bare --count bpf:bare
echo 0 >/proc/sys/kernel/ftrace_enabled
refuse off --count kernel:vfs_read
""", "6.12": f"""
echo 0 >$cpu
record offline --count user:touch_pages --counters page-faults -- counted alone
echo 1 >$cpu
record returned --count user:{built('counted')}:nap_and_move -- \
    sh -c "echo 0 >$cpu; echo 1 >$cpu; exec counted alone"
"""}


def boot(kernel, tmp_path_factory):
    guest.require(kernel)
    folder = tmp_path_factory.mktemp("guest")
    compiler = ["clang", "-target", "bpf", "-O2", "-c", "-x", "c", "-", "-o"]
    run(*compiler, folder / "program.o", "-g", input=PROGRAM)
    run(*compiler, folder / "bare.o", "-Dpass_every_single_packet=bare", input=PROGRAM)
    files = [RECORD, built("counted"), BPFTOOL, folder / "program.o", folder / "bare.o"]
    script = f"FOLDER={folder}" + SCRIPT + EXTRAS.get(kernel, "") + LOCKS
    result = guest.run(kernel, script, files, folder / "out", status=None, timeout=300)
    messages = [path.read_text() for path in (folder / "out").glob("*.messages")]
    assert result.returncode == 0, "".join([result.stderr, *messages])
    return folder / "out"


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    return boot("6.1", tmp_path_factory)


@pytest.fixture(scope="module")
def newer(tmp_path_factory):
    return boot("6.12", tmp_path_factory)


@pytest.fixture(scope="module", params=["older", "newer"] + ["newest", "6.1-legacy"] * IS_THOROUGH)
def out(request, tmp_path_factory):
    """What a boot has recorded. Linux 5.10 counts no kernel function."""
    if request.param in ("older", "newer"):
        return request.getfixturevalue(request.param)
    return boot(request.param, tmp_path_factory)


def test_user_functions_count_only_their_own_thread(out):
    assert_costs_of_counted(out / "sample.reel", cpus=2)
    assert all_calls_were_read(out / "sample.reel")


def test_kernel_functions_that_sleep_and_migrate(out):
    found = by_name(out / "sample.reel")
    sleep, move = (found[name] for name in KERNEL_FUNCTIONS)
    assert (calls(sleep), calls(move)) == ((21, 0), (12, 0))
    assert sleep["counters"]["wall-time"]["p50"] >= 10 * MILLISECOND
    assert sleep["counters"]["task-clock"]["p50"] < 5 * MILLISECOND
    assert sleep["counters"]["page-faults"]["total"] == 0
    assert move["counters"]["cpu-migrations"]["p50"] == 1


def test_the_functions_that_lock_the_ring_do_not_stop_the_machine(out):
    found = by_name(out / "locks.reel")
    assert all(found[name]["calls"] > 0 for name in LOCK_FUNCTIONS)
    assert {gap["reason"] for gap in reel_json("info", out / "locks.reel")["gaps"]} == \
        {"a probe was skipped because it came within another"}


def test_a_program_by_name_and_a_kprobe_count_only_the_cgroup(out):
    found = by_name(out / "cgroup.reel")
    assert calls(found["pass_every_single_packet"]) == (300, 0)
    assert calls(found["seq_printf"]) == (3, 0)
    assert found["seq_printf"]["counters"]["task-clock"]["total"] > 0
    assert "also ran in tasks that were not traced" in (out / "cgroup.messages").read_text()
    assert reel_json("counters", out / "cgroup.reel")["target"]["counters"]["page-faults"]["total"]


def test_a_counter_of_the_hardware_is_read_with_either_helper(out):
    """The time stamp counter is all that emulation has. 6.12 refuses bpf_perf_event_read_value."""
    ticks = by_name(out / "cgroup.reel")["pass_every_single_packet"]["counters"]["msr/tsc/"]
    assert ticks["p50"] > 0 and ticks["running_share"] == 1


def test_a_program_by_id_and_the_idle_tasks_on_the_whole_machine(older):
    found = by_name(older / "all.reel")
    assert calls(found[(older / "id").read_text().strip()]) == (277, 0)
    # Each CPU's idle task can be in a call at the start, and at the end.
    assert found["schedule_idle"]["calls"] > 10 and found["schedule_idle"]["unmatched"] <= 4
    target = reel_json("counters", older / "all.reel")["target"]
    assert target["ratios"]["cpus_busy"] == pytest.approx(2, abs=0.5)


@pytest.mark.parametrize("name, message", [
    ("program", "no such program is loaded; did you mean pass_every_single_packet?"),
    ("off", "set kernel.ftrace_enabled to 1"),
    ("bare", "cannot count bpf:bare: the program has no BTF; compile it with -g")])
def test_refusals_come_before_the_command_runs(older, name, message):
    assert message in (older / f"{name}.messages").read_text()
    assert (older / f"{name}.status").read_text() == "125\n"
    assert not (older / "ran").exists() and not (older / f"{name}.reel").exists()


def test_a_cpu_that_is_offline_changes_nothing(newer):
    assert_faults(by_name(newer / "offline.reel")["touch_pages"], 10, 1000)


def test_counters_of_a_cpu_that_came_back_are_absent_and_not_zero(newer):
    nap = by_name(newer / "returned.reel")["counted:nap_and_move"]
    assert calls(nap) == (10, 0) and list(nap["counters"]) == ["wall-time"]
    assert "some calls lack counters" in (newer / "returned.messages").read_text()
