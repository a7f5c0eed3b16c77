"""Every source of the cross-built recorder, in arm64 guests. This machine's analyzer judges."""
import re

import pytest

import guest
from machines import MACHINES
from support import hard_frames
from support.counters import COUNTED, assert_costs_of_counted, by_name, count
from support.cross_build import cross_built, recorder_and
from support.harness import ROOT, reel_json
from support.heap import CALLS, HEAP_PATHS, one_block_each
from support.kernel import CUT, check_kernel_objects, check_system_call, samples, under
from support.machine import ARCHITECTURES
from support.needs import IS_THOROUGH
from support.reports import by_function, leaks, site_of, up_to_main
from support.scans import holders, misjudged, named_functions, verdicts_of
from support.waits import check_idle_scene

ARM64 = ARCHITECTURES["aarch64"]
GUESTS = [name for name in MACHINES if name.startswith("arm64")] if IS_THOROUGH else ["arm64-6.12"]
SCRIPT = ROOT / "tests" / "guest" / "every_source.sh"
SCENES = "preload inject uprobe census cpu off_cpu kmem counters"
TROUBLE = re.compile("failed with|using uprobes|warning: (?!the allocator is busy)")
PLUGIN = cross_built("libholding_plugin.so")

each_path = pytest.mark.parametrize("via", HEAP_PATHS)


@pytest.fixture(scope="module", params=GUESTS)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def out(kernel, tmp_path_factory):
    files = recorder_and("calls", "hard_frames", "scan_roots", PLUGIN.name, "restless",
                         "awkward_places", "waits", "kernel_objects", "counted")
    folder = tmp_path_factory.mktemp("guest")
    script = f"PLUGIN={PLUGIN} COUNTS='{' '.join(count(*COUNTED))}' sh {SCRIPT} {SCENES}"
    guest.run(kernel, script, [SCRIPT, *files], folder, timeout=900)
    return folder


@pytest.fixture
def trace(out):
    def of_name(name):
        log = (out / f"{name}.log").read_text()
        assert not TROUBLE.search(log), log
        info = reel_json("info", out / f"{name}.reel")
        assert (info["architecture"], info["lost"]) == ("aarch64", 0)
        return out / f"{name}.reel"
    return of_name


@each_path
def test_known_leaks(trace, via):
    report = leaks(trace(f"calls-{via}"))
    assert by_function(report) == one_block_each(CALLS) and not report["uncertain"]
    assert all(up_to_main(site_of(report, name)) == [name, "main"] for name in CALLS)


@each_path
def test_leaks_under_hard_frames(trace, via):
    hard_frames.check_leaks(trace(f"frames-{via}"), ARM64)


@each_path
def test_scan(trace, via):
    scanned = trace(f"scan-{via}")
    assert not misjudged(verdicts_of(scanned), named_functions(cross_built("scan_roots"), PLUGIN))
    assert not leaks(scanned)["uncertain"]


def test_attaching_to_a_restless_target(out):
    info = reel_json("info", out / "attached.reel")
    assert info["heap_method"] == "inject" and info["events"]["alloc"]
    assert (out / "restless.txt").read_text() == "ready\nunharmed\n"


def test_census(trace):
    assert [root["blocks"] for root in holders(trace("census"))["roots"] if root["is_lost"]] == [6]


def test_cpu_samples(trace):
    hard_frames.check_samples(trace("cpu"), ARM64)
    stacks = samples(trace("cpu"))
    check_system_call(stacks, ARM64)
    in_vdso = under(stacks, "awkward_places", "main", "vdso")
    assert in_vdso.total() >= 30 and not under(stacks, "awkward_places", CUT)


def test_waits(trace):
    check_idle_scene(trace("off-cpu"), pool=3)


def test_kernel_memory(trace, out, kernel):
    page = {"16k": 16384, "64k": 65536}.get(kernel.split("-")[-1], 4096)
    check_kernel_objects(trace("kmem"), (out / "kmem.txt").read_text(), ARM64, page)


def test_software_counters(trace):
    assert_costs_of_counted(trace("counters"), cpus=2)


def test_hardware_counter(trace):
    """The function is a loop of two instructions, which runs a million times."""
    instructions = by_name(trace("instructions"))["signed_leaf"]["counters"]["instructions:u"]
    assert 2000000 <= instructions["mean"] <= instructions["max"] < 2000010
