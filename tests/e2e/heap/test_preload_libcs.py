"""One preload library on every C library.

REEL_SYSROOTS names further builds of glibc, separated by colons. `./dev test-all` sets it.
"""
import os
import re
from pathlib import Path

import pytest

from support.harness import BUILD, reel, reel_json, run
from support.heap import each_agent, SEGMENTS, record_heap
from support.machine import ARCH, LIBRARIES, NATIVE, PAGE
from support.needs import DOES_NOT_APPLY, need_program
from support.reports import OWN_NAMES, by_function, functions, leaks, replay, site_of
from support.targets import SAMPLE_HEADERS, built, source_of

SYSROOTS = {re.findall(r"\d\.\d+", path)[-1]: Path(path)
            for path in os.environ.get("REEL_SYSROOTS", "").split(":") if path}
GLIBCS = ["host", *SYSROOTS]

OLD_SPAWN = """
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
__typeof__(posix_spawn) old_spawn, old_spawnp;
__asm__(".symver old_spawn, posix_spawn@GLIBC_FIRST; .symver old_spawnp, posix_spawnp@GLIBC_FIRST");
int main(int count, char **words)
{
    __typeof__(posix_spawn) *functions[] = { posix_spawn, posix_spawnp, old_spawn, old_spawnp };
    for (int index = 0, child, status = 0; index < 4; index++) {
        int failure = functions[index](&child, words[1], 0, 0, words + 1, words + 2);
        printf("%d %d\\n", failure, failure ? 0 : (wait(&status), status));
    }
}
""".replace("FIRST", NATIVE.first_glibc)
USABLE_SIZE = """
#include <malloc.h>
int main(void) { printf("%zu", malloc_usable_size(malloc(10))); }
"""
PIDFD_SPAWN = """
#include <spawn.h>
#include <sys/wait.h>
int main(int count, char **words)
{
    int file;
    return pidfd_spawn(&file, words[1], 0, 0, words + 1, words + count) || wait(0) < 0 ||
           pidfd_spawnp(&file, words[1], 0, 0, words + 1, words + count) || wait(0) < 0;
}
"""
# This stands in for glibc 2.39 where there is no sysroot of it.
PIDFD_LIBRARY = """
#include <dlfcn.h>
#include <unistd.h>
int pidfd_spawn(int *file, char *path, void *actions, void *attributes, char **words, char **set)
{
    if (fork() == 0)
        ((__typeof__(execve) *)dlsym(RTLD_NEXT, "execve"))(path, words, set);
    return 0;
}
__typeof__(pidfd_spawn) pidfd_spawnp __attribute__((alias("pidfd_spawn")));
"""


class Libc:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        self.compiler, self.loader = ["cc"], NATIVE.loader
        self.libraries = Path(LIBRARIES)
        if name == "musl":
            self.compiler = [need_program("musl-gcc")]
            self.loader = f"/lib/ld-musl-{ARCH}.so.1"
        elif name in SYSROOTS:
            root = SYSROOTS[name]
            self.libraries = root / "lib64"
            self.loader = self.libraries / Path(NATIVE.loader).name
            self.compiler += [
                f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64",
                f"-Wl,--dynamic-linker={self.loader},--disable-new-dtags,-rpath,{self.libraries}"]
        self.portable = self.build("portable.c", "-ldl")

    def compile(self, name, *arguments, **options):
        run(*self.compiler, "-O2", "-w", "-D_GNU_SOURCE", *SAMPLE_HEADERS, "-o", self.folder / name,
            *arguments, **options)
        return self.folder / name

    def build(self, source, *flags):
        return self.compile(Path(source).stem, source_of(source), *flags)

    def build_text(self, name, text, *flags):
        return self.compile(name, "-x", "c", "-", "-x", "none", *flags, input=text)

    def build_library(self, name, *flags):
        return self.build(f"libraries/{name}.c", "-shared", "-fPIC", "-Wl,--eh-frame-hdr", *flags)

    def names_up_to_main(self, site):
        """musl has no unwind tables, so stacks end in its code."""
        names = functions(site)
        assert self.name == "musl" or not site["stack_cut"]
        return names[:names.index("main") + 1]


@pytest.fixture(scope="module")
def libcs(tmp_path_factory):
    class Built(dict):
        def __missing__(self, name):
            return self.setdefault(name, Libc(name, tmp_path_factory.mktemp("libc")))
    return Built()


@pytest.fixture(params=[*GLIBCS, "musl"])
def libc(request, libcs):
    return libcs[request.param]


