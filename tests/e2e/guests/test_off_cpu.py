"""--off-cpu on Debian's kernels, with each kind of target. Each is booted once."""
import pytest

import guest
from support.harness import RECORD
from support.targets import built
from support.waits import check_idle_scene, lives, stacks, top

SCRIPT = """
set -e
reel-record -o /out/lock.reel --off-cpu --cpu=199 -- waits lock 1 >/out/lock.txt
mkfifo /tmp/input /tmp/output
waits idle 3 </tmp/input >/tmp/output &
exec 3>/tmp/input
read -r ready </tmp/output
while grep -q '^State:.[RD]' /proc/$!/task/*/status; do sleep 0.1; done
echo $! >/out/pid
reel-record -o /out/all.reel --off-cpu --buffer perf -d 500ms -a
"""


@pytest.fixture(scope="module", params=guest.BPF_KERNELS)
def out(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    result = guest.run(request.param, SCRIPT, [RECORD, built("waits")], folder)
    assert "WARNING:" not in result.dmesg and "BUG:" not in result.dmesg
    return folder


def test_a_command(out):
    """Under emulation the threads that nap are slow, and may well lead the report."""
    trace = out / "lock.reel"
    assert top(trace)["by_name"]["take_lock"]["waits_in"] == "pthread_mutex_lock"
    lockers = [(life, thread) for life, thread in lives(trace, (out / "lock.txt").read_text())
               if life.name == "locker"]
    # One of the two emulated CPUs stands still while the other has its turn.
    assert sum(thread["blocked_ns"] + thread["run_queue_ns"] + thread["cpu_ns"]
               for _, thread in lockers) == pytest.approx(sum(life.length for life, _ in lockers),
                                                          rel=0.05)
    assert len(lockers) == 6


def test_the_whole_machine(out):
    check_idle_scene(out / "all.reel", "--pid", (out / "pid").read_text().strip(), pool=3)
    [(frames, _)] = stacks(out / "all.reel", "--focus", "^kthreadd$", "--ignore", "run queue")
    assert frames[-1] == "kthreadd" and "[stack cut]" not in frames
    assert not top(out / "all.reel", "--focus", "^swapper")["total"]
