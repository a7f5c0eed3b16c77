"""Allocators that interposition cannot reach: linked in, isolated, or called by their own names."""
import os
import re

import pytest

from support.harness import RECORD, record, reel, reel_json, run
from support.heap import MIMALLOC, each_agent, CALLS, NEW, each_path, one_block_each, record_heap
from support.machine import NATIVE, only_on
from support.needs import does_not_apply_if, need_program, needs_root
from support.processes import finish, started
from support.reports import by_function, leaks, replay, site_of, up_to_main
from support.targets import built, compile_target, each_level

OWN = {"leak_before_libraries": 300, "leak_malloc": 301, "leak_calloc": 302, "leak_realloc": 303}
PLUGIN = built("libisolated_plugin.so")
# For each allocator of tests/fixtures/own_names.c, its library and what is leaked by which call.
OWN_NAMES = {
    "jemalloc": ("libjemalloc.so.2",
                 {"mallocx": 501, "xallocx": 502, "despite_failed_xallocx": 503}),
    "tcmalloc": ("libtcmalloc_minimal.so.4",
                 {"tc_malloc": 501, "tc_calloc": 502, "tc_realloc": 503, "tc_memalign": 504,
                  "tc_new": 505}),
    "mimalloc": (MIMALLOC,
                 {"mi_malloc": 501, "mi_zalloc": 502, "mi_realloc": 503, "mi_malloc_aligned": 504,
                  "mi_heap_calloc": 505, "mi_strndup": 506}),
    "renamed": (str(built("librenamed_allocator.so")),
                {"je_malloc_with_usize": 501, "je_calloc_with_usize": 502,
                 "je_realloc_with_usize": 503, "strndup": 504, "strdup": 300001}),
}


def leaking(trace, *options):
    return {name: total for name, total in by_function(leaks(trace, *options)).items()
            if name.startswith(("leak_", "map_", "hand_over"))}


def record_all(tmp_path, via, *command, **options):
    """Records in the way that was asked for, with nothing lost and nothing unseen."""
    trace, result = record_heap(tmp_path, via, *command, **options)
    assert "warning" not in result.stderr and "using uprobes" not in result.stderr
    assert reel_json("info", trace)["lost"] == 0
    return trace, result


def assert_own_names(trace, allocator):
    sizes = {f"leak_{name}": size for name, size in OWN_NAMES[allocator][1].items()}
    assert leaking(trace) == one_block_each(sizes)
    assert [event["event"] for event in replay(trace) if event.get("size") == 501] == ["alloc"]


@each_path
@each_level
def test_allocator_in_the_program_is_seen_from_its_first_call(tmp_path, via, level):
    trace, _ = record_all(tmp_path, via, "env", built("own_allocator", level), status=7)
    assert leaking(trace) == one_block_each(OWN)
    assert up_to_main(site_of(leaks(trace), "leak_calloc")) == ["leak_calloc", "main"]
    # Its calloc and realloc call its malloc and free, which call mmap.
    assert len([event for event in replay(trace) if event.get("size") in (302, 303)]) == 2
    assert "malloc" not in by_function(leaks(trace, "--space", "mmap"))


@each_agent
@pytest.mark.parametrize("flags", [["-l:libjemalloc_pic.a"], ["-no-pie", "-l:libjemalloc.a"]])
def test_jemalloc_in_the_program_gives_the_same_leaks(tmp_path, via, flags):
    program = compile_target(tmp_path, "calls.c", *flags, "-lm")
    # It must not be started before libc has set up the environment, in which it finds its options.
    trace, result = record_all(tmp_path, via, program,
                               env={**os.environ, "MALLOC_CONF": "stats_print:true"})
    assert "jemalloc statistics" in result.stderr
    assert leaking(trace) == one_block_each(CALLS)


@each_path
@pytest.mark.parametrize("stripped", [False, True])
def test_jemalloc_without_symbols_is_named(tmp_path, via, stripped):
    program = compile_target(tmp_path, "leak.c", "-l:libjemalloc_pic.a", "-lm",
                             "-Wl,--exclude-libs,ALL", *["-s"] * stripped)
    trace, result = record_heap(tmp_path, via, program)
    report = leaks(trace)
    warning = f"the calls of jemalloc in {program} are unseen: its symbols are stripped"
    assert (warning in result.stderr) == (warning in str(report["warnings"])) == stripped
    assert (report["bytes"] < 4000000) == stripped


