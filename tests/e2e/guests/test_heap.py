"""The same recorder on Debian's kernels: 6.1 has no multi-uprobe links, and 6.12 preempts fully."""
import pytest

import guest
from support.harness import RECORD, REEL, reel_json
from support.heap import CALLS, one_block_each
from support.reports import by_function, leaks, site_of, up_to_main
from support.targets import built

SCRIPT = """
set -e
record() { name=$1; shift; reel-record --via uprobe -o /out/$name.reel "$@"; }
record ring -- calls
record perf --buffer perf -- calls
record sandboxed -- sandboxed
record handoff -- handoff 1500
reel-record -o /out/preload.reel -- calls

# Lets the sample go on once it has hit a probe that was set after the gap.
resume_when_seen() {
    until reel replay /out/$1.reel --json 2>/dev/null | grep -q '"size": 4001,'; do sleep 1; done
}
for kind in main-exits thread-execs; do
    resume_when_seen $kind | record $kind -- $(which family) $kind
done
"""


@pytest.mark.parametrize("kernel", guest.KERNELS)
def test_heap_on_a_guest_kernel(tmp_path, kernel):
    # pthread_exit loads libgcc.
    programs = [RECORD, REEL, RECORD.with_name("libreel-heap.so"),
                "/lib/x86_64-linux-gnu/libgcc_s.so.1",
                *map(built, ["calls", "sandboxed", "handoff", "family"])]
    assert guest.run(kernel, SCRIPT, programs, tmp_path).stdout == "alive\n"

    for name in ("ring", "perf", "preload"):
        report = leaks(tmp_path / f"{name}.reel")
        assert by_function(report) == one_block_each(CALLS) and not report["uncertain"]
        assert up_to_main(site_of(report, "leak_valloc")) == ["leak_valloc", "main"]
    assert by_function(leaks(tmp_path / "sandboxed.reel")) == {"leak_in_sandbox": (4000, 100)}
    assert by_function(leaks(tmp_path / "handoff.reel"), "handoff") == \
        {"leak_in_thread": (60 * 77, 60)}
    assert reel_json("info", tmp_path / "handoff.reel")["stacks"]["cut"] == 0
    assert site_of(leaks(tmp_path / "main-exits.reel"), "leak_in_child")["bytes"] == 2000
    assert by_function(leaks(tmp_path / "thread-execs.reel")) == {"leak_after_exec": (3000, 1)}