@pytest.fixture(params=GLIBCS)
def glibc(request, libcs):
    return libcs[request.param]


def record(tmp_path, *command, via="preload", **options):
    trace, result = record_heap(tmp_path, via, *command, **options)
    assert "warning" not in result.stderr and "uprobes" not in result.stderr
    assert reel_json("info", trace)["lost"] == 0
    return leaks(trace), result.stdout


@pytest.mark.parametrize("via, way", [("preload", "through the loader"), *(
    (via, way) for via in ("preload", "inject") for way in ("plain", "sampled"))])
def test_each_call_counts_once(tmp_path, via, libc, way):
    report, _ = record(tmp_path, *([libc.loader] if "loader" in way else []), libc.portable,
                       "calls", options=["--sample", "1"] if way == "sampled" else [], via=via)
    assert by_function(report) == {"leak_in_each_way": (1101111, 6)}
    for site in report["sites"]:
        assert libc.names_up_to_main(site) == ["leak_in_each_way", "main"]


@each_agent
def test_children_are_followed(tmp_path, via, libc):
    assert by_function(record(tmp_path, libc.portable, "children",
                              via=via)[0])["leak_in_child"] == (400, 2)
    assert [event["size"] for event in replay(tmp_path / "trace.reel", "--event", "alloc")
            ].count(200) == 3


@pytest.mark.parametrize("options", [[], ["--sample", "1"]], ids=["exact", "sampled"])
@each_agent
def test_libraries_come_and_go_and_bring_threads(tmp_path, via, libc, options):
    libraries = [libc.build_library("first_plugin"),
                 libc.build_library("other_plugin", "-Wl,--hash-style=sysv"),
                 libc.build_library("eager_plugin", "-pthread", "-Wl,-z,nodelete")]
    report, _ = record(tmp_path, libc.portable, "libraries", *libraries, options=options, via=via)
    assert by_function(report, "first_plugin") == {"leak_in_first": (20 * 111, 20)}
    assert by_function(report, "other_plugin") == {"leak_in_other": (20 * 222, 20)}
    assert by_function(report, "eager_plugin")["leak_beside_constructor"] == (12, 1)
    assert libc.names_up_to_main(site_of(report, "leak_in_other")) == \
        ["leak_in_other", "run_plugin", "use_libraries", "main"]


@each_agent
def test_threads_load_and_unload_beside_others(tmp_path, via, glibc):
    # Other parts of the program call functions that the older libraries lack.
    program = glibc.build("awkward.c", "-pthread", "-ldl",
                          "-Wl,--defsym=closefrom=main,--defsym=_Fork=main")
    report, _ = record(tmp_path, program, "load", glibc.build_library("eager_plugin", "-pthread"),
                       via=via)
    assert by_function(report, "eager_plugin") == {
        "leak_in_constructor": (1100, 100), "leak_beside_constructor": (1200, 100),
        "leak_in_destructor": (1300, 100)}


def test_a_stack_is_a_mapping_until_its_thread_is_joined(tmp_path, glibc):
    program = glibc.build("thread_stacks.c", "-pthread")
    heap, _ = record(tmp_path, program)
    trace = tmp_path / "trace.reel"
    [site] = leaks(trace, "--space", "mmap")["sites"]
    assert glibc.names_up_to_main(site) == ["never_join", "main"]
    # Each has a page for its guard, which glibc 2.17 takes from the size that was asked for.
    assert site["blocks"] == 10 and site["bytes"] in (10 * (256 << 10), 10 * (260 << 10))
    assert by_function(heap)["run"] == (71 * 55, 71)
    stacks = reel("folded", trace, "--of", "allocations", OWN_NAMES).stdout
    assert re.search(r";never_join;\w*pthread_create[^;]*;_dl_allocate_tls", stacks)


def test_threads_whose_ids_go_to_one_variable_all_run(tmp_path):
    record(tmp_path, built("thread_stacks"), "share-id")
    stacks = replay(tmp_path / "trace.reel", "--event", "map")
    assert [event["size"] for event in stacks].count(260 << 10) == 600


def test_system_v_segments_are_mappings(tmp_path, libc):
    record(tmp_path, libc.build("system_v.c"))
    assert by_function(leaks(tmp_path / "trace.reel", "--space", "mmap")) == SEGMENTS


