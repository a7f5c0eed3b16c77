"""Stacks are whole, or marked as cut, and their frames have the right names."""
import os
import random
import re
import struct

import pytest

from support.harness import RECORD, reel, reel_json, run
from support.heap import each_path, record_heap, record_with_pauses, room_for
from support.machine import NATIVE
from support.needs import need_program
from support.processes import finish, started, wait_until
from support.reports import OWN_NAMES, by_function, functions, leaks, site_of, up_to_main
from support.targets import WITHOUT_EH_FRAME, built, compile_target, each_level


@each_path
def test_each_of_65536_stacks_has_its_own_leak(tmp_path, via):
    trace, _ = record_heap(tmp_path, via, built("stacks"), "many", options=room_for(1 << 16, via))
    folded = reel("folded", trace, OWN_NAMES).stdout
    sizes = {}
    for line in folded.splitlines():
        stack, size = line.rsplit(" ", 1)
        assert ";_start;" in stack or stack.startswith("_start;"), stack
        turns = "".join(str(int(side == "r")) for side in re.findall("turn_([lr])", stack))
        assert len(turns) == 16
        sizes[int(turns, 2)] = int(size)
    assert sizes == {path: path % 251 + 1 for path in range(1 << 16)}


@each_path
@each_level
def test_deep_stack_is_whole_once_learned_and_never_wrong(tmp_path, via, level):
    trace, _ = record_with_pauses(tmp_path, via, [4001], built("stacks", level), "deep")
    sites = leaks(trace)["sites"]
    whole = ["descend"] * 300 + ["go_deep", "main"]
    learned = [site for site in sites if site["bytes"] in (301, 601)]
    assert [up_to_main(site) for site in learned] == [whole]
    assert sum(site["bytes"] for site in sites) == 2601
    for site in sites:
        if site["stack_cut"]:
            assert set(functions(site)) == {"descend"}
        else:
            assert up_to_main(site) == whole and site["bytes"] < 2000


@each_path
@each_level
def test_stack_goes_through_a_signal_handler_and_the_vdso(tmp_path, via, level):
    trace, _ = record_heap(tmp_path, via, built("stacks", level), "signal")
    site = site_of(leaks(trace), "on_timer")
    assert up_to_main(site)[-2:] == ["read_clock_until_handled", "main"]
    assert [os.path.basename(frame["module"]) for frame in site["stack"][1:3]] == \
        [NATIVE.signal_return_in, "[vdso]"]
    assert site["stack"][1]["function"] == "[signal]"


@each_path
@each_level
def test_stack_goes_through_a_realigned_frame(tmp_path, via, level):
    trace, _ = record_heap(tmp_path, via, built("stacks", level), "realigned")
    [site] = leaks(trace)["sites"]
    assert up_to_main(site) == ["leak_from_realigned_frame", "main"]


@each_path
@pytest.mark.parametrize("flags", [
    ["-no-pie"], ["-fuse-ld=lld"], [NATIVE.landing_marks, "-fno-plt"], ["-Wl,-z,noseparate-code"],
    [*WITHOUT_EH_FRAME, "-fno-omit-frame-pointer"]], ids=" ".join)
def test_stacks_of_other_builds(tmp_path, via, flags):
    if "-fuse-ld=lld" in flags:
        need_program("ld.lld")
    trace, _ = record_heap(tmp_path, via, compile_target(tmp_path, "leak.c", *flags))
    assert up_to_main(leaks(trace)["sites"][0]) == ["remember_request", "handle", "main"]


@each_path
def test_stripped_function_shows_as_its_start_not_its_neighbour(tmp_path, via):
    program = compile_target(tmp_path, "leak.c", "-rdynamic")
    starts = {name: int(address, 16) for address, name in
              re.findall(r"^(\w+) [tT] (\w+)$", run("nm", program).stdout, re.MULTILINE)}
    run("strip", program)
    trace, _ = record_heap(tmp_path, via, program)
    assert up_to_main(leaks(trace)["sites"][0]) == [
        f"leak+{starts['remember_request']:#x}", f"leak+{starts['handle']:#x}", "main"]


@each_path
def test_build_ids_are_those_that_readelf_shows(tmp_path, via):
    trace, _ = record_heap(tmp_path, via, built("leak"))
    modules = reel_json("info", trace)["modules"]
    assert len(modules) == 2
    for module in modules:
        assert f"Build ID: {module['build_id']}\n" in run("readelf", "-n", module["path"]).stdout


