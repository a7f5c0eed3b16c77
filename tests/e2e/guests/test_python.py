"""The BPF programs read Python's frames on Debian's kernels too, by either transport."""
from pathlib import Path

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


@pytest.mark.parametrize("kernel, buffer", zip(guest.KERNELS, ["ring", "perf"]))
def test_python_frames_on_a_guest_kernel(tmp_path, kernel, buffer):
    python = Path("/usr/bin/python3").resolve()
    library = Path("/usr/lib") / python.name
    guest.run(kernel, f"reel-record --cpu --heap --via uprobe --sample 64K --buffer {buffer} "
              f"-o /out/trace.reel -- {python} -I -S -c '{PROGRAM}'",
              [RECORD, python, library / "encodings", library / "os.py"], tmp_path)
    for cost in ["cpu", "allocated"]:
        stacks = reel("folded", tmp_path / "trace.reel", "--of", cost).stdout
        assert ";<module> (<string>);outer (<string>);inner (<string>)" in stacks
        assert "[unknown Python" not in stacks
