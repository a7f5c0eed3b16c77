"""Programs on overlayfs under Linux 6.1, whose mappings have another inode than stat gives."""
import pytest

import guest
from support.harness import RECORD, run
from support.heap import CALLS, one_block_each
from support.reports import by_function, leaks, site_of, up_to_main
from support.targets import built, compile_target

SCRIPT = """
set -e
insmod {module}
mkdir /tmp/layers /tmp/other; cd /tmp/layers
mount -t tmpfs tmpfs /tmp/other
mkdir lower copied-up xino late upper work late-upper late-work /tmp/other/upper /tmp/other/work
cp {calls} {steady} {libc} {libm} lower
mount -t overlay -o lowerdir=lower,upperdir=late-upper,workdir=late-work overlay late
mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay copied-up
mount -t overlay -o lowerdir=lower,upperdir=/tmp/other/upper,workdir=/tmp/other/work,xino=on \\
    overlay xino
chmod 555 copied-up/*

for kind in copied-up xino; do
    reel-record --via uprobe -o /out/$kind-uprobe.reel -- $kind/calls
    # Without root the recorder cannot use /proc/PID/map_files, and goes by the path.
    {setpriv} --reuid=65534 /tmp/reel-record -o /out/$kind-preload.reel -- $kind/calls
    {setpriv} --reuid=65534 /tmp/reel-record --via inject -o /out/$kind-inject.reel -- $kind/calls
done

# A file can also be copied up while it is mapped, and be rewritten in the copy.
mkfifo /tmp/input /tmp/output
LD_PRELOAD=$PWD/late/libm.so.6 late/steady 1 1 </tmp/input >/tmp/output &
exec 3>/tmp/input 4</tmp/output
read ready <&4
chmod 555 late/steady; cp {libc} late/libm.so.6
reel-record --via uprobe -o /out/late.reel -p $! 2>/tmp/messages 3>&- &
until grep -qs recording /tmp/messages; do kill -0 $!; sleep 0.1; done
exec 3>&-
wait $!
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    files = {"module": guest.module("6.1", "overlay"),
             "calls": compile_target(folder, "calls.c", "-Wl,-rpath,$ORIGIN"),
             "libc": run("cc", "-print-file-name=libc.so.6").stdout.strip(),
             "libm": run("cc", "-print-file-name=libm.so.6").stdout.strip(),
             "steady": built("steady"),
             "setpriv": "/usr/bin/setpriv"}
    recorder = [RECORD, RECORD.with_name("libreel-heap.so")]
    guest.run("6.1", f"cp {recorder[0]} {recorder[1]} /tmp" + SCRIPT.format(**files),
              [*recorder, *files.values()], folder)
    return folder


@pytest.mark.parametrize("via", ["uprobe", "preload", "inject"])
@pytest.mark.parametrize("kind", ["copied-up", "xino"])
def test_files_are_found_behind_their_mappings(out, kind, via):
    report = leaks(out / f"{kind}-{via}.reel")
    assert by_function(report, "calls") == one_block_each(CALLS) and not report["warnings"]
    site = site_of(report, "leak_valloc")
    assert up_to_main(site) == ["leak_valloc", "main"]
    assert {frame["module"] for frame in site["stack"]} == \
        {f"/tmp/layers/{kind}/{name}" for name in ("calls", "libc.so.6")}


def test_a_copy_that_is_made_later_gives_names_unless_it_was_rewritten(out):
    report = leaks(out / "late.reel")
    assert up_to_main(site_of(report, "leak_at_end")) == ["leak_at_end", "main"]
    warnings = str(report["warnings"])
    assert "overlayfs has copied /tmp/layers/late/steady since it was mapped" in warnings
    assert "the functions of /tmp/layers/late/libm.so.6 have no names" in warnings
