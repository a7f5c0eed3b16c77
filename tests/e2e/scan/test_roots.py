"""What holds a block and what does not. Each function of these fixtures names its own verdict."""
import pytest

from support.glibcs import OTHER_GLIBCS, Sysroot
from support.harness import reel
from support.heap import each_agent, each_outside_path, each_path
from support.reports import leaks
from support.scans import (census, go_on, holders, misjudged, named_functions, paused, scan,
                           scan_late, valgrind_verdicts, verdicts_of)
from support.targets import built, compile_target, each_level

PLUGIN = built("libholding_plugin.so")


@each_path
@each_level
def test_roots(tmp_path, via, level):
    program = built("scan_roots", level)
    trace = scan(tmp_path, program, PLUGIN, via=via)
    assert not misjudged(verdicts_of(trace), named_functions(program, PLUGIN))
    assert not leaks(trace)["uncertain"]


@each_path
@each_level
def test_threads(tmp_path, via, level):
    program = built("scan_threads", level)
    verdicts = verdicts_of(scan(tmp_path, program, via=via))
    assert not misjudged(verdicts, named_functions(program))
    assert verdicts["lost_as_result_of_detached_thread"] == {"lost": (20000, 100)}


@pytest.mark.parametrize("source", ["scan_roots.c", "scan_threads.c"])
def test_in_a_static_program(tmp_path, source):
    program = compile_target(tmp_path, source, "-static")
    assert not misjudged(verdicts_of(scan(tmp_path, program, via="inject")),
                         named_functions(program))


@pytest.mark.parametrize("release", OTHER_GLIBCS)
@pytest.mark.parametrize("source", ["scan_roots.c", "scan_threads.c", "scan_odd_stacks.c"])
def test_on_other_releases_of_glibc(tmp_path, source, release):
    """Each has its own layout of a thread's descriptor."""
    glibc = Sysroot(release)
    program = compile_target(tmp_path, source, *glibc.flags, *glibc.dynamic_flags, "-ldl")
    arguments = {"scan_roots.c": [PLUGIN], "scan_odd_stacks.c": ["coroutine", "local", "thread"]}
    verdicts = verdicts_of(scan(tmp_path, program, *arguments.get(source, [])))
    assert not misjudged(verdicts, named_functions(program, *[PLUGIN] * ("roots" in source)))


@each_outside_path
@pytest.mark.parametrize("command", [["scan_roots", PLUGIN], ["scan_threads"]],
                         ids=lambda command: command[0])
def test_in_a_process_that_runs_on(tmp_path, via, command):
    program = built(command[0])
    with paused(program, *command[1:]) as target:
        trace = scan_late(tmp_path, target, "--via", via)
    assert not misjudged(verdicts_of(trace), named_functions(program, *command[1:]))


def test_valgrind_agrees_on_the_roots_that_it_knows(tmp_path):
    program = built("scan_roots", "-O0")
    verdicts = valgrind_verdicts(tmp_path, program, PLUGIN, options=["--keep-debuginfo=yes"])
    assert set(misjudged(verdicts, named_functions(program, PLUGIN))) <= {
        "reachable_from_epoll_set", "reachable_from_generated_code",
        "reachable_from_vector_register", "reachable_from_read_only_mapping",
        "reachable_from_plugin_tls"}
    # A descriptor points into the middle of the table that leads to a plugin's storage.
    assert "lost" not in verdicts["reachable_from_plugin_tls"]


def test_valgrind_agrees_on_threads(tmp_path):
    program = built("scan_threads", "-O0")
    names = named_functions(program)
    assert not misjudged(valgrind_verdicts(tmp_path, program), names).keys() & names


def test_each_kind_of_root_is_named(tmp_path):
    held_by = {finding["function"]: finding["held_by"] for finding in
               leaks(scan(tmp_path, built("scan_roots"), PLUGIN))["findings"]}
    for function, root in [("data", "in_data"), ("bss", "in_bss"), ("plugin_global", "global"),
                           ("tls", "thread-local"), ("stack", "stack"),
                           ("vector_register", "registers"), ("moved_mapping", "mapp"),
                           ("epoll_set", "epoll")]:
        assert root in held_by[f"reachable_from_{function}"][0]


