"""Which frame titles a finding: wrappers that only their behaviour shows, and a static libc."""
import pytest

from support.harness import record, reel, reel_json, run
from support.verdicts import addresses, findings, service, steps, trends
from support.written_trace import SECOND, Frame, Trace

PROGRAM = """
    #include <regex.h>
    #include <stdlib.h>
    #define FRAME __attribute__((noinline))
    void *volatile sink;
    static INLINING void *must_get(size_t size) {
        void *block = malloc(size);
        if (!block) abort();
        return block;
    }
    FRAME void auth(void) { sink = must_get(15000); }
    FRAME void greet(void) { sink = must_get(100); }
    FRAME void route(void) {
        regex_t pattern;
        regcomp(&pattern, "^/a/((((([a-z]+)))))/[0-9]+$", REG_EXTENDED);
        sink = (void *)(long)regexec(&pattern, "/a/bc/12", 0, 0, 0);
    }
    int main(void) { auth(); greet(); route(); return 0; }"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


def near(name, offset=20):
    return Frame(name, address=0x1000 + offset, offset=offset)


def leaking(path, *leaks, freed=()):
    """Each of `leaks` and `freed` is a size and the frames below main."""
    trace = Trace()
    app = trace.process(100)
    for _, time in steps():
        for size, *frames in [*leaks, *freed]:
            address = next(addresses)
            app.alloc(time, address, size, ["main", *frames])
            if (size, *frames) in freed:
                app.free(time, address)
    return trace.write(path, 10 * SECOND)


def titles(path):
    return [finding["function"] for finding in findings(path)]


@pytest.mark.parametrize("inner", [[], ["xmalloc"], ["_Znwm"]], ids=str)
def test_a_function_that_passes_its_size_on_is_passed_over_but_shown(path, inner):
    wrapper = [near("must_get"), *inner]
    leaking(path, (1500, "auth", *wrapper), freed=[(100, "format", *wrapper)])
    assert titles(path) == ["auth"]
    assert "through must_get (app+0x1014), from main" in reel("leaks", path).stdout


def test_so_is_such_a_function_above_another(path):
    wrappers = [near("must_get"), near("grab")]
    leaking(path, (1500, "auth", *wrappers),
            freed=[(100, "format", *wrappers), (8, "count", near("grab"))])
    assert titles(path) == ["auth"]


@pytest.mark.parametrize("frames", [
    [near("buffer_new")], [near("makeBuffer")], [near("app::Buffer<int>::Buffer(unsigned long)")],
    [near("remember", offset=400)], [near("remember"), "strdup"], [near("remember"), "xstrdup"],
    [near("remember"), "std::vector<int>::reserve(unsigned long)"]], ids=str)
def test_an_owner_is_not_though_its_sizes_differ_by_caller(path, frames):
    leaking(path, (1500, "first", *frames), (100, "second", *frames))
    assert titles(path) == [frames[0].name]


def test_nor_is_one_with_a_fixed_size_or_a_second_allocation(path):
    owner = near("remember")
    assert titles(leaking(path, (100, "first", owner), (100, "second", owner))) == ["remember"]
    leaking(path, (1500, "first", owner), (100, "second", owner),
            freed=[(32, "first", near("remember", offset=8))])
    assert titles(path) == ["remember"]


def test_a_baseline_excuses_only_the_old_caller_of_a_wrapper(path, tmp_path):
    old_leak, new_leak = (16, "old_leak", near("must_get")), (4000, "new_leak", near("must_get"))
    gate = ["--fail-on=growing", "--baseline", leaking(tmp_path / "old.reel", old_leak)]
    leaking(path, old_leak, new_leak)
    assert "1 place beyond the baseline, in new_leak" in \
        reel("leaks", path, *gate, status=1).stderr
    reel("leaks", leaking(path, old_leak, freed=[new_leak]), *gate, status=0)


@pytest.mark.parametrize("inner", [
    "v8::internal::Heap::AllocateExternalBackingStore(unsigned long);"
    "node::NodeArrayBufferAllocator::AllocateUninitialized(unsigned long)",
    ["TclpAlloc", Frame("", offset=500)],
    "regexec;re_search_internal;build_trtable", "__regcomp;" + "parse_branch;" * 30 + "create_tree",
    "__getpwnam_r;__nss_lookup;module_load", "__isoc99_fscanf;__vfscanf_internal;char_buffer_add",
    "__qsort_r", "__scandir64;__scandir64_tail"], ids=lambda inner: str(inner)[:24])
def test_allocators_and_a_static_libc_are_passed_over(path, inner):
    service(path, [["main", "culprit", *(inner.split(";") if isinstance(inner, str) else inner)]])
    assert trends(path) == [("culprit", "growing")]


@pytest.mark.parametrize("stack", [
    "__tsearch;compare", "qsort;msort_with_tmp;compare", "scandir;__scandir64_tail;filter",
    "getline;_IO_cookie_read;fill", "regexec;__restore_rt;on_signal", "new_printf",
    "Heap::insert(int)", "Server::allocate_session()"])
def test_what_libc_calls_back_and_what_only_sounds_alike_is_not(path, stack):
    assert titles(service(path, [f"main;{stack}"])) == [stack.split(";")[-1]]


@pytest.mark.parametrize("inlining", ["FRAME", "inline __attribute__((always_inline))"])
@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_a_real_program_has_the_same_titles_however_it_is_built(path, tmp_path, inlining, linking):
    (tmp_path / "app.c").write_text(PROGRAM)
    run("cc", "-O1", "-g", linking, f"-DINLINING={inlining}", tmp_path / "app.c",
        "-o", tmp_path / "app")
    record(path, "--", tmp_path / "app")
    assert {finding["function"] for finding in reel_json("leaks", path)["findings"]} == \
        {"auth", "greet", "route"}
