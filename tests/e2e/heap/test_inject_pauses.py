"""A pause of the machine, as a virtual one has on a busy host, is not held against the target."""
import os

from support.harness import record, reel_json
from support.heap import CALLS, one_block_each
from support.reports import by_function, leaks
from support.targets import built, compile_target

PTRACE_CONT, PTRACE_SETSIGMASK = 7, 0x420b


def check_calls_with_pause(trace, request, nth, *wrapper):
    environment = {**os.environ, "LD_PRELOAD": str(built("libpaused_machine.so")),
                   "REQUEST": str(request), "NTH": str(nth),
                   "ASAN_OPTIONS": "verify_asan_link_order=0"}
    said = record(trace, "--via", "inject", "--", *wrapper, built("calls"), env=environment).stderr
    assert "the machine pauses" in said
    assert by_function(leaks(trace)) == one_block_each(CALLS), said
    assert "using uprobes" not in said and not reel_json("info", trace)["gaps"]


def test_pause_while_a_command_gets_the_agent(tmp_path):
    check_calls_with_pause(tmp_path / "t.reel", PTRACE_SETSIGMASK, 1)


def test_pause_while_a_wrapper_is_watched_for_its_exec(tmp_path):
    wrapper = compile_target(tmp_path, "under_policy.c", "-static", "-s")
    # The first of these brings the wrapper to the stop at which it is found to lack a malloc.
    check_calls_with_pause(tmp_path / "t.reel", PTRACE_CONT, 2, wrapper, "allow")
