"""How sites become findings, and how those are shown."""
import re

import pytest

from support.harness import reel, reel_json
from support.verdicts import addresses, findings, service, steps, trends
from support.written_trace import MS, SECOND, Frame, Trace

LIBC = "/lib/x86_64-linux-gnu/libc.so.6"
VECTOR = "/usr/include/c++/12/bits/vector.tcc"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


@pytest.mark.parametrize("inner", [
    "_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_EEDpOT_",
    "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE9_M_mutateEmmPKcm;_Znwm",
    "std::_Rb_tree_iterator<int> std::_Rb_tree<int>::_M_insert<int>(int&&)",
    "alloc::raw_vec::RawVec<T,A>::grow_one;alloc::raw_vec::finish_grow;__rust_realloc",
    "<alloc::string::String as core::clone::Clone>::clone",
    "<T as alloc::string::ToString>::to_string;<&mut W as core::fmt::Write>::write_str",
    "hashbrown::raw::RawTable<T,A>::reserve_rehash",
    "zmalloc;ztrymalloc_usable", "ngx_pcalloc;ngx_palloc_large;ngx_alloc", "xstrdup;xmalloc",
    "g_malloc0_n", "MemoryContextAllocZero;AllocSetAlloc", "sqlite3DbMallocRawNN", "CRYPTO_zalloc",
    "_PyObject_Malloc;PyMem_RawMalloc", "xmalloc.part.0", "Arena::allocate(unsigned long)",
    "__pthread_create_2_1;allocate_stack;_dl_allocate_tls", "___asprintf;__vasprintf_internal",
    [Frame("strdup", LIBC), Frame("", LIBC)], ["ngx_palloc", Frame("", offset=500)],
    [Frame("emplace", lines=(("allocate", VECTOR, 7), ("emplace", VECTOR, 9)))]], ids=str)
def test_standard_libraries_and_wrappers_are_passed_over(path, inner):
    service(path, [["main", "culprit", *(inner.split(";") if isinstance(inner, str) else inner)]])
    assert trends(path) == [("culprit", "growing")]


@pytest.mark.parametrize("name", [
    "alloc_session", "session_alloc", "allocate_request_buffer", "dealloc", "stdin_reader",
    "std::vector<int> app::collect<int>(std::string const&)", "std_ext::grow()",
    "<app::Session as core::clone::Clone>::clone", "<T as app::Store>::save",
    "app::Parser::operator()(std::string) const",
    "std::_Function_handler<void (), main::{lambda()#1}>::_M_invoke(std::_Any_data const&)"])
def test_the_programs_own_functions_are_not(path, name):
    assert trends(service(path, [["main", name]])) == [(name, "growing")]


def test_more_wrappers_can_be_named(path):
    service(path, ["main;first;get_memory", "main;second;get_memory"])
    assert trends(path) == [("get_memory", "growing")]
    assert sorted(trends(path, "--wrapper", "^get_mem")) == \
        [("first", "growing"), ("second", "growing")]


def test_a_stack_that_is_all_library_keeps_its_innermost_frame(path):
    assert trends(service(path, [[Frame("start", LIBC), Frame("strdup", LIBC)]])) == \
        [("strdup", "growing")]
    assert trends(service(path, [[]])) == [(None, "growing")]
    assert "1. [no stack]   growing" in reel("leaks", path).stdout


def test_one_leak_in_2000_workers_is_one_finding(path):
    trace = Trace(host="web-1")
    master = trace.process(100, "/bin/server")
    workers = [master.fork(0, 1000 + number) for number in range(2000)]
    place = Frame("remember", lines=(("remember", "/src/cache.c", 41),))
    for number, time in steps(number=4000):
        caller = "retry" if number % 10 == 0 else "handle"
        workers[number % 2000].alloc(time, next(addresses), 100, ["main", caller, place, "xmalloc"])
    report = reel_json("leaks", trace.write(path, 10 * SECOND))
    [finding] = report["findings"]
    assert {key: finding[key] for key in ("function", "file", "line", "bytes", "blocks", "trend",
                                          "hosts", "classes", "held_by")} == {
        "function": "remember", "file": "/src/cache.c", "line": 41, "bytes": 400_000,
        "blocks": 4000, "trend": "growing", "hosts": ["web-1"], "classes": None, "held_by": None}
    assert finding["pids"] == list(range(1000, 3000)) and finding["sites"] == list(range(2000))
    assert report["growing_bytes_per_second"] == finding["bytes_per_second"] == \
        pytest.approx(40_000, rel=0.05)
    assert re.sub(r"\.\d KiB/s", " KiB/s", reel("leaks", path).stdout).splitlines()[2:5] == [
        "1. remember  cache.c:41   growing 39 KiB/s   391 KiB in 4,000 blocks, 2 stacks, "
        "2,000 processes",
        "     none was freed in 10.0 s", "     from handle (app+0x1000), retry (app+0x1000)"]