@each_agent
@pytest.mark.parametrize("prefix", ["je_", "je_arrow_", "_rjem_", "duckdb_je_"])
def test_jemalloc_under_a_prefix(tmp_path, via, prefix):
    names = tmp_path / "names"
    names.write_text("".join(f"{name} {prefix}{name}\n" for name in ("malloc", "calloc", "free")))
    archive = run("cc", "-print-file-name=libjemalloc_pic.a").stdout.strip()
    run("objcopy", f"--redefine-syms={names}", archive, tmp_path / "renamed.a")
    run("objcopy", f"--redefine-syms={names}", compile_target(tmp_path, "leak.c", "-c"))
    run("cc", tmp_path / "leak", tmp_path / "renamed.a", "-lm", "-o", tmp_path / "program")
    trace, result = record_heap(tmp_path, via, tmp_path / "program")
    assert by_function(leaks(trace))["remember_request"] == (4000000, 1000)
    assert "unseen" not in result.stderr


@pytest.mark.parametrize("function, expected", [("serve", True), ("PyMem_Malloc", False)])
def test_so_is_mimalloc_but_for_the_idle_one_of_python(tmp_path, function, expected):
    """Debian has no archive of it. The message lies across the end of a piece that is read."""
    source = tmp_path / "bundle.c"
    source.write_text(f"""
        __thread int heap;
        const struct {{ char before[65530], message[20]; }} text = {{ "", "mimalloc: warning: " }};
        void {function}(void) {{}}""")
    run("cc", "-shared", "-fPIC", "-s", source, "-o", tmp_path / "bundle.so")
    _, result = record_heap(tmp_path, "preload", "env", f"LD_PRELOAD={tmp_path}/bundle.so", "true")
    assert ("the calls of mimalloc in" in result.stderr) == expected


@each_agent
def test_exceptions_pass_through_the_new_of_a_linked_jemalloc(tmp_path, via):
    program = compile_target(tmp_path, "new_delete.cpp", NATIVE.landing_marks,
                             "-l:libjemalloc_pic.a")
    trace, result = record_all(tmp_path, via, program)
    assert result.stdout == "caught 3\n"
    assert leaking(trace) == one_block_each(NEW)


@each_agent
def test_sampling_estimates_the_calls_of_a_patched_allocator(tmp_path, via):
    program = compile_target(tmp_path, "leak.c", "-l:libjemalloc_pic.a", "-lm")
    trace, _ = record_all(tmp_path, via, program, options=["--sample=8K"])
    # 1,000 blocks of 4,000 bytes, each kept with a chance of 0.49: one deviation is 3.2%.
    assert leaks(trace)["bytes"] == pytest.approx(4000064, rel=0.2)
    assert reel_json("info", trace)["events"]["alloc"] < 1200


@each_path
@pytest.mark.parametrize("allocator", OWN_NAMES)
def test_allocator_called_by_its_own_names(tmp_path, via, allocator):
    library = OWN_NAMES[allocator][0]
    trace, _ = record_all(tmp_path, via, "env", f"LD_PRELOAD={library}", built("own_names"),
                          allocator, library)
    assert_own_names(trace, allocator)


@each_agent
@pytest.mark.parametrize("allocator", ["mimalloc", "renamed"])
def test_allocator_that_dlopen_brings(tmp_path, via, allocator):
    trace, _ = record_all(tmp_path, via, built("own_names"), allocator,
                          OWN_NAMES[allocator][0])
    assert_own_names(trace, allocator)


@each_agent
@pytest.mark.parametrize("way", ["deepbind", "dlmopen"])
@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"])
def test_plugin_that_binds_to_its_own_libc(tmp_path, via, way, allocator):
    if allocator and way == "deepbind":
        # A plugin that frees its host's block must have the same allocator.
        plugin = compile_target(tmp_path, "libraries/isolated_plugin.c", "-shared", "-fPIC",
                                f"-l:{allocator}", name="plugin.so")
    else:
        plugin = PLUGIN
    trace, _ = record_all(tmp_path, via, "env", f"LD_PRELOAD={allocator}",
                          built("isolating"), way, plugin)
    assert leaking(trace) == {"leak_in_constructor": (3 * 400, 3),
                              "leak_in_plugin": (3 * 10096, 3 * 4)}
    assert leaking(trace, "--space", "mmap") == {"map_in_plugin": (3 * 8192, 3)}
    assert len([event for event in replay(trace, "--event", "alloc")
                if event["size"] in (3000, 1 << 20)]) == 3 * 2


