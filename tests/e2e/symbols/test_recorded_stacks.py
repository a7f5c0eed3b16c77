"""Recorded addresses read as llvm-symbolizer reads them, and never from another build."""
import pytest
from support.harness import REEL, record, reel, reel_json
from support.needs import needs_root
from support.symbols import (LIBC, addresses_in, build, build_id, build_rust, copy, disagreements,
                             frames_at, libc_debug_file, strip, symbolize, write_frames)
from support.targets import built, source_of

pytestmark = needs_root


def assert_recording_agrees(folder, command, module, reference):
    """Heap stacks have only calls in them; CPU samples fall on any instruction."""
    trace = folder / "a.reel"
    record(trace, "--heap", "--cpu=999", "--", *command)
    assert reel_json("info", trace, "--symbols=recorded")["events"]["cpu_sample"] > 20
    frames, warnings = symbolize(trace)
    identity = build_id(module)
    frames = [frame for frame in frames if frame.build_id == identity]
    assert warnings == [] and any(len(frame.places) > 1 for frame in frames)
    wrong = disagreements(frames, reference)
    print(f"{len(frames) - len(wrong)} of {len(frames)} addresses agree")
    assert len(wrong) <= 0.005 * len(frames), wrong[:3]


def test_c(tmp_path):
    trace = write_frames(tmp_path / "input.reel", frames_at(REEL, addresses_in(REEL, 3000)))
    script = 'for command in top flame report folded; do "$0" $command "$1" --symbols lines; done'
    assert_recording_agrees(tmp_path, ["sh", "-c", script, REEL, trace], REEL, REEL)


def test_cpp(tmp_path):
    program = built("containers")
    assert_recording_agrees(tmp_path, [program, 4000], program, program)


def test_rust(tmp_path):
    program = build_rust(tmp_path)
    assert_recording_agrees(tmp_path, [program, 4000], program, program)


def test_libc(tmp_path):
    if not libc_debug_file().exists():
        pytest.skip("libc6-dbg is not installed")
    script = "export LC_ALL=C.UTF-8; ls -l /; date; grep -Ei '(r|s)o+t' /etc/passwd; " \
        "seq -f %g 50000 | sort -g | sed -E 's/(1|2)+/x/' >/dev/null"
    assert_recording_agrees(tmp_path, ["sh", "-c", script], LIBC, libc_debug_file())


def leak_stack(trace, *arguments):
    """The program's own frames of the leak in tests/fixtures/inlined.c."""
    site, = [site for site in reel_json("leaks", trace, *arguments)["sites"]
             if site["bytes"] == 4800]
    return [(frame["function"], frame["line"]) for frame in site["stack"]
            if frame["module"].endswith("/app") and frame["function"] != "_start"]


def line_with(text):
    lines = source_of("inlined.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def expected_stack():
    return [("new_entry", line_with("malloc(")), ("prepend", line_with("= new_entry(")),
            ("build_list", line_with("= prepend(")), ("main", line_with("= build_list("))]


def test_a_binary_that_is_replaced_or_deleted_keeps_its_names(tmp_path):
    program = build(tmp_path / "first")
    trace = tmp_path / "a.reel"
    record(trace, "--heap", "--", program)
    assert leak_stack(trace) == expected_stack()

    names_only = [("build_list", None), ("main", None)]
    copy(build(tmp_path / "second", "-O0"), program)
    assert leak_stack(trace) == names_only
    assert f"{program} is another build" in reel("leaks", trace).stdout
    program.unlink()
    assert leak_stack(trace) == names_only


def test_a_stripped_binary_is_read_elsewhere(tmp_path):
    program = build(tmp_path / "host")
    debug_file = strip(program, tmp_path / "workstation" / "app.debug")
    trace = tmp_path / "a.reel"
    record(trace, "--heap", "--", program)
    program.unlink()
    assert all(name.startswith("app+0x") for name, _ in leak_stack(trace))
    assert leak_stack(trace, "--debug-dir", debug_file.parent) == expected_stack()


def test_a_binary_without_a_build_id_serves_until_it_changes(tmp_path):
    program = build(tmp_path, "-Wl,--build-id=none")
    trace = tmp_path / "a.reel"
    record(trace, "--heap", "--", program)
    assert leak_stack(trace) == expected_stack()
    build(tmp_path, "-Wl,--build-id=none")
    assert leak_stack(trace) == [("build_list", None), ("main", None)]
