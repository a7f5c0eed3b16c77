"""Which frame titles a finding in a program of Go, Java or JavaScript."""
import re

import pytest

from support.harness import reel
from support.reports import leaks
from support.written_trace import CPU, MS, SECOND, Frame, Trace

GO = ["runtime.goexit.abi0", "runtime.main", "main.main", "main.forget"]
INTO_C = ["runtime.cgocall", "runtime.asmcgocall.abi0"]


def jit(name):
    return Frame(name, "[anonymous]", kind=0)


def jvm(name):
    return Frame(name, "/jdk/lib/server/libjvm.so")


NATIVE = [jit("Interpreter"), jvm("Unsafe_AllocateMemory0"), jvm("NativeBlock")]
INFLATER = [Frame("Java_java_util_zip_Inflater_init", "/jdk/lib/libzip.so"),
            Frame("inflateInit2_", "/lib/libz.so.1")]
BUFFER = [Frame("Builtins_InterpreterEntryTrampoline", "/usr/bin/node"),
          jit("JS:^alloc node:buffer:9:1"), Frame("NewBackingStore", "/usr/bin/node")]
CASES = {
    "library of the JDK": ([jit("void Leak.forget()"), *INFLATER], "void Leak.forget()"),
    "library under JNI": ([jit("void Leak.forget()"), Frame("Java_Leak_lose", "/libleak.so"),
                           INFLATER[1]], "inflateInit2_"),
    "node's precompiled code": ([jit("JS:~put a.js:1:1"), *BUFFER], "JS:put a.js:1:1"),
    "any script": ([jit("JS:*main a.js:1:1"), *BUFFER], "NewBackingStore"),
    "C.malloc": ([*GO, "main._Cfunc__CMalloc", "main._cgo_cmalloc.abi0", *INTO_C,
                  "_cgo_1a2b_Cfunc__Cmalloc"], "main.forget"),
    "stripped": ([*GO, "main._Cfunc_CString", *INTO_C, Frame()], "main.forget"),
    "C function": ([*GO, "main._Cfunc_lose.abi0", *INTO_C, "_cgo_1a2b_Cfunc_lose", "lose"], "lose"),
    "native method": ([jit("void Leak.forget()"), jit("long sun.misc.Unsafe.allocateMemory(long)"),
                       *NATIVE], "void Leak.forget()"),
    "interpreted": ([jit("void Leak.main()"), jit("Interpreter"), *NATIVE], "NativeBlock"),
    "class loading": ([jit("void Leak.main()"), jit("Interpreter"),
                       jvm("InterpreterRuntime::_new")], "InterpreterRuntime::_new"),
    "JNI": ([jit("void Leak.forget()"), Frame("Java_Leak_lose", "/libleak.so")], "Java_Leak_lose"),
    "node": ([jit("JS:~read a.js:1:1"), jit("JS:*alloc node:buffer:9:1"), jit("Builtin:CEntry"),
              Frame("NewBackingStore", "/usr/bin/node")], "JS:read a.js:1:1"),
}


@pytest.mark.parametrize("case", CASES)
def test_runtimes_and_glue_are_passed_over(tmp_path, case):
    stack, title = CASES[case]
    trace = Trace()
    trace.process(100).alloc(1, 0x1000, 1000, stack)
    finding, = leaks(trace.write(tmp_path / "trace.reel"))["findings"]
    assert finding["function"] == title


def nameless(address):
    return Frame("", "[anonymous]", address, kind=0)


MAIN, FORGET = jit("void Leak.main()"), jit("void Leak.forget()")
TIERS = {
    "nameless": ([nameless(0x1000), *INFLATER], [nameless(0x2000), *INFLATER]),
    "interpreted": ([jit("Interpreter"), FORGET], [MAIN, FORGET]),
    "inlined": ([MAIN, jit("void Leak.serve()"), FORGET], [MAIN, FORGET]),
}


def one_after_the_other(path, earlier, later):
    trace = Trace()
    process = trace.process(100)
    for step in range(400):
        process.alloc(step * 25 * MS, step + 1 << 16, 50000, earlier if step < 200 else later)
    return leaks(trace.write(path, end=10 * SECOND))["findings"]


@pytest.mark.parametrize("case", TIERS)
def test_recompiling_does_not_split_a_leak(tmp_path, case):
    finding, = one_after_the_other(tmp_path / "trace.reel", *TIERS[case])
    assert (finding["trend"], finding["blocks"]) == ("growing", 400)


def test_other_methods_as_callers_do_split_it(tmp_path):
    found = one_after_the_other(tmp_path / "trace.reel", [MAIN, jit("void Leak.load()"), FORGET],
                                [MAIN, jit("void Leak.serve()"), FORGET])
    assert [finding["trend"] for finding in found] == ["growing", "stable"]


@pytest.mark.parametrize("runtime, named, advised", [
    ("/usr/bin/node", 0, ["node"]), ("/usr/bin/node", 3, []),
    ("/jdk/libjvm.so", 3, ["java"]), ("/jdk/libjvm.so", 30, [])])
def test_flags_are_advised_unless_they_are_evidently_in_use(tmp_path, runtime, named, advised):
    trace = Trace(sources=CPU)
    process = trace.process(100)
    process.has_module(runtime)
    process.has_module("[anonymous]", kind=0)
    start = trace.module("[anonymous]", kind=0) << 20
    for index in range(named + 1):
        process.sample(index, [Frame(f"JS:f{index}" if index else "", "[anonymous]", start + index,
                                     kind=0)])
    report = reel("top", trace.write(tmp_path / "trace.reel")).stdout
    assert re.findall(r"no names: run (\w+) with", report) == advised
