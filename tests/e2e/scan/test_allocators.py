"""Verdicts on allocators whose heaps cannot be walked."""
import pytest

from support.harness import record, reel
from support.heap import ALLOCATORS, each_outside_path, each_path, room_for
from support.reports import leaks
from support.scans import (go_on, misjudged, named_functions, paused, scan, scan_late,
                           verdicts_of)
from support.targets import built, compile_on_musl, compile_target

PLUGIN = built("libholding_plugin.so")

each_allocator = pytest.mark.parametrize("allocator", ALLOCATORS)
each_linking = pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])


def misjudged_on(folder, allocator, *command, via="preload"):
    trace = scan(folder, "env", f"LD_PRELOAD={allocator}", *command, via=via)
    wrong = misjudged(verdicts_of(trace), named_functions(*command))
    # The last of a row of these is lost: its pointer is taken for one to the block that follows.
    wrong.pop("held_as_empty_array_with_wide_cookie", None)
    if "tcmalloc" in allocator:
        # It does lose this block, and it takes the whole break for its heap.
        wrong.pop("MallocExtension::Register(MallocExtension*)", None)
        wrong.pop("reachable_from_own_break", None)
    return wrong


@each_path
@each_allocator
@pytest.mark.parametrize("command", [["scan_roots", PLUGIN], ["scan_threads"], ["scan_odd_blocks"]],
                         ids=lambda command: command[0])
def test_full_verdicts_from_the_start(tmp_path, allocator, command, via):
    assert not misjudged_on(tmp_path, allocator, built(command[0]), *command[1:], via=via)


@each_allocator
def test_what_an_allocator_loses_itself_fails_no_gate(tmp_path, allocator):
    trace = scan(tmp_path, "env", f"LD_PRELOAD={allocator}", "sqlite3", ":memory:", "select 1")
    reel("leaks", trace, "--fail-on", "lost")


@pytest.fixture(scope="module")
def user_of_slack(tmp_path_factory):
    return compile_target(tmp_path_factory.mktemp("slack"), "scan_odd_blocks.cpp", "-DUSES_SLACK")


@each_allocator
def test_a_program_that_asks_for_usable_sizes_may_fill_them(tmp_path, allocator, user_of_slack):
    assert not misjudged_on(tmp_path, allocator, user_of_slack)


@each_linking
@pytest.mark.parametrize("source", ["scan_roots.c", "scan_threads.c"])
def test_full_verdicts_on_musl(tmp_path, source, flags):
    command = [compile_on_musl(tmp_path, source, *flags)]
    if source == "scan_roots.c" and not flags:
        command.append(compile_on_musl(tmp_path, "libraries/holding_plugin.c", "-shared", "-fPIC"))
    trace = scan(tmp_path, *command, via="inject" if flags else "preload")
    assert not misjudged(verdicts_of(trace), named_functions(*command))


def assert_partial(trace):
    """The allocator's own tables point to some blocks, such as the first of each slab."""
    verdicts = verdicts_of(trace)
    assert list(verdicts["reachable_in_turn"]) == ["unscanned"]
    assert verdicts["lost_in_turn"]["lost"][0] > 0.75 * 200 * 2000
    classes = leaks(trace)["classes"]
    assert classes["reachable"] == classes["possible"] == 0


@each_outside_path
@each_allocator
def test_attached_late_a_block_is_lost_or_unscanned(tmp_path, allocator, via):
    with paused(built("scan_troubles"), "many", LD_PRELOAD=allocator) as target:
        assert_partial(scan_late(tmp_path, target, "--via", via, *room_for(8192, via)))


@each_linking
def test_attached_late_to_musl_a_block_is_lost_or_unscanned(tmp_path, flags):
    with paused(compile_on_musl(tmp_path, "scan_troubles.c", *flags), "many") as target:
        assert_partial(scan_late(tmp_path, target))


@each_allocator
def test_sampled_a_block_is_lost_or_unscanned(tmp_path, allocator):
    assert_partial(scan(tmp_path, "env", f"LD_PRELOAD={allocator}", built("scan_troubles"), "many",
                        options=["--sample=256"]))


@each_allocator
def test_sampled_no_root_is_overlooked(tmp_path, allocator):
    trace = scan(tmp_path, "env", f"LD_PRELOAD={allocator}", built("scan_roots"), PLUGIN,
                 options=["--sample=8"])
    verdicts = verdicts_of(trace)
    for name in named_functions(built("scan_roots"), PLUGIN):
        assert name.startswith("lost_") or list(verdicts[name]) == ["unscanned"], name


def assert_census_is_refused(folder, target):
    trace = folder / "census.reel"
    go_on(target)
    messages = record(trace, "--census", "-p", target.pid, status=None).stderr
    assert "only glibc's heap" in messages and "--scan" in messages
    assert reel("holders", trace, status=None).returncode != 0
    assert target.poll() is None
    return messages


@each_allocator
def test_census_is_refused(tmp_path, allocator):
    with paused(built("scan_lists"), LD_PRELOAD=allocator) as target:
        assert allocator.split(".")[0] in assert_census_is_refused(tmp_path, target)


@each_linking
def test_census_of_musl_is_refused(tmp_path, flags):
    with paused(compile_on_musl(tmp_path, "scan_lists.c", *flags)) as target:
        assert_census_is_refused(tmp_path, target)
