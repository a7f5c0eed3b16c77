"""Programs on overlayfs under Linux 6.1, whose mappings have another inode than stat gives."""
import pytest

import guest
from support.harness import RECORD, run
from support.heap import CALLS, one_block_each
from support.reports import by_function, leaks, site_of, up_to_main
from support.targets import compile_target

SCRIPT = """
set -e
insmod {module}
mkdir /tmp/layers /tmp/other; cd /tmp/layers
mount -t tmpfs tmpfs /tmp/other
mkdir lower copied-up xino upper work /tmp/other/upper /tmp/other/work
cp {calls} {libc} lower
mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay copied-up
mount -t overlay -o lowerdir=lower,upperdir=/tmp/other/upper,workdir=/tmp/other/work,xino=on \\
    overlay xino
chmod 555 copied-up/*

for kind in copied-up xino; do
    reel-record --via uprobe -o /out/$kind-uprobe.reel -- $kind/calls
    # Without root the recorder cannot use /proc/PID/map_files, and goes by the path.
    {setpriv} --reuid=65534 /tmp/reel-record -o /out/$kind-preload.reel -- $kind/calls
done
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    files = {"module": guest.module("6.1", "overlay"),
             "calls": compile_target(folder, "calls.c", "-Wl,-rpath,$ORIGIN"),
             "libc": run("cc", "-print-file-name=libc.so.6").stdout.strip(),
             "setpriv": "/usr/bin/setpriv"}
    recorder = [RECORD, RECORD.with_name("libreel-heap.so")]
    guest.run("6.1", f"cp {recorder[0]} {recorder[1]} /tmp" + SCRIPT.format(**files),
              [*recorder, *files.values()], folder)
    return folder


@pytest.mark.parametrize("via", ["uprobe", "preload"])
@pytest.mark.parametrize("kind", ["copied-up", "xino"])
def test_files_are_found_behind_their_mappings(out, kind, via):
    report = leaks(out / f"{kind}-{via}.reel")
    assert by_function(report, "calls") == one_block_each(CALLS) and not report["warnings"]
    site = site_of(report, "leak_valloc")
    assert up_to_main(site) == ["leak_valloc", "main"]
    assert {frame["module"] for frame in site["stack"]} == \
        {f"/tmp/layers/{kind}/{name}" for name in ("calls", "libc.so.6")}
