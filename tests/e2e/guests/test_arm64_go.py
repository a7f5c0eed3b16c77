"""Stacks of a Go program on arm64: across cgo and callbacks, and on the runtime's own stacks."""
import pytest

import guest
from support.cross_build import recorder_and
from support.go import build_go
from support.go_stacks import check_leaks, check_samples
from support.heap import HEAP_PATHS
from support.targets import source_of

# The emulated CPU is slow to supply rules, so the buffer must hold many copies of stacks.
SCRIPT = f"""
for via in {" ".join(HEAP_PATHS)}; do
    reel-record --via $via -o /out/$via.reel -- program leak >/out/$via.txt || exit
done
reel-record --cpu=1999 --cpu-event cpu-clock --buffer-size 64M -o /out/cpu.reel -- program spin 300
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    program = build_go(tmp_path_factory.mktemp("go"), source_of("go_stacks.go").read_text(),
                       "-ldflags=-s -w", GOARCH="arm64", CC="aarch64-linux-gnu-gcc")
    guest.run("arm64-6.12", SCRIPT, [program, *recorder_and()], folder, timeout=900)
    return folder


@pytest.mark.parametrize("via", HEAP_PATHS)
def test_leaks_in_c_have_the_frames_of_gos_own_traceback(out, via):
    check_leaks(out / f"{via}.reel", (out / f"{via}.txt").read_text())


def test_samples(out):
    check_samples(out / "cpu.reel")