def test_census_finds_as_many_lost_blocks(tmp_path):
    with paused(built("scan_roots"), PLUGIN) as target:
        go_on(target)
        roots = holders(census(tmp_path, target))["roots"]
    # Three threads lose one below their stack pointers, and three other functions one each.
    assert [root["blocks"] for root in roots if root["is_lost"]] == [6]


@pytest.mark.parametrize("who", ["main", "thread"])
@pytest.mark.parametrize("where", ["block", "mapping", "global", "local"])
@pytest.mark.parametrize("how", ["coroutine", "signal"])
def test_both_stacks_of_a_thread_hold_blocks(tmp_path, how, where, who):
    program = built("scan_odd_stacks")
    trace = scan(tmp_path, program, how, where, who)
    assert not misjudged(verdicts_of(trace), named_functions(program))
    assert not leaks(trace)["uncertain"]


ANYWAY = {"lost_anyway", "reachable_anyway"}


@each_path
def test_unreadable_pages_are_skipped_and_counted(tmp_path, via):
    trace = scan(tmp_path, built("scan_troubles"), "unreadable", via=via)
    assert not misjudged(verdicts_of(trace), {*ANYWAY, "reachable_beside_unreadable_page"})
    for report in leaks(trace), holders(trace):
        assert report["uncertain"]
        assert any("8.0 KiB" in str(warning) for warning in report["warnings"])


@each_path
def test_a_thread_may_hold_the_locks_of_the_loader(tmp_path, via):
    trace = scan(tmp_path, built("scan_troubles"), "in_loader", PLUGIN, via=via)
    assert not misjudged(verdicts_of(trace), ANYWAY)


@each_path
def test_the_registers_that_the_caller_of_exit_keeps_hold_blocks(tmp_path, via):
    trace = scan(tmp_path, built("scan_troubles"), "registers", via=via)
    assert not misjudged(verdicts_of(trace), {*ANYWAY, "reachable_from_caller_of_exit"})


@each_agent
def test_the_main_thread_may_have_ended_first(tmp_path, via):
    trace = scan(tmp_path, built("scan_troubles"), "without_main", via=via)
    assert not misjudged(verdicts_of(trace), {*ANYWAY, "reachable_from_last_thread"})


@each_agent
@pytest.mark.parametrize("state", ["fork", "fork_with_thread"])
def test_a_forked_child_has_verdicts_of_its_own(tmp_path, via, state):
    trace = scan(tmp_path, built("scan_troubles"), state, via=via)
    verdicts = verdicts_of(trace)
    of_thread = ["reachable_from_thread_of_parent"] * (state != "fork")
    assert not misjudged(verdicts, {*ANYWAY, "lost_in_child", "reachable_in_child", *of_thread})
    assert verdicts["lost_anyway"] == {"lost": (200, 1)}
    # The child's copy of the block that its parent has lost does not count again.
    assert holders(trace)["classes"]["lost"] == 3000 + 200


def suppressing(folder, *functions):
    path = folder / "suppressions"
    path.write_text("".join(f"leak:{function}\n" for function in functions))
    return ["--suppressions", path]


@pytest.mark.parametrize("function", ["lost_leader", "ignored_scope"])
def test_a_suppression_takes_the_blocks_that_hang_from_its_own(tmp_path, function):
    trace = scan(tmp_path, built("scan_troubles"), "leaders")
    assert leaks(trace)["classes"] == {"lost": 3200, "indirect": 600, "possible": 0,
                                       "reachable": 200, "unscanned": 0}
    options = suppressing(tmp_path, function)
    report = leaks(trace, *options)
    assert (report["classes"]["lost"], report["classes"]["indirect"]) == (200, 0)
    assert (report["suppressed_bytes"], report["suppressed_blocks"]) == (3600, 6)
    reel("leaks", trace, "--fail-on", "lost", *options, status=1)
    reel("leaks", trace, "--fail-on", "lost", *suppressing(tmp_path, function, "lost_anyway"))


def test_what_libc_keeps_for_threads_is_suppressed_by_default(tmp_path):
    trace = scan(tmp_path, built("scan_dead_thread"))
    assert leaks(trace)["classes"]["reachable"] == 0
    assert leaks(trace, "--no-builtin-suppressions")["classes"]["reachable"] > 0
