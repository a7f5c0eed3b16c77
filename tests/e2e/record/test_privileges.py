"""reel-record --check, and recording with capabilities in place of root."""
import os
import platform
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import guest
from support import ageing
from support.ageing import assert_all_leaks, leaks_in, run_phases
from support.check import SOURCES, rows
from support.harness import RECORD, reel_json, run
from support.needs import needs_root
from support.processes import attached, finish, started
from support.reports import by_function, replay
from support.targets import built

LIBRARY = RECORD.with_name("libreel-heap.so")
SETPRIV = "/usr/bin/setpriv"


def as_nobody(*capabilities):
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return [SETPRIV, "--reuid=65534", "--regid=65534", "--clear-groups", f"--inh-caps={granted}",
            f"--ambient-caps={granted}"]


def uprobe_capabilities():
    """What this kernel asks for, found out without the recorder, whose answer is under test."""
    has_uprobe_links = [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [6, 6]
    paranoid = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    return ["bpf", "perfmon"] + ([] if has_uprobe_links and paranoid <= 2 else ["sys_admin"])


@pytest.fixture
def folder():
    """One that every user can use, with the programs in it."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        for program in (RECORD, LIBRARY, built("leak")):
            shutil.copy(program, name)
        yield Path(name)


@needs_root
@pytest.mark.parametrize("prefix", [[], as_nobody(), as_nobody("bpf"), as_nobody("bpf", "perfmon")],
                         ids=["root", "nobody", "bpf", "bpf+perfmon"])
def test_check_says_what_a_recording_then_finds(folder, prefix):
    result = run(*prefix, "./reel-record", "--check", cwd=folder)
    assert result.stderr == "" and len(list(folder.iterdir())) == 3
    table = rows(result.stdout)
    assert table["--heap --via preload"][0] and table["other users' processes"][0] == (not prefix)
    if prefix in ([], as_nobody(), as_nobody("bpf")):
        assert table["--heap --via uprobe"][0] == table["--cpu"][0] == (not prefix)
    elif "sys_admin" not in uprobe_capabilities():
        assert table["--heap --via uprobe"][0] and table["--cpu"][0]
    for what, options in SOURCES.items():
        allowed, text = table[what]
        recorded = run(*prefix, "./reel-record", *options, "--", "./leak", cwd=folder, status=None)
        assert recorded.returncode == (0 if allowed else 125), recorded.stderr
        if not allowed:
            assert re.search("CAP_|this kernel", text)
        elif what.startswith("--heap"):
            assert by_function(leaks_in(folder / "trace.reel"))["remember_request"][1] == 1000


@needs_root
def test_check_attaches_nothing_beyond_itself(tmp_path):
    run("strace", "-o", tmp_path / "calls", "-e", "trace=bpf,perf_event_open", RECORD, "--check")
    calls = (tmp_path / "calls").read_text()
    assert "BPF_PROG_LOAD" in calls and "BPF_RAW_TRACEPOINT_OPEN" not in calls
    processes = re.findall(r"^perf_event_open\(.*}, (-?\d+), ", calls, re.MULTILINE)
    assert processes and "-1" not in processes


def test_check_misses_the_preload_library(folder):
    (folder / LIBRARY.name).unlink()
    allowed, text = rows(run(folder / "reel-record", "--check").stdout)["--heap --via preload"]
    assert not allowed and "put libreel-heap.so beside reel-record" in text


@needs_root
@pytest.mark.parametrize("via", ["inject", "uprobe"])
def test_capabilities_reach_another_users_process(folder, via):
    prefix = as_nobody(*(uprobe_capabilities() if via == "uprobe" else ["dac_override"]),
                       "sys_ptrace")
    with started(shutil.copy(built("ageing"), folder), 10) as target:
        target.stdout.readline()
        with attached(folder / "trace.reel", target.pid, "--via", via, prefix=prefix,
                      program=folder / "reel-record") as recorder:
            run_phases(target)
            finish(target)
            finish(recorder)
    assert by_function(leaks_in(folder / "trace.reel")) == {"leak_in_phase": (50, 1)}


@needs_root
@pytest.mark.parametrize("wrapper", [[], ["nice", "env"]], ids=str)
def test_a_setuid_command_keeps_its_privileges_under_capabilities(folder, wrapper):
    program = Path(shutil.copy("/usr/bin/id", folder))
    os.chown(program, 65533, 65533)
    program.chmod(0o4755)
    result = run(*as_nobody(*uprobe_capabilities()), "./reel-record", "--via", "uprobe", "--",
                 *wrapper, program, "-u", cwd=folder)
    assert result.stdout == "65533\n"


GUEST_SCRIPT = f"""
cd /out; cp {RECORD} {LIBRARY} {built("leak")} /tmp
few="{" ".join(as_nobody("bpf", "perfmon"))} /tmp/reel-record"
$few --cpu -- true 2> paranoid.txt
echo 2 > /proc/sys/kernel/perf_event_paranoid
$few --via uprobe -o few.reel -- /tmp/leak
cp {built("hot_spots")} /tmp; chown 65533 /tmp/hot_spots; chmod 4755 /tmp/hot_spots
$few --cpu -o setuid.reel -d 500ms -- /tmp/hot_spots 1500 2> setuid.txt

echo +memory > /sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/small; mkfifo /tmp/input /tmp/output
reel-record --keep 16KiB -o oom.reel -- {" ".join(map(str, ageing.command()))} \\
    </tmp/input >/tmp/output &
exec 3>/tmp/input 4</tmp/output
read pid <&4; echo $pid > /sys/fs/cgroup/small/cgroup.procs
for phase in 1 2 3; do echo >&3; read done <&4; done
# With the group killed as a whole, it does not matter who reaches the limit.
echo 1 > /sys/fs/cgroup/small/memory.oom.group; echo 4M > /sys/fs/cgroup/small/memory.max
sh -c 'echo $$ > /sys/fs/cgroup/small/cgroup.procs; exec tail /dev/zero'
wait $!; echo $?
"""


def test_capabilities_and_the_oom_killer_on_a_guest_kernel(tmp_path):
    result = guest.run("6.12", GUEST_SCRIPT,
                       [RECORD, LIBRARY, SETPRIV, *map(built, ["leak", "ageing", "hot_spots"])],
                       tmp_path)
    assert "set kernel.perf_event_paranoid to 2" in (tmp_path / "paranoid.txt").read_text()
    assert by_function(leaks_in(tmp_path / "few.reel"))["remember_request"] == (4000000, 1000)
    assert "following it takes root or CAP_SYS_PTRACE" in (tmp_path / "setuid.txt").read_text()
    # On a busy host the recording may last until the program really exits.
    exits = replay(tmp_path / "setuid.reel", "--event", "exit")
    assert not [event for event in exits if event["time_ns"] < 1.4e9]

    assert result.stdout == f"{128 + signal.SIGKILL}\n"
    assert re.search(r"out of memory: Killed process \d+ \(ageing\)", result.dmesg)
    assert_all_leaks(3, tmp_path / "oom.reel")
    assert reel_json("info", tmp_path / "oom.reel")["from_ns"] > 0
