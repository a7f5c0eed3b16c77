"""Code that no compiler has described: Reel's own patches, musl's start, and bare assembly."""
import pytest

from support.harness import record, reel, run
from support.kernel import CUT, samples, under
from support.machine import ARCH
from support.needs import needs_root
from support.processes import attached, finish, started
from support.reports import replay
from support.targets import built, compile_on_musl, compile_target

pytestmark = needs_root
PATCH = "[reel patch]"
SAMPLED = ["--heap", "--sample=512K", "--cpu=3999"]
# A loop, its size, and the makings of a function that calls others.
LOOP, LOOP_SIZE, ENTER, CALL, LEAVE = {
    "x86_64": ("mov $30000000, %ecx\n1: imul %eax, %eax\ndec %ecx\njnz 1b\nret\n", 13,
               "push %rax", "call", "pop %rax"),
    "aarch64": ("mov x1, 0x1c00000\n1: mul x0, x0, x0\nsub x1, x1, 1\ncbnz x1, 1b\nret\n", 20,
                "str x30, [sp, -16]!", "bl", "ldr x30, [sp], 16")}[ARCH]
FUNCTIONS = {"typed", "untyped", "neighbour", "described", "bare_neighbour"}
ASSEMBLY = f"""
.globl typed, untyped, described, entry
.type typed, @function
typed: {LOOP}
untyped: nop
untyped.label: {LOOP}
neighbour: .cfi_startproc
{LOOP} .cfi_endproc
described: .cfi_startproc
{LOOP} .cfi_endproc
bare_neighbour: {LOOP}
entry: {ENTER}
{CALL} typed
{CALL} untyped
{CALL} neighbour
{CALL} described
{CALL} bare_neighbour
{LEAVE}
ret
.section .note.GNU-stack, "", @progbits
"""


def check_patches(trace):
    stacks = samples(trace)
    in_patches = under(stacks, PATCH)
    assert in_patches.total() >= 10 and not under(in_patches, CUT)
    assert under(in_patches, "work", "churn").total() >= 10
    assert not [name for stack in stacks for name in stack if name.startswith("[anonymous]")]
    assert "JIT" not in reel("top", trace).stdout


def test_samples_in_injected_patches(tmp_path):
    trace = tmp_path / "trace.reel"
    with started(built("busy_allocator")) as target:
        target.stdout.readline()
        with attached(trace, target.pid, "--via=inject", *SAMPLED) as recorder:
            finish(target)
            finish(recorder)
    check_patches(trace)


def test_samples_in_preloaded_patches(tmp_path):
    """An allocator that is linked into the program can only be patched."""
    trace = tmp_path / "trace.reel"
    program = compile_target(tmp_path, "busy_allocator.c", "-l:libjemalloc_pic.a", "-lm")
    record(trace, "--via=preload", *SAMPLED, "--", program, input="")
    check_patches(trace)


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_stacks_on_musl_are_whole(tmp_path, flags):
    trace = tmp_path / "trace.reel"
    record(trace, "--cpu=997", "--", compile_on_musl(tmp_path, "busy_allocator.c", *flags),
           input="")
    working = under(samples(trace), "work")
    assert 100 <= under(working, "main").total() <= working.total() - 100
    assert not under(working, CUT)


@pytest.mark.parametrize("strip, names", [
    ("--strip-debug", FUNCTIONS),
    ("--discard-all", {"typed", "untyped", "described"}),
    ("--strip-all", {"described"}),
    ("debug file", FUNCTIONS)])
def test_functions_without_a_size(tmp_path, strip, names):
    library, program, trace = (tmp_path / name for name in ("libbare.so", "program", "trace.reel"))
    run("cc", "-shared", "-Wl,-Bsymbolic", "-x", "assembler", "-", "-o", library, input=ASSEMBLY)
    run("cc", "-x", "c", "-", "-x", "none", library, "-o", program,
        input="void entry(void); int main(void) { entry(); }")
    starts = {name: int(address, 16) for address, _, name in
              map(str.split, run("nm", "--defined-only", library).stdout.splitlines())
              if name in FUNCTIONS}
    assert len(starts) == len(FUNCTIONS)
    if strip == "debug file":
        run("objcopy", "--only-keep-debug", library, tmp_path / "bare.debug")
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={tmp_path}/bare.debug", library)
    else:
        run("strip", strip, library)
    record(trace, "--cpu=997", "--", program)
    leaves = [event["stack"][0] for event in replay(trace, "--event=cpu_sample", "--stacks")
              if event["stack"] and event["stack"][0]["module"] == str(library)]
    for name, start in starts.items():
        found = {leaf["function"] for leaf in leaves
                 if 0 <= int(leaf["address"], 16) - start < LOOP_SIZE}
        assert {"nameless" if not one or "+0x" in one else one for one in found} == {
            name if name in names else "nameless"}, name
