"""A program's own __lsan_default_suppressions, from its file through the trace to a report."""
import pytest

from support import reference_reader
from support.harness import BUILD, record, reel, reel_json, run
from support.heap import each_outside_path, each_path, record_heap
from support.needs import need_program, sample_of
from support.processes import attached, finish, resume, started
from support.reports import by_function, leaks
from support.targets import SAMPLE_HEADERS, built, source_of
from support.written_trace import Trace

APPLIED = {"new_leak": (14, 2)}
NOT_APPLIED = {"known_leak": (200, 2), **APPLIED}
TEXT = r'"leak:unrelated\nleak:known_leak\n"'
FUNCTION = "const char *__lsan_default_suppressions(void)"
CONSTANTS = {
    "literal": f"{FUNCTION} {{ return {TEXT}; }}",
    "array": f"char known[] = {TEXT}; {FUNCTION} {{ return known; }}",
    "pointer": f"const char *const known = {TEXT}; {FUNCTION} {{ return known; }}",
    "local": f"{FUNCTION} {{ const char *known = {TEXT}; return known; }}",
}
LINKINGS = {"pie": ["-fPIE", "-pie", "-fcf-protection=full"], "fixed": ["-fno-pie", "-no-pie"],
            "static": ["-static"], "exported": ["-fPIC", "-rdynamic", "-s"]}


def notes(report):
    return [text for text in report["warnings"] if "__lsan_default_suppressions" in text]


@pytest.fixture(scope="module")
def leaker(tmp_path_factory):
    """The object file of a program that has the leaks, but no suppressions."""
    path = tmp_path_factory.mktemp("leaker") / "leaker.o"
    run("cc", "-c", "-O2", "-fPIC", "-DNO_SUPPRESSIONS", "-Dstatic=", *SAMPLE_HEADERS,
        source_of("own_suppressions.c"), "-o", path)
    return path


def report_with(folder, leaker, source, *flags, compiler="cc", shared=False):
    (folder / "own.c").write_text(source)
    own = folder / "own.c"
    if shared:
        run(compiler, "-shared", "-fPIC", "-s", *flags, own, "-o", folder / "libown.so")
        own, flags = folder / "libown.so", ["-Wl,--no-as-needed"]
    run(compiler, *flags, leaker, own, "-o", folder / "program")
    record(folder / "t.reel", "--", folder / "program")
    return leaks(folder / "t.reel")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", sample_of(["-O2", "-O0", "-O1"], 3))
@pytest.mark.parametrize("linking", [*LINKINGS, "library"])
def test_a_constant_is_read_however_it_was_built(tmp_path, leaker, compiler, level, linking):
    for form, source in CONSTANTS.items():
        report = report_with(tmp_path, leaker, source, level, *LINKINGS.get(linking, []),
                             compiler=need_program(compiler), shared=linking == "library")
        assert (by_function(report), notes(report)) == (APPLIED, []), form


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("level", sample_of(["-O2", "-O0", "-O1"], 3))
@pytest.mark.parametrize("flags", [
    "--coverage", "--coverage -fprofile-update=atomic", "-fstack-protector-all",
    "--coverage -fstack-protector-all"])
def test_counters_and_a_stack_protector_are_seen_through(tmp_path, leaker, compiler, level, flags):
    own = tmp_path / "own.o"
    # These stand in for clang's coverage runtime, which is a package of its own.
    stubs = "".join(f"void llvm_{name}(void) {{}}" for name in (
        "gcov_init", "gcda_start_file", "gcda_emit_function", "gcda_emit_arcs",
        "gcda_summary_info", "gcda_end_file"))
    choice = f'int strict; {FUNCTION} {{ return strict ? "" : {TEXT}; }}'
    for source in [*CONSTANTS.values(), choice]:
        (tmp_path / "text.c").write_text(source)
        run(need_program(compiler), "-c", level, *flags.split(), tmp_path / "text.c", "-o", own)
        report = report_with(tmp_path, leaker, stubs, own, "--coverage", compiler="gcc")
        assert ("known_leak" in by_function(report), len(notes(report))) == \
            ((True, 1) if source == choice else (False, 0)), source


def test_a_pointer_in_another_file_is_followed(tmp_path, leaker):
    (tmp_path / "text.c").write_text(f"const char *const known = {TEXT};")
    source = f"extern const char *const known; {FUNCTION} {{ return known; }}"
    for flags, shared in [([], False), (["-no-pie"], False), ([], True)]:
        report = report_with(tmp_path, leaker, source, "-O2", tmp_path / "text.c", *flags,
                             shared=shared)
        assert by_function(report) == APPLIED, (flags, shared)


@pytest.mark.parametrize("source, reason", [
    (f'char *getenv(const char *); {FUNCTION} {{ return getenv("KNOWN"); }}', "no constant"),
    (f"const char *known = {TEXT}; {FUNCTION} {{ return known; }}", "no constant"),
    (f'int strict; {FUNCTION} {{ return strict ? "" : {TEXT}; }}', "no constant"),
    (f"char known[99]; {FUNCTION} {{ return known; }}", "no constant"),
    (f"char known[] = {TEXT}; {FUNCTION} {{ *known = '#'; return known; }}", "no constant"),
    (f"{FUNCTION} {{ for (;;); }}", "no constant"),
    (f"{FUNCTION} {{ return (char *)0x7000000000; }}", "no constant"),
    (f"{FUNCTION} {{ return {TEXT * 3000}; }}", "too long"),
    (f'{FUNCTION} {{ return ""; }}', None),
    (f"{FUNCTION} {{ return 0; }}", None),
], ids="call variable choice buffer written loop wild long empty null".split())
def test_what_cannot_be_read_is_noted(tmp_path, leaker, source, reason):
    report = report_with(tmp_path, leaker, source, "-O2")
    assert by_function(report) == NOT_APPLIED
    assert [reason in note and "of program " in note for note in notes(report)] == \
        ([True] if reason else [])
    assert not notes(leaks(tmp_path / "t.reel", "--no-builtin-suppressions"))


