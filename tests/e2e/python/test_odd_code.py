"""Code whose names or frames are hard to read."""
from support.harness import record, reel
from support.pythons import each_python, python_frames, script
from support.reports import leaks
from support.targets import WITHOUT_EH_FRAME, compile_target


def record_case(tmp_path, python, *arguments):
    trace = tmp_path / "trace.reel"
    return trace, record(trace, "--", python, script("odd_code"), *arguments).stdout


@each_python
def test_a_name_at_the_end_of_an_arena_is_not_read_past(tmp_path, python):
    trace, output = record_case(tmp_path, python, "names_before_holes")
    assert int(output) > 0
    assert "<module> ([unknown Python file])" in reel("folded", trace, "--of", "allocated").stdout


@each_python
def test_endless_code_gets_one_name_and_leaves_room_for_other_code(tmp_path, python):
    stacks = reel("folded", record_case(tmp_path, python, "endless")[0], "--of", "allocated").stdout
    assert "<rule 16000>" in stacks and "<rule 17000>" not in stacks
    assert "[unknown Python function]" in stacks and ";afterwards (" in stacks


@each_python
def test_a_guess_is_still_marked_when_python_takes_the_frames_place(tmp_path, python):
    library = compile_target(tmp_path, "libraries/python_method.c", "-shared", "-fPIC",
                             *WITHOUT_EH_FRAME, name="method.so")
    trace, _ = record_case(tmp_path, python, "without_unwind_data", library)
    sites = [site for site in leaks(trace)["sites"] if site["bytes"] == 4321 * site["blocks"]]
    assert sum(site["blocks"] for site in sites) == 500
    assert all(site["stack_guessed"] and python_frames(site) for site in sites)
