"""What the runtime keeps for itself is no leak, and what the program loses through it is one."""
import os

import pytest

from support.harness import record, reel, reel_json, run
from support.heap import each_path
from support.needs import need_program, sample_of
from support.reports import functions, replay
from support.targets import built, compile_on_musl, compile_target, source_of
from support.written_trace import SECOND, Frame, Trace

KIB, MIB = 1 << 10, 1 << 20
LIBC, LOADER = "/lib/libc.so.6", "/lib/ld-linux-x86-64.so.2"
USES = ("threads dynamic-tls dlopen getaddrinfo iconv locale newlocale strerror time names "
        "environment handlers backtrace cancel stdio").split()
# A static glibc cannot give a plugin thread-local data in other threads.
STATIC_USES = [use for use in USES if use != "dynamic-tls"]
LOSSES = {"lose-threads": "pthread_create", "lose-in-constructor": "start_plugin",
          "lose-addrinfo": "getaddrinfo", "lose-converter": "iconv_open",
          "lose-locale": "newlocale", "lose-file": "lose_file", "lose-folder": "lose_folder",
          "lose-string": "strdup"}
ENVIRONMENT = {**os.environ, "PLUGIN": str(built("libthread_local_plugin.so"))}


def trace_of(folder, *command, via=None):
    record(folder / "t.reel", *(["--via", via] if via else []), "--", *command, env=ENVIRONMENT)
    return folder / "t.reel"


def assert_clean(trace):
    for detail in ("recorded", "lines"):
        report = reel_json("leaks", trace, "--symbols", detail)
        assert [functions(site) for site in report["sites"]] == [], detail
    reel("leaks", trace, "--fail-over", "0")
    return report["suppressed_bytes"]


@pytest.mark.parametrize("use", sample_of(USES, 4))
def test_each_use_of_libc_is_clean(tmp_path, use):
    assert_clean(trace_of(tmp_path, built("runtime_uses"), use))


@each_path
def test_all_uses_are_clean_on_each_way_in(tmp_path, via):
    assert assert_clean(trace_of(tmp_path, built("runtime_uses"), *USES, via=via)) > 200 * 1000


def test_each_of_many_workers_has_its_own_allowance(tmp_path):
    trace = trace_of(tmp_path, built("runtime_uses"), "workers", "stdio", "time", "threads")
    assert assert_clean(trace) > 21 * 200 * 256


def test_a_static_program_is_clean(tmp_path):
    program = compile_target(tmp_path, "runtime_uses.c", "-static")
    assert assert_clean(trace_of(tmp_path, program, *STATIC_USES))


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_musl_is_clean_and_hides_nothing(tmp_path, flags):
    program = compile_on_musl(tmp_path, "runtime_uses.c", *flags)
    uses = "threads getaddrinfo iconv locale strerror time handlers cancel stdio".split()
    assert_clean(trace_of(tmp_path, program, *uses))  # 1.2.5 keeps none of malloc's blocks
    assert reel_json("leaks", trace_of(tmp_path, program, "lose-string"))["bytes"] == 5


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_cxx_and_openmp_are_clean(tmp_path, flags):
    program = compile_target(tmp_path, "runtime_streams.cpp", "-fopenmp", *flags)
    assert assert_clean(trace_of(tmp_path, program))


@pytest.mark.parametrize("flags", [["-O"], ["-g"]], ids=["release", "debug"])
def test_rust_is_clean_and_hides_nothing(tmp_path, flags):
    program = tmp_path / "program"
    run(need_program("rustc"), *flags, source_of("runtime_threads.rs"), "-o", program)
    assert assert_clean(trace_of(tmp_path, program))
    assert reel_json("leaks", trace_of(tmp_path, program, "lose"))["bytes"] == 100


@pytest.mark.parametrize("flags", [["-O"], ["-g"]], ids=["release", "debug"])
def test_rusts_cache_for_backtraces_is_no_leak_but_a_lost_backtrace_is(tmp_path, flags):
    program = tmp_path / "program"
    run(need_program("rustc"), *flags, source_of("runtime_backtrace.rs"), "-o", program)
    assert assert_clean(trace_of(tmp_path, program)) > 100 * KIB
    report = reel_json("leaks", trace_of(tmp_path, program, "lose"))
    assert 0 < report["bytes"] < 100 * KIB
    assert any("with_global" in " ".join(functions(site)) for site in report["sites"])


@pytest.mark.parametrize("loss", LOSSES)
def test_what_the_program_loses_through_libc_is_shown(tmp_path, loss):
    trace = trace_of(tmp_path, built("runtime_uses"), "threads", loss)
    for detail in ("recorded", "lines"):
        sites = reel_json("leaks", trace, "--symbols", detail)["sites"]
        assert sites and all(LOSSES[loss] in " ".join(functions(site)) for site in sites)
    reel("leaks", trace, "--fail-over", "0", status=1)


def test_valgrind_agrees_on_what_is_lost():
    def errors(*uses):
        return run(need_program("valgrind"), "-q", "--leak-check=full", "--error-exitcode=1",
                   built("runtime_uses"), *uses, env=ENVIRONMENT, status=None).returncode
    assert errors(*USES) == 0
    assert [loss for loss in LOSSES if not errors(loss)] == ["lose-file"]  # glibc lists open files


@each_path
def test_threads_that_nobody_joins_are_leaks_on_each_way_in(tmp_path, via):
    trace = trace_of(tmp_path, built("runtime_uses"), "threads", "lose-threads", via=via)
    assert reel_json("leaks", trace)["blocks"] == 100


