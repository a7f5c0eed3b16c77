"""What the tests know of each architecture, and of the machine that they run on."""
import mmap
import platform
from dataclasses import dataclass

from support.needs import does_not_apply_if


@dataclass(frozen=True)
class Architecture:
    loader: str
    first_glibc: str
    landing_marks: str  # the compiler's flag
    system_call_entries: set  # the names that the outermost function of a kernel's stack has had
    system_call_prefix: str
    signal_return_in: str
    calling_code: bytes  # It keeps a frame pointer, and calls its second argument.
    call_end: int
    # The functions of tests/fixtures/arch/NAME/hard_frames.h, and how those that count down end.
    frames_with_cfi: list
    counting_frames: list


ARCHITECTURES = {
    "x86_64": Architecture(
        "/lib64/ld-linux-x86-64.so.2", "2.2.5", "-fcf-protection",
        {"entry_SYSCALL_64_after_hwframe"},
        "__x64_sys_", "libc.so.6", bytes.fromhex("55 4889e5 ffd6 5d c3"), 6,
        ["cfa_in_r13", "cfa_in_rbx", "cfa_by_expression"],
        [("cfa_in_rax", "count_down"), ("cfa_by_index", "count_down"),
         ("return_address_in_register",), ("leaf_without_cfi",)]),
    "aarch64": Architecture(
        "/lib/ld-linux-aarch64.so.1", "2.17", "-mbranch-protection=standard",
        {"el0t_64_sync", "el0_sync"},
        "__arm64_sys_", "[vdso]", bytes.fromhex("fd7bbfa9 fd030091 20003fd6 fd7bc1a8 c0035fd6"), 12,
        ["cfa_in_x19", "cfa_in_x28", "cfa_by_expression", "without_frame_record", "huge_frame",
         "signed_with_key_b", "sized_by_vectors"],
        [("cfa_in_x9", "count_down"), ("return_address_in_register",), ("signed_leaf",),
         ("leaf_without_cfi",)]),
}

ARCH = platform.machine()
NATIVE = ARCHITECTURES[ARCH]
LIBRARIES = f"/usr/lib/{ARCH}-linux-gnu"
PAGE = mmap.PAGESIZE


def only_on(architecture, reason):
    return does_not_apply_if(ARCH != architecture, reason)
