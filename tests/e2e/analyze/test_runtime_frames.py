"""Which frame titles a finding in a program of Go, Java or JavaScript."""
import pytest

from support.reports import leaks
from support.written_trace import Frame, Trace

GO = ["runtime.goexit.abi0", "runtime.main", "main.main", "main.forget"]
INTO_C = ["runtime.cgocall", "runtime.asmcgocall.abi0"]


def jit(name):
    return Frame(name, "[anonymous]", kind=0)


def jvm(name):
    return Frame(name, "/jdk/lib/server/libjvm.so")


NATIVE = [jit("Interpreter"), jvm("Unsafe_AllocateMemory0"), jvm("NativeBlock")]
CASES = {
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
