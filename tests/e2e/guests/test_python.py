"""The BPF programs read Python's frames on Debian's kernels too, by either transport."""
from itertools import cycle

import pytest

import guest
from support.harness import RECORD, reel

PROGRAM = """
def inner():
    for _ in range(20000):
        bytearray(600)
def outer():
    inner()
outer()"""


@pytest.mark.parametrize("kernel, buffer", zip(guest.BPF_KERNELS, cycle(["ring", "perf"])))
def test_python_frames_on_a_guest_kernel(tmp_path, kernel, buffer):
    guest.run(kernel, f"reel-record --cpu --heap --via uprobe --sample 64K --buffer {buffer} "
              f"-o /out/trace.reel -- {guest.PYTHON} -I -S -c '{PROGRAM}'",
              [RECORD, *guest.PYTHON_FILES], tmp_path)
    for cost in ["cpu", "allocated"]:
        stacks = reel("folded", tmp_path / "trace.reel", "--of", cost).stdout
        assert ";<module> (<string>);outer (<string>);inner (<string>)" in stacks
        assert "[unknown Python" not in stacks