def test_a_finding_is_split_where_its_callers_differ(path):
    service(path, ["main;handle;wrap;make_node"], ["main;load;wrap;make_node"])
    assert [(each["trend"], each["bytes"]) for each in findings(path)] == \
        [("growing", 20_000), ("stable", 10**6)]


def test_a_caller_that_takes_over_anothers_blocks_is_no_growth(path):
    trace = Trace()
    app = trace.process(100)
    for slot in range(400):
        app.alloc(0, 0x1000 * (slot + 1), 100, "main;load;make_node")
    for slot, time in steps():
        app.free(time, 0x1000 * (slot + 1))
        app.alloc(time, next(addresses), 100, "main;update;make_node")
    report = reel_json("leaks", trace.write(path, 10 * SECOND))
    assert [each["trend"] for each in report["findings"]] == ["stable"]
    assert "growing" not in [site["trend"] for site in report["sites"]]


def test_the_report_leads_with_growth_and_fits_a_screen(path):
    service(path, [f"main;leak_{number}" for number in range(9)],
            [f"main;cache_{number}" for number in range(50)])
    lines = reel("leaks", path).stdout.splitlines()
    assert lines[0].startswith("Memory grows by 17.") and ", in 9 places (10.0 s, " in lines[0]
    assert len(lines) <= 24 and lines[-2] == (
        "There is growth in 3 other places too. 47.7 MiB more is stable, the largest part in "
        "cache_0 (app+0x1000). --top 59 lists all.")
    assert "59. cache_49" in reel("leaks", path, "--top", 59).stdout


def test_growing_is_a_cost(path):
    service(path, ["main;leak;xmalloc"], ["main;cache"])
    assert reel("folded", path, "--of", "growing").stdout == "main;leak;xmalloc 20000\n"
    picture = reel("flame", path, "--of", "growing").stdout
    assert "leak" in picture and "cache" not in picture.split("<script")[0]
    service(path, caches=["main;cache"])
    assert reel("top", path, "--of", "growing").stdout.startswith("No growth was found (")


def test_a_frame_without_a_name_is_printed_once(path):
    service(path, [["main", Frame("", address=0x1234, offset=0x34)]])
    assert "1. app+0x1234   growing" in reel("leaks", path).stdout
    text = reel("leaks", path, "--group-by=site").stdout
    assert "\n     app+0x1234\n" in text and "0x1200" not in text


def test_command_picks_the_processes_of_a_program(path, tmp_path):
    trace = Trace()
    shell = trace.process(100, "/bin/sh")
    shell.alloc(1, 0x10, 1, "in_shell")
    child = shell.fork(2, 101)
    child.alloc(3, 0x20, 2, "before_exec")
    child.exec(4, "/opt/my-server").alloc(5, 0x10, 4, "in_server")
    trace.write(path, MS)
    for name, size in [("my-server", 4), ("/opt/my-server", 4), ("sh", 1)]:
        assert reel_json("leaks", path, "--command", name)["bytes"] == size
        reel("cut", path, "--command", name, "-o", tmp_path / "cut.reel")
        assert reel_json("leaks", tmp_path / "cut.reel")["bytes"] == size
    assert reel_json("top", path, "--of=allocated", "--command=sh", "--pid=101")["total"] == 2
    assert "has no process of 'server'" in reel("leaks", path, "--command=server", status=2).stderr


def test_an_unnamed_finding_is_shown_with_its_nearest_named_caller(path):
    unnamed = [Frame("", address=address, offset=4) for address in (0x1000, 0x2000)]
    assert "from repeat_string" in reel(
        "leaks", service(path, [["main", "repeat_string", *unnamed]])).stdout
