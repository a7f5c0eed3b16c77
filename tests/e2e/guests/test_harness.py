"""The guest harness itself: what other tests conclude from a guest rests on this."""
import os
import sys

import pytest

import guest
from support.harness import run
from support.targets import built


def test_files_go_in_and_results_come_back(tmp_path):
    noise = tmp_path / "noise"
    noise.write_bytes(os.urandom(3 << 20))
    (tmp_path / "link").symlink_to("noise")
    script = f"""
        leak && uname -r && nproc && readlink {tmp_path}/link
        mkdir /out/folder && cp {tmp_path}/link /out/folder/copy
        echo complaint >&2
        exit 7"""
    result = guest.run("6.12", script, [built("leak"), tmp_path / "link"], tmp_path / "out",
                       status=7)
    release, cpus, target = result.stdout.split()
    assert (release[:5], cpus, target, result.stderr) == ("6.12.", "2", "noise", "complaint\n")
    assert "Dynamic Preempt: full" in result.dmesg
    assert (tmp_path / "out" / "folder" / "copy").read_bytes() == noise.read_bytes()


@pytest.mark.parametrize("ci, status, word", [("", 0, "1 skipped"), ("true", 1, "1 failed")])
def test_a_missing_kernel_is_a_skip_except_in_ci(tmp_path, ci, status, word):
    (tmp_path / "test_one.py").write_text("import guest\ndef test(): guest.run('6.1', 'true')\n")
    environment = {**os.environ, "CI": ci, "REEL_KERNELS": str(tmp_path),
                   "PYTHONPATH": str(guest.HERE)}
    output = run(sys.executable, "-m", "pytest", "-rs", tmp_path, status=status,
                 env=environment).stdout
    assert word in output and "6.1 guest" in output