@pytest.mark.parametrize("name, threads", [("host", 0), ("host", 3), ("musl", 3)])
@each_agent
def test_signal_handlers_are_recorded_in_order(tmp_path, via, libcs, name, threads):
    """The program on musl is so small that its limit on locked memory leaves room for few rings."""
    heap, output = record(tmp_path, "prlimit", "--memlock=4000000",
                          libcs[name].build("timer_signals.c", "-pthread"), threads, via=via)
    report = leaks(tmp_path / "trace.reel", "--space", "mmap")
    assert by_function(report, "timer_signals") == \
        {"map_in_handler": (int(output) * PAGE, int(output))}
    assert "churn" not in by_function(heap)


def test_functions_that_are_absent_stay_so(tmp_path, libc):
    assert record(tmp_path, libc.portable, "look")[1] == run(libc.portable, "look").stdout


def test_each_version_of_posix_spawn_treats_a_script_as_it_would(tmp_path, glibc):
    script = tmp_path / "script"
    script.write_text("exit 3\n")
    script.chmod(0o755)
    program = glibc.build_text("old_spawn", OLD_SPAWN)
    untraced = run(program, script).stdout
    assert untraced.splitlines()[0] != untraced.splitlines()[2] == "0 768"
    assert record(tmp_path, program, script)[1] == untraced


def test_malloc_check_stays_on(tmp_path, glibc):
    debug = glibc.libraries / "libc_malloc_debug.so.0"
    if glibc.name in SYSROOTS and glibc.name >= "2.34" and not debug.exists():
        pytest.skip(f"{DOES_NOT_APPLY}: this sysroot comes without glibc's checks")
    variables = ["MALLOC_CHECK_=3", *([f"LD_PRELOAD={debug}"] if debug.exists() else [])]
    program = glibc.build_text("usable_size", USABLE_SIZE)
    assert run(program).stdout == "24"
    report, output = record(tmp_path, "env", *variables, program)
    assert output == run("env", *variables, program).stdout == "10"
    assert by_function(report)["main"] == (10, 1)


@pytest.mark.parametrize("name", ["host", *(name for name in SYSROOTS if name >= "2.39")])
def test_pidfd_spawn_is_followed(tmp_path, libcs, name):
    libc, flags = libcs[name], []
    if name == "host":
        (tmp_path / "versions").write_text("GLIBC_2.39 { pidfd_*; };")
        flags = [libc.build_text("pidfd.so", PIDFD_LIBRARY, "-shared", "-fPIC",
                                 f"-Wl,--version-script={tmp_path}/versions")]
    program = libc.build_text("pidfd", PIDFD_SPAWN, *flags)
    report, _ = record(tmp_path, program, libc.portable, "child")
    assert by_function(report)["leak_in_child"] == (400, 2)


def test_engine_starts_twice_without_any_library(tmp_path):
    """The shell passes the recorder's settings on to the static program."""
    trace, _ = record_heap(tmp_path, "preload", "sh", "-c", f"{BUILD}/tests/bare_host; true")
    blocks = [event["size"] for event in replay(trace, "--event", "alloc")
              if int(event["address"], 16) == event["size"] << 12]
    assert blocks == [10] * 100 + [20] * 100
    site = site_of(leaks(trace), "in_session")
    assert (site["bytes"], functions(site)) == (20, ["in_session", "run", "_start"])


@each_agent
def test_allocator_in_the_program_or_in_a_later_library(tmp_path, via, libc):
    trace, result = record_heap(tmp_path, via, libc.build("own_allocator.c", "-pthread"),
                                status=7)
    assert "warning" not in result.stderr
    assert by_function(leaks(trace))["leak_calloc"] == (302, 1)
    trace, result = record_heap(tmp_path, via, libc.build("own_names.c", "-ldl"), "renamed",
                                libc.build_library("renamed_allocator"))
    assert "warning" not in result.stderr
    assert by_function(leaks(trace))["leak_strndup"] == (504, 1)


@pytest.mark.parametrize("name", GLIBCS)
@pytest.mark.parametrize("way", ["deepbind", "dlmopen"])
def test_isolated_plugin_is_seen_or_named(tmp_path, libcs, name, way):
    libc = libcs[name]
    program = libc.build("isolating.c", "-pthread", "-ldl")
    trace, result = record_heap(tmp_path, "preload", program, way,
                                libc.build_library("isolated_plugin"))
    if way == "dlmopen" and name in ("2.17", "2.28", "2.34"):
        assert "are unseen: glibc before 2.35" in result.stderr
        assert "leak_in_plugin" not in by_function(leaks(trace))
    else:
        assert "warning" not in result.stderr
        assert by_function(leaks(trace))["leak_in_plugin"] == (3 * 10096, 3 * 4)
