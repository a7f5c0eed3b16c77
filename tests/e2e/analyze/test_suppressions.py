"""`reel leaks --suppressions` and `--fail-over`."""
import pytest

from support.harness import record, reel, reel_json
from support.needs import needs_root
from support.reports import functions
from support.targets import built
from support.written_trace import MS, Frame, Trace

LIBC = "/lib/libc.so.6"


@pytest.fixture
def trace(tmp_path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10, 1, ["main", "_ZN8Registry8instanceEv", "_Znwm"])
    app.alloc(1, 0x20, 2, ["main", Frame("FcInit", "/lib/libfontconfig.so.1"), "strdup"])
    app.alloc(1, 0x30, 4, ["main", Frame("parse", lines=(("parse", "/src/third_party/x.c", 3),))])
    app.alloc(1, 0x40, 8, "main;real_leak")
    return trace.write(tmp_path / "t.reel")


def suppressed(trace, contents, **options):
    path = trace.with_name("lsan.supp")
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    if options:
        return reel("leaks", trace, "--suppressions", path, **options)
    report = reel_json("leaks", trace, "--suppressions", path)
    assert report["bytes"] + report["suppressed_bytes"] == 15
    return report["suppressed_bytes"]


@pytest.mark.parametrize("pattern, size", [
    ("Registry::instance", 1), ("^Registry::*()$", 1), ("^instance", 0), ("operator new", 1),
    ("libfontconfig.so", 2), ("*/third_party/*", 4), ("^main$", 15), ("real$", 0)])
def test_a_pattern_matches_any_function_file_or_module(trace, pattern, size):
    assert suppressed(trace, f"leak:{pattern}") == size


TEXT = "# known\n\nleak:Registry\nleak:FcInit\n"


@pytest.mark.parametrize("contents", [
    TEXT.replace("\n", "\r\n"), TEXT.replace("\n", "\r"), TEXT.encode("utf-8-sig"),
    TEXT.encode("utf-16"), f"\ufeff{TEXT}".encode("utf-16-be"),
    b"# caf\xe9\n" + TEXT.encode(),
    "\ufeffleak:Registry\n\ufeffleak:FcInit", "  Leak : Registry\u00a0\n\tleak:FcInit # upstream "])
def test_files_as_people_save_them(trace, contents):
    assert suppressed(trace, contents) == 3


@pytest.mark.parametrize("contents, message", [
    ("leak:a\r\nrace:b\r\n", "lsan.supp:2: 'race:b' is not a suppression"),
    ("{\n   valgrind\n", "lsan.supp:1: '{' is not a suppression"),
    ("\nleak:\n", "lsan.supp:2: 'leak:' needs a function"),
    (TEXT.encode("utf-16-le"), "UTF-16 with a byte-order mark (it has NUL bytes)"),
    (TEXT.encode("utf-32"), "lsan.supp is not text in UTF-8"),
    (TEXT.encode("utf-16")[:-1], "lsan.supp: its UTF-16 is damaged or cut short"),
    (TEXT.encode("utf-16") + b"\x3c\xd8", "its UTF-16 is damaged"),
    ("\ufeff\xe9\u20ac\U0001f39e".encode("utf-16-be"), "1: '\xe9\u20ac\U0001f39e' is not a"),
    (b"\x7fELF\2\1\0\0", "lsan.supp is not text")])
def test_a_bad_line_is_named(trace, contents, message):
    assert message in suppressed(trace, contents, status=2).stderr


def test_what_is_suppressed_is_stated(trace):
    text = suppressed(trace, "leak:FcInit\nleak:typo", status=0).stdout
    assert "2 B in 1 block is suppressed" in text and "matched nothing: leak:typo" in text
    folded = reel("folded", trace, "--suppressions", trace.with_name("lsan.supp"))
    assert "FcInit" not in folded.stdout and "2 B in 1 block is suppressed" in folded.stderr


def test_fail_over(trace):
    assert reel("leaks", trace, "--fail-over", "15").stderr == ""
    result = reel("leaks", trace, "--fail-over", "14B", status=1)
    assert "real_leak" in result.stdout and "15 bytes leaked" in result.stderr
    trace.with_name("all.supp").write_text("leak:main")
    reel("leaks", trace, "--fail-over", "0", "--suppressions", trace.with_name("all.supp"))


def test_the_runtime_keeps_one_buffer_but_not_one_for_each_leaked_file(tmp_path):
    trace = Trace()
    app = trace.process(100)
    buffer = Frame("_IO_file_doallocate", LIBC)
    app.alloc(1, 0x10, 1024, ["main", Frame("printf", LIBC), buffer])
    app.alloc(1, 0x20, 72704, [Frame("", "/lib/ld-linux-x86-64.so.2"),
                               Frame("", "/lib/libstdc++.so.6.0.30")])
    for index in range(5):
        app.alloc(index * MS, 0x100 + index, 4096, ["main", Frame("fgets", LIBC), buffer])
    path = trace.write(tmp_path / "t.reel")
    report = reel_json("leaks", path)
    assert [functions(site)[1] for site in report["sites"]] == ["fgets"]
    assert report["suppressed_bytes"] == 1024 + 72704
    assert reel_json("leaks", path, "--no-builtin-suppressions")["blocks"] == 7


@needs_root
def test_the_real_runtime_is_covered_with_and_without_debug_symbols(tmp_path):
    record(tmp_path / "t.reel", "--via", "uprobe", "--", built("runtime_blocks"))
    for detail in ("recorded", "lines"):
        report = reel_json("leaks", tmp_path / "t.reel", "--symbols", detail)
        assert [(functions(site)[0], site["bytes"]) for site in report["sites"]] == [("main", 100)]
        assert report["suppressed_bytes"] > 64 << 10


def test_a_pattern_whose_leak_is_fixed_is_named(tmp_path):
    trace = Trace()
    app = trace.process(100)
    for step in range(1, 101):
        app.alloc(step * 100 * MS, step << 12, 100, "main;freed_at_the_end")
        app.alloc(step * 100 * MS, 0x10, 100, "main;fixed")
        app.free(step * 100 * MS + 90 * MS, 0x10)
    for step in range(1, 101):
        app.free(10_100 * MS, step << 12)
    app.exit(10_100 * MS)
    path = trace.write(tmp_path / "t.reel", 10_100 * MS)
    assert "1 suppression matched nothing: leak:fixed" in \
        suppressed(path, "leak:freed_at_the_end\nleak:fixed", status=0).stdout
