"""Which frame titles a finding, and how Python's functions are told apart."""
import pytest

from support.harness import reel
from support.reports import leaks
from support.written_trace import Frame, Trace

LIBRARY = "/home/ann/env/lib/python3.12/"
PACKAGES = LIBRARY + "site-packages/"


def py(function, file):
    return Frame(function, file, address=7, lines=(("", file, 7),), kind=7)


MAIN, VIEW = py("<module>", "/srv/manage.py"), py("view", "/srv/shop/views.py")
LAUNCHER = py("<module>", "/home/ann/env/bin/gunicorn")
FLASK, DECODE = py("dispatch", PACKAGES + "flask/app.py"), py("decode", LIBRARY + "json/decoder.py")
NUMPY = [py("ones", PACKAGES + "numpy/numeric.py"), Frame("empty", PACKAGES + "numpy/_core.so")]
LOOP = py("BaseEventLoop.run_forever", LIBRARY + "asyncio/base_events.py")
CASES = {
    "standard library": ([MAIN, VIEW, DECODE], "view"),
    "generated": ([MAIN, VIEW, py("__init__", "<string>")], "view"),
    "package": ([LAUNCHER, FLASK, VIEW, *NUMPY], "view"),
    "system library": ([MAIN, VIEW, Frame("pcache1Alloc", "/usr/lib/libsqlite3.so.0")], "view"),
    "installed program": ([LAUNCHER, FLASK, py("sell", PACKAGES + "shop/api.py"), *NUMPY], "sell"),
    "event loop": ([MAIN, LOOP, FLASK, DECODE], "dispatch"),
    "spawned child": ([py("<module>", "<string>"),
                       py("spawn_main", LIBRARY + "multiprocessing/spawn.py"), DECODE], "decode"),
    "python -c": ([py("<module>", "<string>"), DECODE], "<module>"),
}


def written(path, *stacks):
    trace = Trace()
    process = trace.process(100)
    for number, stack in enumerate(stacks, 1):
        process.alloc(number, number << 20, 1000, stack)
    return trace.write(path)


@pytest.mark.parametrize("case", CASES)
def test_the_title_is_the_programs_own_also_after_redaction(tmp_path, case):
    stack, title = CASES[case]
    trace, redacted = written(tmp_path / "trace.reel", stack), tmp_path / "redacted.reel"
    reel("cut", trace, "--redact", "-o", redacted)
    assert [leaks(each)["findings"][0]["function"] for each in (trace, redacted)] == [title] * 2
    text = reel("leaks", redacted, "--json").stdout
    assert "ann" not in text and "srv" not in text


def test_redaction_keeps_no_folder_that_only_resembles_pythons(tmp_path):
    paths = ["/opt/lib/python3-tools/secret/a", "/srv/my-site-packages/secret/b"]
    trace = written(tmp_path / "trace.reel", [Frame("main", path) for path in paths])
    reel("cut", trace, "--redact", "-o", tmp_path / "redacted.reel")
    assert "secret" not in reel("info", tmp_path / "redacted.reel").stdout


def test_an_extension_of_ones_own_is_the_title_unless_it_is_a_wrapper(tmp_path):
    trace = written(tmp_path / "trace.reel", [MAIN, VIEW, Frame("fast_sum", "/srv/shop/fast.so")])
    assert [leaks(trace, *options)["findings"][0]["function"] for options in
            ([], ["--wrapper", "fast.so"], ["--wrapper", "shop/"])] == \
        ["fast_sum", "view", "<module>"]


def test_the_package_that_was_passed_over_is_named(tmp_path):
    trace = written(tmp_path / "trace.reel", [MAIN, VIEW, *NUMPY])
    text = reel("leaks", trace).stdout
    assert "1. view  shop/views.py:7" in text and "through ones (numpy/numeric.py:7)" in text


def test_namesakes_stay_apart_and_releases_match(tmp_path):
    before = written(tmp_path / "before.reel", [py("main", "/app/1.0/main.py"), VIEW],
                     [py("main", "/app/1.0/main.py")])
    moved = written(tmp_path / "moved.reel", [py("main", "/app/1.1/main.py")])
    after = written(tmp_path / "after.reel", [VIEW], [py("view", "/srv/blog/views.py")])
    assert sorted(reel("folded", after).stdout.splitlines()) == [
        "view (blog/views.py) 1000", "view (shop/views.py) 1000"]
    reel("leaks", moved, "--baseline", before, "--fail-over", 0)
    reel("leaks", after, "--baseline", before, "--fail-over", 0, status=1)


def test_a_written_suppression_spares_the_namesakes_in_other_files(tmp_path):
    known, blog = tmp_path / "known.supp", py("view", "/srv/blog/views.py")
    trace = written(tmp_path / "trace.reel", [VIEW], [blog], [py("Cache.cold", "/app/1.0/a.py")])
    reel("leaks", trace, "--write-suppressions", known)
    assert sorted(line for line in known.read_text().splitlines() if line.startswith("leak:")) == [
        "leak:^Cache.cold (a.py)$", "leak:^view (blog/views.py)$", "leak:^view (shop/views.py)$"]
    written(trace, [VIEW], [py("view", "/srv/wiki/views.py")], [py("Cache.cold", "/app/1.1/a.py")])
    [finding] = leaks(trace, "--suppressions", known)["findings"]
    assert finding["file"] == "/srv/wiki/views.py"
    known.write_text("leak:^view$\nleak:^Cache$\nleak:cold*a.py")
    [finding] = leaks(trace, "--suppressions", known)["findings"]
    assert finding["function"] == "Cache.cold"
