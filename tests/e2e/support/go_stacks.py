"""What the traces of the fixture go_stacks.go must show."""
from support.harness import reel
from support.kernel import CUT, samples, under
from support.reports import functions, leaks

ROOTS = {"runtime.goexit", "runtime.mstart", "runtime.mcall", "runtime.morestack",
         "runtime.rt0_go", "gogo", "_start", "_dl_start", "start_thread"}


def plain(names):
    """A symbol table adds this to the names of functions in assembly."""
    return [name.removesuffix(".abi0") for name in names]


def is_in_order(wanted, names):
    rest = iter(names)
    return all(name in rest for name in wanted)


def check_leaks(trace, output):
    sites = {site["bytes"]: site for site in leaks(trace)["sites"]}
    tracebacks = {int(line.split()[0]): line.split()[1:] for line in output.splitlines()}
    assert set(tracebacks) == {1001, 1002, 1003, 1004}
    for size, traceback in tracebacks.items():
        assert not sites[size]["stack_cut"] and not sites[size]["stack_guessed"]
        names = plain(functions(sites[size]))
        assert names[1:4] == ["runtime.asmcgocall", "runtime.cgocall", "main._Cfunc_leak_in_c"]
        if size in (1001, 1003):
            assert names[4:] == traceback
            continue
        # Go leaves out the frames of C, and has a stand-in for them.
        back = names.index("runtime.cgocallback")
        assert names[back + 1:back + 3] == ["crosscall2", "in_go"]
        inner = list(dict.fromkeys(names[4:back + 1]))
        assert inner == traceback[:len(inner)]
        if size == 1002:
            assert traceback[len(inner)] == "runtime.systemstack_switch"
            outer = ["runtime.asmcgocall", *traceback[len(inner) + 1:]]
            assert names[-len(outer):] == outer
        else:
            assert sites[size]["stack"][-1]["module"].endswith("/libc.so.6")
    # The runtime allocates too, as it starts threads from its own stack.
    assert CUT not in reel("folded", trace, "--of", "allocated").stdout


def whole_samples(trace):
    """Checks that 99% are whole, and that those start where a thread or a goroutine does."""
    stacks = samples(trace)
    assert under(stacks, CUT).total() <= stacks.total() / 100
    in_go = [(plain(stack[1:]), count) for stack, count in stacks.items()
             if CUT not in stack and any(name.startswith(("main.", "runtime.")) for name in stack)]
    assert [stack for stack, _ in in_go if stack[0] not in ROOTS and "runtime.clone" not in stack
            and not stack[0].startswith("libc.so")] == []
    return lambda *wanted: sum(count for stack, count in in_go if is_in_order(wanted, stack))


def check_samples(trace):
    count = whole_samples(trace)
    start = ("runtime.goexit", "runtime.main", "main.main", "main.repeat")
    assert count(*start, "main.callC", "runtime.cgocall", "runtime.asmcgocall") >= 10
    assert count(*start, "main.beCalledBack", "runtime.asmcgocall", "crosscall2", "main.in_go",
                 "runtime.asmcgocall") >= 10
    assert count(*start, "main.readClock", "time.now") >= 10
    assert count("runtime.goexit", "main.grow", "runtime.morestack", "runtime.newstack") >= 1
    assert count("runtime.goexit", "runtime.systemstack") >= 1
    assert count("main.in_go") == count(*start, "main.beCalledBack", "main.in_go")
