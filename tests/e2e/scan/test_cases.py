"""Small programs whose every block has a known verdict, by each way in."""
import pytest

from support.harness import reel
from support.heap import each_outside_path, each_path
from support.machine import PAGE
from support.reports import leaks
from support.scans import (CLASSES, census, go_on, holders, paused, scan, scan_late, totals,
                           valgrind_verdicts, verdicts_of)
from support.targets import built, compile_target, each_level

CASES = {
    "scan_lists": {
        "lose_single_block": {"lost": (1001, 1)},
        "lose_list_of_ten": {"lost": (48, 1), "indirect": (432, 9)},
        "lose_ring_of_three": {"lost": (64, 1), "indirect": (128, 2)},
        "lose_self_pointer": {"lost": (80, 1)},
        "lose_behind_freed_holder": {"lost": (112, 1)},
        "keep_list_in_global": {"reachable": (160, 5)},
        "keep_empty_block": {"reachable": (0, 1)},
    },
    "scan_dead_thread": {
        "lose_on_dead_thread_stack": {"lost": (2100, 1)},
        "lose_in_dead_thread_tls": {"lost": (2200, 1)},
        "lose_thread_result": {"lost": (2300, 1)},
    },
    "scan_pools": {
        "keep_in_private_pool": {"reachable": (3100, 1)},
        "keep_in_shared_pool": {"reachable": (3200, 1)},
        "keep_in_dontfork_pool": {"reachable": (3300, 1)},
        "lose_with_unmapped_pool": {"lost": (3400, 1)},
        "lose_huge_block": {"lost": (1048576, 1)},
        "lose_child_of_huge_block": {"indirect": (3500, 1)},
        "keep_huge_aligned_block": {"reachable": (524288, 1)},
    },
    "scan_exit_stack": {
        "keep_in_exiting_frame": {"reachable": (4100, 1)},
        "lose_in_dead_frame": {"lost": (4200, 1)},
    },
}

each_case = pytest.mark.parametrize("case", CASES)
each_pausing_case = pytest.mark.parametrize("case", sorted(CASES.keys() - {"scan_exit_stack"}))


def assert_verdicts(verdicts, case):
    """The C library has a few blocks of its own, which it keeps."""
    others = {name: classes for name, classes in verdicts.items() if name not in CASES[case]}
    assert {name: verdicts.get(name) for name in CASES[case]} == CASES[case]
    assert all(list(classes) == ["reachable"] for classes in others.values()), others


def with_usable_sizes(case):
    """A walk knows only the size of each block's chunk."""
    def usable(size):
        return size + PAGE - 16 if size >= 1 << 19 else max(24, (size + 7) // 16 * 16 + 8)

    return totals({name: {kind: (usable(size // blocks) * blocks, blocks)
                          for kind, (size, blocks) in classes.items()}
                   for name, classes in CASES[case].items()})


def assert_walked(trace, case):
    found, expected = holders(trace)["classes"], with_usable_sizes(case)
    assert [found[kind] for kind in CLASSES[:3]] == [expected[kind] for kind in CLASSES[:3]]
    assert found["reachable"] == pytest.approx(expected["reachable"], abs=4096)
    assert found["unscanned"] == 0


@each_case
def test_valgrind_gives_these_verdicts(tmp_path, case):
    assert valgrind_verdicts(tmp_path, built(case, "-O0")) == CASES[case]


@each_path
@each_level
@each_case
def test_at_exit(tmp_path, case, level, via):
    trace = scan(tmp_path, built(case, level), via=via)
    assert_verdicts(verdicts_of(trace), case)
    assert not leaks(trace)["uncertain"]
    reel("leaks", trace, "--fail-on", "lost", status=1)


@pytest.fixture(scope="module", params=CASES)
def static_case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("static")
    return request.param, compile_target(folder, f"{request.param}.c", "-static")


@each_outside_path
def test_at_exit_of_a_static_program(tmp_path, static_case, via):
    case, program = static_case
    assert_verdicts(verdicts_of(scan(tmp_path, program, via=via)), case)


@each_path
def test_dead_frames_under_exit_hold_nothing_at_any_address(tmp_path, via):
    for _ in range(30):
        assert_verdicts(verdicts_of(scan(tmp_path, built("scan_exit_stack"), via=via)),
                        "scan_exit_stack")


@each_path
@pytest.mark.parametrize("ending", ["_exit", "quick_exit"])
def test_dead_frames_under_other_endings_hold_nothing(tmp_path, via, ending):
    assert_verdicts(verdicts_of(scan(tmp_path, built("scan_exit_stack"), ending, via=via)),
                    "scan_exit_stack")


@each_outside_path
@each_pausing_case
def test_attached_to_a_process_that_runs_on(tmp_path, case, via):
    with paused(built(case)) as target:
        trace = scan_late(tmp_path, target, "--via", via)
        assert target.poll() is None
    assert_verdicts(verdicts_of(trace), case)


@each_pausing_case
def test_census_has_the_same_verdicts(tmp_path, case):
    with paused(built(case)) as target:
        go_on(target)
        assert_walked(census(tmp_path, target), case)


@each_pausing_case
def test_blocks_that_sampling_has_passed_over_have_the_same_verdicts(tmp_path, case):
    assert_walked(scan(tmp_path, built(case), options=["--sample=1024GiB"]), case)
    with paused(built(case)) as target:
        assert_walked(scan_late(tmp_path, target, "--sample=1024GiB"), case)
