"""What arm64 adds to patches and scans: a jump's short reach, guarded pages, and tags."""
import re
import sys
from pathlib import Path

from support.harness import record, reel_json
from support.machine import only_on
from support.processes import started
from support.scans import misjudged, named_functions, scan, verdicts_of
from support.targets import built

pytestmark = only_on("aarch64", "only arm64 has these")

# Whatever is mapped later lies far below the libraries.
CROWD = "import mmap; crowd = [mmap.mmap(-1, 1 << 14, mmap.MAP_PRIVATE) for _ in range(20000)]\n"


def guarded_sizes(smaps):
    """Of the loader's code, by whether BTI guards it."""
    sizes = {}
    for size, flags in re.findall(r"r-xp .*/ld-linux.*\nSize: *(\d+)(?s:.*?)VmFlags:(.*)", smaps):
        sizes["bt" in flags.split()] = sizes.get("bt" in flags.split(), 0) + int(size)
    return sizes


def test_loader_is_patched_in_a_crowded_process_and_stays_guarded(tmp_path):
    script = CROWD + "import _ctypes; print(open('/proc/self/smaps').read())"
    result = record(tmp_path / "t.reel", "--via", "preload", "--", sys.executable, "-c", script)
    assert "unseen" not in result.stderr
    untraced = guarded_sizes(Path("/proc/self/smaps").read_text())
    assert untraced and guarded_sizes(result.stdout) == untraced


def test_agent_that_is_far_from_the_code_comes_and_goes(tmp_path):
    script = CROWD + "import time; print(flush=True)\nwhile True: bytes(1000); time.sleep(0.001)"
    with started(sys.executable, "-c", script) as target:
        target.stdout.readline()
        for _ in range(2):
            said = record(tmp_path / "t.reel", "-d", "100ms", "-p", target.pid).stderr
            assert f"process {target.pid}" not in said
            assert reel_json("info", tmp_path / "t.reel")["events"]["alloc"]
            assert "reel-heap" not in Path(f"/proc/{target.pid}/maps").read_text()


def test_tagged_and_signed_pointers_hold_their_blocks(tmp_path):
    program = built("tagged_pointers")
    assert not misjudged(verdicts_of(scan(tmp_path, program)), named_functions(program))
