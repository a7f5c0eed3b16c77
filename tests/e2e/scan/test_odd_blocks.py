"""Blocks and pointers that are out of the ordinary. Each function names its own verdict."""
import pytest

from support.heap import each_path
from support.scans import misjudged, named_functions, scan, valgrind_verdicts, verdicts_of
from support.targets import built, compile_target, each_level


@each_path
@each_level
def test_odd_blocks(tmp_path, via, level):
    program = built("scan_odd_blocks", level)
    assert not misjudged(verdicts_of(scan(tmp_path, program, via=via)), named_functions(program))


def test_valgrind_agrees_but_for_empty_arrays(tmp_path):
    program = built("scan_odd_blocks", "-O0")
    assert set(misjudged(valgrind_verdicts(tmp_path, program), named_functions(program))) <= {
        "held_as_empty_array_with_cookie", "held_as_empty_array_with_wide_cookie"}


@pytest.mark.parametrize("flags, via", [([], "preload"), (["-static"], "inject")],
                         ids=["dynamic", "static"])
def test_a_program_that_asks_for_usable_sizes_may_fill_them(tmp_path, flags, via):
    program = compile_target(tmp_path, "scan_odd_blocks.cpp", "-DUSES_SLACK", *flags)
    assert not misjudged(verdicts_of(scan(tmp_path, program, via=via)), named_functions(program))


@each_path
@pytest.mark.parametrize("pool", ["block", "mapping", "global"])
def test_blocks_that_operator_new_cuts_from_a_pool(tmp_path, via, pool):
    program = built("scan_pooled_new")
    verdicts = verdicts_of(scan(tmp_path, program, pool, via=via))
    verdicts.pop("main", None)
    assert not misjudged(verdicts, named_functions(program))