@each_agent
def test_threads_that_open_plugins_all_at_once(tmp_path, via):
    trace, _ = record_all(tmp_path, via, built("opening_at_once"), PLUGIN)
    assert leaking(trace)["leak_in_plugin"] == (8 * 10096, 8 * 4)


def test_dlopen_still_searches_the_paths_of_its_caller(tmp_path):
    program = compile_target(tmp_path, "isolating.c", f"-Wl,-rpath,{PLUGIN.parent}")
    for way in ("deepbind", "dlmopen"):
        record_all(tmp_path, "preload", program, way, PLUGIN.name)


@each_agent
def test_library_that_is_found_in_the_current_folder(tmp_path, via):
    """The loader's name for it has no slash then."""
    library = built("librenamed_allocator.so")
    trace, _ = record_all(tmp_path, via, built("own_names"), "renamed", library.name,
                          cwd=library.parent, env={**os.environ, "LD_LIBRARY_PATH": ":"})
    assert_own_names(trace, "renamed")


@each_agent
def test_code_that_the_loader_has_yet_to_relocate_is_left_alone(tmp_path, via):
    library = compile_target(tmp_path, "libraries/renamed_allocator.c", "-shared", "-fno-pic",
                             "-mcmodel=large", "-Wl,-z,notext", name="text.so")
    _, result = record_heap(tmp_path, via, built("own_names"), "renamed", library)
    assert "text.so are unseen: the code that needs a patch cannot be moved" in result.stderr


@each_path
def test_namesakes_of_allocator_functions_are_no_allocator(tmp_path, via):
    trace, _ = record_all(tmp_path, via, built("namesakes"))
    assert [event["size"] for event in replay(trace, "--event", "alloc")] == [49]
    assert leaking(trace) == {"leak_malloc": (49, 1)}


@each_path
def test_allocator_that_is_inlined_into_the_wrappers_of_redis(tmp_path, via):
    trace, _ = record_all(tmp_path, via, built("inlined_jemalloc"))
    assert leaking(trace) == {"leak_through_wrapper": (8 * 20, 8)}


@each_agent
def test_allocator_that_is_inlined_elsewhere_is_named(tmp_path, via):
    _, result = record_heap(tmp_path, via, built("inlined_jemalloc"), "elsewhere")
    assert re.search(r"calls of jemalloc in \S*inlined_jemalloc are unseen: it was inlined",
                     result.stderr)


@each_agent
def test_caller_that_relies_on_the_registers_of_a_patched_function(tmp_path, via):
    trace, _ = record_all(tmp_path, via, built("kept_registers"))
    assert leaking(trace) == {"leak_with_full_registers": (48, 1)}


@each_agent
def test_malloc_that_dlsym_finds_in_libc_itself(tmp_path, via):
    trace, _ = record_all(tmp_path, via, built("own_names"), "libc", "libc.so.6")
    assert leaking(trace) == {"leak_malloc": (501, 1)}


@each_agent
def test_php_extension_agrees_with_sqlites_own_figure(tmp_path, via):
    """PHP opens its extensions with RTLD_DEEPBIND. Each page of the database is a block."""
    script = """$db = new SQLite3(':memory:'); $db->exec('create table t(x)');
        for ($i = 0; $i < 3000; $i++) $db->exec('insert into t values(zeroblob(4000))');
        echo $db->querySingle('pragma page_count') * $db->querySingle('pragma page_size');"""
    trace, result = record_all(tmp_path, via, need_program("php"), "-n", "-d",
                               "extension=sqlite3", "-r", script)
    stacks = reel("folded", trace, "--of", "peak", "--symbols=recorded").stdout.splitlines()
    in_sqlite = sum(int(line.split()[-1]) for line in stacks if "sqlite3_step" in line)
    assert 12e6 < int(result.stdout) < in_sqlite < 1.15 * int(result.stdout)


def test_function_that_cannot_be_moved_is_left_alone_and_named(tmp_path):
    trace, result = record_heap(tmp_path, "preload", "env", built("unmovable"), status=7)
    assert re.search(r"the calls of je_malloc in \S*unmovable are unseen: .* cannot be moved",
                     result.stderr)
    assert leaking(trace) == {"leak_malloc": (49, 1)}