@each_path
def test_library_at_the_address_of_an_unloaded_one(tmp_path, via):
    libraries = [built("libfirst_plugin.so"), built("libother_plugin.so")]
    trace, output = record_with_pauses(tmp_path, via, [4001, 4002], built("plugins"), *libraries)
    first, other = output.split()
    assert first == other
    report = leaks(trace)
    assert by_function(report, libraries[0].name) == {"leak_in_first": (222, 2)}
    assert by_function(report, libraries[1].name) == {"leak_in_other": (444, 2)}
    for site in report["sites"]:
        if functions(site)[0].startswith("leak_in"):
            assert up_to_main(site)[1:] == ["run_plugin", "use_plugin", "main"]


@each_path
def test_jit_frames_are_named_from_the_perf_map(tmp_path, via):
    trace = tmp_path / "trace.reel"
    script = """function fillCache(cache) { cache.push(new ArrayBuffer(54321)); }
                function serveRequests(cache) { for (let i = 0; i < 200; i++) fillCache(cache); }
                globalThis.cache = []; serveRequests(cache); console.log(process.pid);
                process.stdin.resume().on('end', () => process.kill(process.pid, 'SIGKILL'));"""
    with started(RECORD, "-o", trace, "--via", via, "--", need_program("node"), "--perf-basic-prof",
                 "--interpreted-frames-native-stack", "-e", script, cwd=tmp_path) as recorder:
        pid = int(recorder.stdout.readline())
        wait_until(lambda: reel("replay", trace, "--json", "--event", "alloc", status=None)
                   .stdout.count('"size": 54321,') == 200, "every buffer's stack is named")
        finish(recorder, 137)
    os.remove(f"/tmp/perf-{pid}.map")
    named = 0
    for site in leaks(trace)["sites"]:
        if re.search("fillCache.*serveRequests", " ".join(functions(site))):
            named += site["bytes"] // 54321
    assert named >= 190


@each_path
def test_code_from_a_file_that_is_not_elf_raises_no_alarm(tmp_path, via):
    code = tmp_path / "assembly.dll"
    code.write_bytes(NATIVE.calling_code)
    trace, result = record_heap(tmp_path, via, built("mapped_code"), code)
    assert "warning" not in result.stderr
    [site] = [site for site in leaks(trace)["sites"] if site["bytes"] == 4321]
    assert site["stack"][0]["module"] == str(code)
    assert functions(site)[:2] == [f"assembly.dll+{NATIVE.call_end - 1:#x}", "main"]


@each_path
@pytest.mark.parametrize("section", [".eh_frame", ".eh_frame_hdr", ".symtab", ".strtab", "headers"])
def test_damaged_binary_costs_only_its_own_detail(tmp_path, via, section):
    program = compile_target(tmp_path, "leak.c")
    contents = bytearray(program.read_bytes())
    if section == "headers":
        start = int.from_bytes(contents[0x28:0x30], "little")
        size = len(contents) - start
    else:
        start, size = (int(number, 16) for number in re.search(
            rf" {section} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", program).stdout).groups())
    contents[start:start + size] = random.Random(section).randbytes(size)
    program.write_bytes(contents)
    trace, _ = record_heap(tmp_path, via, program)
    report = leaks(trace)
    assert (report["bytes"], report["blocks"], report["lost"]) == (4000064, 1001, 0)


@each_path
def test_library_that_is_laid_out_as_by_bolt(tmp_path, via):
    """As in rustc's, the program headers have moved, and the FDEs are outside the named table."""
    library = compile_target(tmp_path, "leak.c", "-shared", "-fPIC", "-fomit-frame-pointer",
                             "-Wl,-z,separate-code")
    segments = run("readelf", "-lW", library).stdout
    index = int(re.search(r"GNU_EH_FRAME +(\w+)", segments)[1], 16)
    code = int(re.search(r"LOAD +(\w+).* R E ", segments)[1], 16)
    data = bytearray(library.read_bytes())
    # The index points to .eh_frame relative to this word. Now it points to the file's start.
    struct.pack_into("<i", data, index + 4, -index - 4)
    size, unused = 56 * data[56], code + 0xc00
    assert not any(data[unused:unused + size])
    data[unused:unused + size] = data[64:64 + size]
    struct.pack_into("<Q", data, 32, unused)
    library.write_bytes(data)
    run("cc", "-o", tmp_path / "program", library)
    report = leaks(record_heap(tmp_path, via, tmp_path / "program")[0])
    assert up_to_main(site_of(report, "remember_request")) == ["remember_request", "handle", "main"]