def test_the_preloaded_agent_also_tells_of_unjoined_threads_with_small_stacks(tmp_path):
    trace = trace_of(tmp_path, built("runtime_uses"), "lose-small-threads", via="preload")
    assert reel_json("leaks", trace)["blocks"] == 200


@each_path
@pytest.mark.parametrize("use, blocks", [("threads", 0), ("lose-threads", 100)])
def test_a_cut_from_after_the_threads_gives_the_same_verdict(tmp_path, via, use, blocks):
    trace = trace_of(tmp_path, built("runtime_uses"), use, "stdio", via=via)
    last = [event for event in replay(trace) if event["event"] == "alloc"][-1]
    reel("cut", trace, "--from", f"{last['time_ns']}ns", "-o", tmp_path / "cut.reel")
    assert reel_json("leaks", tmp_path / "cut.reel")["blocks"] == blocks


def add_threads(process, caller, count, stack_size, base=0):
    for number in range(base + 1, base + 1 + count):
        process.alloc(1, number << 24, stack_size,
                      ["main", caller, Frame("pthread_create", LIBC, 0x10)], kind="map")
        process.alloc(1, number << 12, 300, ["main", caller, Frame("pthread_create", LIBC, 0x20),
                                             Frame("_dl_allocate_tls", LOADER), Frame("", LOADER)])


@pytest.mark.parametrize("count, stack_size, shown", [
    (64 + 640, 64 * KIB, 0), (64 + 641, 64 * KIB, 705), (69, 8 * MIB, 0), (70, 8 * MIB, 70)])
def test_the_cache_holds_40_mib_of_stacks(tmp_path, count, stack_size, shown):
    trace = Trace()
    add_threads(trace.process(100), "pool", count, stack_size)
    assert reel_json("leaks", trace.write(tmp_path / "t.reel"))["blocks"] == shown


def test_small_stacks_elsewhere_do_not_excuse_large_ones(tmp_path):
    trace = Trace()
    app = trace.process(100)
    add_threads(app, "pool", 200, 64 * KIB)
    add_threads(app, "unjoined", 100, 8 * MIB, base=200)
    add_threads(trace.process(101), "pool", 100, 8 * MIB)
    sites = reel_json("leaks", trace.write(tmp_path / "t.reel"))["sites"]
    assert sorted((site["pid"], functions(site)[3]) for site in sites) == \
        [(100, "unjoined"), (101, "pool")]


def test_nor_do_small_stacks_from_the_same_site(tmp_path):
    trace = Trace()
    app = trace.process(100)
    add_threads(app, "pool", 10, 64 * KIB)
    add_threads(app, "pool", 100, 8 * MIB, base=10)
    assert reel_json("leaks", trace.write(tmp_path / "t.reel"))["blocks"] == 110


@pytest.mark.parametrize("joined, shown", [(True, 0), (False, 60)])
def test_a_growing_number_of_threads_is_a_leak_unless_all_were_joined(tmp_path, joined, shown):
    trace = Trace(heap_method="preload")
    app = trace.process(100)
    for number in range(1, 61):
        app.alloc(number * SECOND, number << 12, 300, [
            "main", Frame("pthread_create", LIBC), Frame("_dl_allocate_tls", LOADER)])
        app.alloc(number * SECOND, number << 24, 64 * KIB, "main", kind="map")
    for number in range(1, 61) if joined else []:
        app.free(60 * SECOND, number << 24, 64 * KIB, kind="unmap")
    assert reel_json("leaks", trace.write(tmp_path / "t.reel"))["blocks"] == shown


@pytest.mark.parametrize("function, shown", [
    ("std::backtrace_rs::symbolize::gimli::Context::new", 0), ("setenv", 60)])
def test_only_a_bounded_cache_is_no_leak_while_it_grows(tmp_path, function, shown):
    trace = Trace()
    app = trace.process(100)
    for number in range(1, 61):
        app.alloc(number * SECOND, number << 12, 300, ["main", Frame(function, LIBC)])
    assert reel_json("leaks", trace.write(tmp_path / "t.reel"))["blocks"] == shown


@pytest.mark.parametrize("size, shown", [(64, 64), (76, 76), (1560, 0)])
def test_a_result_of_getaddrinfo_is_told_from_its_list_of_interfaces(tmp_path, size, shown):
    trace = Trace()
    trace.process(100).alloc(1, 0x10, size, ["main", Frame("getaddrinfo", LIBC), Frame("", LIBC)])
    assert reel_json("leaks", trace.write(tmp_path / "t.reel"))["bytes"] == shown


def test_a_team_of_openmp_threads_may_be_of_any_size(tmp_path):
    trace = Trace()
    add_threads(trace.process(100), Frame("", "/lib/libgomp.so.1"), 256, 8 * MIB)
    assert assert_clean(trace.write(tmp_path / "t.reel")) == 256 * 300


@pytest.mark.parametrize("stack", [
    [Frame("GOMP_parallel", "/lib/libgomp.so.1"), Frame("")],
    [Frame("GOMP_parallel"), Frame("work._omp_fn.0")],
    [Frame("dlopen", LIBC), Frame("", LOADER), Frame("", "/lib/plugin.so"), Frame("", LIBC)],
    [Frame("strdup", "/lib/ld-musl-x86_64.so.1")],
    [Frame("work", "/opt/ld-tool")]])
def test_the_programs_code_below_the_runtimes_is_not_covered(tmp_path, stack):
    trace = Trace()
    trace.process(100).alloc(1, 0x10, 8, ["main", *stack])
    assert reel_json("leaks", trace.write(tmp_path / "t.reel"))["bytes"] == 8
