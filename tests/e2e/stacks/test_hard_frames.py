"""Frames whose unwind data is unusual, elsewhere or absent, for the heap and for CPU samples."""
import re

import pytest

from support.hard_frames import check_leaks, check_samples, guessed
from support.harness import RECORD, record, reel, run
from support.heap import each_agent, each_path, record_heap, record_with_pauses, wait_for_pause
from support.kernel import CUT, samples, under
from support.machine import NATIVE
from support.needs import need_program, needs_root
from support.processes import attached, finish, started
from support.reports import OWN_NAMES, functions, leaks, site_of, up_to_main
from support.targets import WITHOUT_EH_FRAME, built, compile_on_musl, compile_target

WARNING = "has no unwind data, so its callers are guessed"
LEAK = ["remember_request", "handle", "main"]
ONLY_DEBUG_FRAME = ["-g", *WITHOUT_EH_FRAME, "-fomit-frame-pointer"]


@pytest.fixture(scope="module")
def debugged():
    """The stacks of the leaks up to main, as gdb has them, but for those that it cannot follow."""
    output = run(need_program("gdb"), "-batch", "-nx", "-iex", "set debuginfod enabled off",
                 "-ex", "handle SIGUSR1 nostop", "-ex", "break work", "-ex", "run",
                 *["-ex", "backtrace", "-ex", "continue"] * 4, "--args", built("hard_frames"),
                 "leak").stdout
    return [re.findall(r"^#\d+ +(?:\w+ (?:\[PAC\] )?in )?(\w+|<signal)", "#0" + stack,
                       re.MULTILINE) for stack in output.split("\n#0")[1:]]


@each_path
def test_leaks_under_hard_frames(tmp_path, via, debugged):
    """Each stack occurs once, so under uprobes the recorder has no rule for it beforehand."""
    trace, _ = record_heap(tmp_path, via, built("hard_frames"), "leak")
    found = check_leaks(trace, NATIVE)
    assert debugged[0][:3] == ["work", "on_signal", "<signal"]
    assert len(debugged) == 4 and all(tuple(stack) in found for stack in debugged[1:])


def test_reports_show_a_guess(tmp_path):
    trace, _ = record_heap(tmp_path, "preload", built("hard_frames"), "leak")
    text = reel("leaks", trace, "--group-by=site", "--top=20", OWN_NAMES).stdout
    marked = [line.split()[0] for line in text.splitlines() if line.endswith(" (guessed)")]
    assert marked == ["call_through"] * 4
    assert f"some code in hard_frames {WARNING}" in text
    assert WARNING in reel("folded", trace).stderr
    assert any(WARNING in warning for warning in leaks(trace)["warnings"])


@needs_root
def test_samples_in_and_under_hard_frames(tmp_path):
    trace = tmp_path / "trace.reel"
    record(trace, "--cpu=997", "--", built("hard_frames"), "spin")
    check_samples(trace, NATIVE)


def record_attached(trace, program, *options):
    with started(program) as target:
        target.stdout.readline()
        with attached(trace, target.pid, *options) as recorder:
            finish(target)
            finish(recorder)


def with_main_in_library(folder, source, *flags):
    run("cc", "-o", folder / "program", compile_target(folder, source, "-shared", "-fPIC", *flags))
    return folder / "program"


@each_path
@pytest.mark.parametrize("flags", [ONLY_DEBUG_FRAME, ["-Wl,--no-eh-frame-hdr"]], ids=" ".join)
def test_tables_that_only_a_librarys_file_leads_to(tmp_path, via, flags):
    trace, _ = record_heap(tmp_path, via, with_main_in_library(tmp_path, "leak.c", *flags))
    site = site_of(leaks(trace), LEAK[0])
    assert up_to_main(site) == LEAK and not guessed(site)


def test_tables_of_libraries_that_come_and_go(tmp_path):
    libraries = [compile_target(tmp_path, f"libraries/{name}_plugin.c", "-shared", "-fPIC",
                                *ONLY_DEBUG_FRAME, name=f"lib{name}.so")
                 for name in ("first", "other")]
    trace, _ = record_with_pauses(tmp_path, "preload", [4001, 4002], built("plugins"), *libraries)
    sites = [site for site in leaks(trace)["sites"] if functions(site)[0].startswith("leak_in")]
    assert {functions(site)[0] for site in sites} == {"leak_in_first", "leak_in_other"}
    for site in sites:
        assert up_to_main(site)[1:] == ["run_plugin", "use_plugin", "main"] and not guessed(site)


@each_path
@pytest.mark.parametrize("flags", [["-no-pie"], ["-gdwarf-4", "-Wa,--gdwarf-cie-version=4"]],
                         ids=" ".join)
def test_debug_frame_of_a_program(tmp_path, via, flags):
    trace, _ = record_heap(tmp_path, via,
                           compile_target(tmp_path, "leak.c", *ONLY_DEBUG_FRAME, *flags))
    site = site_of(leaks(trace), LEAK[0])
    assert up_to_main(site) == LEAK and not guessed(site)


@each_path
def test_program_without_any_unwind_data(tmp_path, via):
    program = compile_target(tmp_path, "leak.c", *WITHOUT_EH_FRAME)
    site = site_of(leaks(record_heap(tmp_path, via, program)[0]), LEAK[0])
    assert up_to_main(site) == LEAK and guessed(site) == functions(site)[1:4]


@each_agent
def test_signal_handler_on_musl(tmp_path, via):
    """Its trampoline has no unwind data."""
    program = compile_on_musl(tmp_path, "hard_frames.c")
    trace, _ = record_heap(tmp_path, via, program, "leak")
    [names] = [functions(site) for site in leaks(trace)["sites"] if "on_signal" in functions(site)]
    assert names[:3] == ["work", "on_signal", "[signal]"]
    assert names[names.index("main") - 1] == "raise_on_alternate_stack"


@needs_root
@pytest.mark.parametrize("attaches", [False, True], ids=["launched", "attached"])
@pytest.mark.parametrize("module", ["program", "library"])
def test_code_that_was_moved_to_anonymous_pages(tmp_path, module, attaches):
    moving = (built("moved_code") if module == "program"
              else with_main_in_library(tmp_path, "moved_code.c"))
    trace = tmp_path / "trace.reel"
    options = ["--heap", "--cpu=997"]
    if attaches:
        record_attached(trace, moving, *options)
    else:
        with started(RECORD, "-o", trace, *options, "--", moving) as recorder:
            recorder.stdout.readline()
            wait_for_pause(trace, 4001)
            finish(recorder)
    site = site_of(leaks(trace), "leak")
    assert up_to_main(site) == ["leak", "main"] and not guessed(site)
    spinning = under(samples(trace), "main", "spin")
    assert spinning.total() >= 30 and not under(spinning, CUT)