@needs_root
@each_agent
def test_command_that_cannot_be_patched_gets_uprobes(tmp_path, via):
    trace, result = record_heap(tmp_path, via, built("unmovable"), status=7)
    assert "using uprobes" in result.stderr
    assert leaking(trace) == {"leak_malloc": (49, 1), "leak_unmovable": (48, 1)}


@needs_root
@only_on("x86_64", "no other function can start with a call")
@pytest.mark.parametrize("cpuinfo, is_moved", [
    ("flags : fpu\n", True), ("flags : fpu user_shstk\n", False), ("", False)],
    ids=["absent", "present", "hidden"])
def test_call_is_moved_only_if_shadow_stacks_are_known_to_be_absent(tmp_path, cpuinfo, is_moved):
    trace, faked = tmp_path / "t.reel", tmp_path / "cpuinfo"
    faked.write_text(cpuinfo)
    said = run("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /proc/cpuinfo && exec "$@"',
               faked, RECORD, "--via", "inject", "-o", trace, built("calling_first")).stderr
    assert ("the entry of je_malloc" not in said) == is_moved, said
    assert leaking(trace) == {"leak_calling_first": (48, 1)}


def test_code_is_not_patched_under_other_threads(tmp_path):
    library = compile_target(tmp_path, "libraries/early_thread.c", "-shared", "-fPIC",
                             "-Wl,-z,initfirst", name="early.so")
    trace, result = record_heap(tmp_path, "preload", "env", f"LD_PRELOAD={library}",
                                built("own_allocator"), status=7)
    assert re.search(r"the calls of .* in \S*own_allocator are unseen: other threads",
                     result.stderr)
    assert leaking(trace) == {}


@needs_root
def test_no_probe_is_set_in_patched_code(tmp_path):
    script = "echo $$; LD_PRELOAD=libtcmalloc_minimal.so.4:$LD_PRELOAD exec cat"
    with started(RECORD, "-o", tmp_path / "first.reel", "--", "sh", "-c", script) as first:
        pid = first.stdout.readline().strip()
        print("cat runs", file=first.stdin, flush=True)
        assert first.stdout.readline() == "cat runs\n"
        second = record(tmp_path / "second.reel", "--heap", "--via", "uprobe", "-p", pid,
                        status=125)
        assert "libtcmalloc" in second.stderr and "has been patched" in second.stderr
        finish(first)


@needs_root
def test_no_patch_is_made_where_a_counter_may_come(tmp_path):
    program = built("own_allocator")
    _, result = record_heap(tmp_path, "preload", "sh", "-c", f"{program}; exit", status=7,
                            options=["--heap", "--count", f"user:{program}:calloc"])
    assert "own_allocator are unseen: --count may set a probe" in result.stderr


def record_under(tmp_path, policy, *command, **options):
    """The recorder runs under the policy too, as in a container or a service."""
    trace = tmp_path / "trace.reel"
    return trace, run(built("under_policy"), policy, RECORD, "-o", trace, "--", "env", *command,
                      **options)


lacks_mdwe = does_not_apply_if(
    run(built("under_policy"), "mdwe", "true", status=None).returncode == 77,
    "MDWE came with Linux 6.3")


@pytest.mark.parametrize("policy, cause", [
    ("kill", "a seccomp filter"),
    pytest.param("mdwe", "memory-deny-write-execute", marks=lacks_mdwe)])
def test_policy_against_new_code_is_final(tmp_path, policy, cause):
    trace, result = record_under(tmp_path, policy, built("own_allocator"), status=7)
    assert f"own_allocator are unseen: {cause}" in result.stderr
    assert leaking(trace) == {}
    _, result = record_under(tmp_path, policy, built("isolating"), "deepbind", PLUGIN)
    assert f"RTLD_DEEPBIND, of {PLUGIN} are unseen: {cause}" in result.stderr
    _, result = record_under(tmp_path, policy, built("isolating"), "dlmopen", PLUGIN)
    assert f"dlmopen brings into {built('isolating')} are unseen: {cause}" in result.stderr


def test_filter_that_allows_new_code_is_no_obstacle(tmp_path):
    trace, result = record_under(tmp_path, "allow", built("own_allocator"), status=7)
    assert "warning" not in result.stderr
    assert leaking(trace) == one_block_each(OWN)
