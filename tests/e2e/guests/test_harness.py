"""The guest harness itself: what other tests conclude from a guest rests on this."""
import os

import guest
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
