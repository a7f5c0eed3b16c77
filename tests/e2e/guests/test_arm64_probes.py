"""Uprobes on arm64 code that the kernel refuses to probe or simulates in part, with PAC and BTI."""
from dataclasses import replace

import pytest

import guest
from machines import MACHINES, NEWEST_ARM64
from support.counters import by_name, calls, count
from support.cross_build import recorder_and
from support.harness import reel, run
from support.heap import one_block_each
from support.needs import IS_THOROUGH, does_not_apply_if, need_program
from support.reports import by_function, leaks, replay, site_of, up_to_main
from support.targets import SAMPLE_HEADERS, source_of

GUESTS = ["arm64-6.1", "arm64-6.12", "arm64-6.12-16k", "arm64-5.10"][:None if IS_THOROUGH else 1]

# The functions of touchy_code.
COUNTABLE = ["pops_last", "computes_last", "adds_to_sp_last", "pops_only_link", "authenticates",
             "skips_to_return", "skips_past_return", "takes_address"]
WITHOUT_EXITS = ["jumps_to_signed_return", "switches"]
REFUSED = ["only_returns", "loads_exclusively", "loads_literal"]

# For Armv8.3, compilers end a function with retaa. Clang 14 has no CFI for its epilogues.
GCC = ["aarch64-linux-gnu-gcc"]
BUILDS = {"gcc-without-frames": [*GCC, "-fomit-frame-pointer"],
          **({"gcc": GCC, "clang": ["clang", "--target=aarch64-linux-gnu"]} if IS_THOROUGH else {})}

SCRIPT = f"""
record() {{
    name=$1; shift
    reel-record -o /out/$name.reel "$@" 2>/out/$name.messages; echo $? >/out/$name.status
}}
record touchy {" ".join(count(*COUNTABLE, *WITHOUT_EXITS))} -- touchy_code
for name in {" ".join(BUILDS)}; do record $name --via uprobe -- $name; done
"""

REFUSALS = f"""
for name in {" ".join(REFUSED)}; do record $name --count user:$name -- touchy_code; done
record late --via uprobe -- kept_registers
"""

# Another tool's return probe, at the start of a function.
FOREIGN_PROBE = """
echo "r:returned {program}:{offset}" >/sys/kernel/tracing/uprobe_events
echo 1 >/sys/kernel/tracing/events/uprobes/returned/enable
record foreign --cpu --cpu-event cpu-clock -- known_length 25
cat /sys/kernel/tracing/uprobe_profile >/out/foreign.hits
"""

slow = does_not_apply_if(not IS_THOROUGH, "./dev test-all runs it")


def foreign_probe(program):
    symbols = [line.split() for line in run("nm", program).stdout.splitlines()]
    address = next(fields[0] for fields in symbols if fields[-1] == "three_parts")
    return FOREIGN_PROBE.format(program=program, offset=f"0x{address}")


@pytest.fixture(scope="module", params=GUESTS)
def out(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    files = recorder_and("touchy_code", "kept_registers", "known_length")
    for name, (compiler, *flags) in BUILDS.items():
        run(need_program(compiler), *flags, "-O2", "-march=armv8.3-a", "-D_GNU_SOURCE",
            "-mbranch-protection=standard", *SAMPLE_HEADERS, source_of("own_allocator.c"), "-o",
            folder / name)
    script = SCRIPT + (REFUSALS + foreign_probe(files[-1]) if IS_THOROUGH else "")
    guest.run(replace(MACHINES[request.param], cpu=NEWEST_ARM64), script,
              files + [folder / name for name in BUILDS], folder / "out", timeout=600)
    return folder / "out"


def outcome(out, name):
    return int((out / f"{name}.status").read_text()), (out / f"{name}.messages").read_text()


def test_calls_are_counted_or_said_to_be_unmatched_and_the_target_lives(out):
    status, messages = outcome(out, "touchy")
    assert status == 0, messages
    assert {name: calls(function) for name, function in by_name(out / "touchy.reel").items()} == \
        dict.fromkeys(COUNTABLE, (10, 0)) | dict.fromkeys(WITHOUT_EXITS, (0, 10))
    assert [line.split()[2] for line in messages.splitlines() if "cannot be probed" in line] == \
        [f"user:{name}" for name in WITHOUT_EXITS]


@pytest.mark.parametrize("name", BUILDS)
def test_allocator_that_signs_its_returns_and_calls_itself(out, name):
    status, messages = outcome(out, name)
    assert status == 7 and "warning" not in messages
    trace = out / f"{name}.reel"
    report = leaks(trace)
    assert by_function(report) == one_block_each({
        "leak_before_libraries": 300, "leak_malloc": 301, "leak_calloc": 302, "leak_realloc": 303})
    assert up_to_main(site_of(report, "leak_calloc")) == ["leak_calloc", "main"]
    assert [event["size"] for event in replay(trace, "--event", "alloc")] == \
        [300, 301, 302, 10, 303, 20]
    assert len(replay(trace, "--event", "free")) == 2


@slow
@pytest.mark.parametrize("name", REFUSED)
def test_a_function_with_no_safe_place_is_refused(out, name):
    status, messages = outcome(out, name)
    assert status == 125 and "a probe on its first instruction" in messages


@slow
def test_an_allocator_whose_size_is_gone_by_the_first_safe_place_is_said_to_be_unseen(out):
    status, messages = outcome(out, "late")
    assert status == 0 and "je_malloc" in messages
    assert not replay(out / "late.reel", "--event", "alloc")


@slow
def test_samples_pass_the_return_probe_of_another_tool(out):
    """Only BPF knows what the probe has swapped, so stacks are cut until it has the rules."""
    assert (out / "foreign.hits").read_text().split()[-1] == "25"
    late = reel("folded", out / "foreign.reel", "--from", "1s").stdout.splitlines()
    inside = [line for line in late if "three_parts" in line]
    assert inside and all(";_start;" in line and ";main;three_parts" in line for line in inside)