@each_path
def test_they_apply_on_each_way_in_and_can_be_turned_off(tmp_path, via):
    trace, _ = record_heap(tmp_path, via, built("own_suppressions"))
    report = leaks(trace)
    # Uprobes may come too late for the child.
    seen = report["blocks"] if via == "uprobe" else 2
    assert by_function(report) == {"new_leak": (7 * seen, seen)}
    assert report["suppressed_bytes"] in ((100, 200) if via == "uprobe" else (200,))
    assert "matched nothing" not in reel("leaks", trace).stdout
    assert "known_leak" in by_function(leaks(trace, "--no-builtin-suppressions"))


@each_outside_path
def test_they_apply_after_an_attach(tmp_path, via):
    with started(built("own_suppressions"), "wait") as target:
        assert target.stdout.readline() == "waiting\n"
        with attached(tmp_path / "t.reel", target.pid, "--via", via) as recorder:
            resume(target)
            finish(target)
            finish(recorder)
    report = leaks(tmp_path / "t.reel")
    assert list(by_function(report)) == ["new_leak"] and report["suppressed_bytes"] >= 100


def test_they_apply_only_to_the_processes_that_have_the_module(tmp_path, leaker):
    run("cc", leaker, "-o", tmp_path / "plain")
    record(tmp_path / "t.reel", "--", "sh", "-c", '"$0" && exec "$1"', built("own_suppressions"),
           tmp_path / "plain")
    report = leaks(tmp_path / "t.reel")
    assert by_function(report, "own_suppressions") == APPLIED
    assert by_function(report, "plain") == NOT_APPLIED


def test_copies_keep_them_and_a_second_reader_finds_them(tmp_path):
    trace, _ = record_heap(tmp_path, "preload", built("own_suppressions"))
    for command in ("cut", "symbolize"):
        reel(command, trace, "-o", tmp_path / "copy.reel")
        assert by_function(leaks(tmp_path / "copy.reel")) == APPLIED
    lines = reference_reader.describe(trace.read_bytes())
    assert lines == run(BUILD / "tests" / "trace_tool", "describe", trace).stdout.splitlines()
    assert b"leak:^known_leak$".hex() in "".join(lines)


def test_the_last_file_of_a_rotation_has_them(tmp_path, leaker):
    (tmp_path / "churn.c").write_text("""
        #include <stdlib.h>
        __attribute__((destructor)) static void churn(void) {
            for (int round = 0; round < 200000; round++) free(malloc(rand() % 60000));
        }""")
    (tmp_path / "own.c").write_text(CONSTANTS["literal"])
    run("cc", "-shared", "-fPIC", tmp_path / "own.c", "-o", tmp_path / "libown.so")
    run("cc", "-fno-builtin", leaker, tmp_path / "churn.c", "-Wl,--no-as-needed",
        tmp_path / "libown.so", "-o", tmp_path / "program")
    record(tmp_path / "t.reel", "--rotate", "64K", "--", tmp_path / "program")
    files = sorted(tmp_path.glob("t*.reel"))
    assert len(files) > 2
    # The very last file may begin after the parent's exit.
    report = reel_json("leaks", *files[-2:])
    assert list(by_function(report)) == ["new_leak"] and report["suppressed_bytes"] >= 100


def test_redaction_keeps_only_the_patterns_without_a_folder(tmp_path):
    trace, _ = record_heap(tmp_path, "preload", built("own_suppressions"))
    shared = tmp_path / "shared.reel"
    reel("cut", trace, "--redact", "-o", shared)
    for secret in (b"alice", b"or bob", b"vendor"):
        assert secret in reference_reader.payloads(trace.read_bytes())
        assert secret not in reference_reader.payloads(shared.read_bytes())
    report = leaks(shared)
    assert by_function(report) == APPLIED and "redacted" in notes(report)[0]


def written(folder, **members):
    trace = Trace()
    app = trace.process(100)
    app.has_module("/lib/libown.so", **members)
    app.alloc(1, 0x10, 100, "main;known_leak")
    app.alloc(1, 0x20, 7, "main;new_leak")
    app.alloc(1, 0x1000, 4096, "main;known_leak", kind="map")
    return trace.write(folder / "t.reel")


def test_a_bad_line_is_a_note_and_stays_text(tmp_path):
    trace = written(tmp_path, suppressions="# fine\nrace:\x1b[2J\nleak:\nleak:known_leak")
    report = leaks(trace)
    [note] = notes(report)
    assert report["bytes"] == 7 and "2 bad lines" in note and "line 2: 'race:" in note
    result = reel("leaks", trace, "--fail-over", "7")
    assert "race:" in result.stdout and "\x1b" not in result.stdout + result.stderr


def test_they_are_about_the_heap_alone(tmp_path):
    assert leaks(written(tmp_path, suppressions="leak:known"), "--space", "mmap")["bytes"] == 4096


def test_a_flaw_from_a_later_version_is_noted(tmp_path):
    assert "not all in the trace" in notes(leaks(written(tmp_path, flaw=99)))[0]
