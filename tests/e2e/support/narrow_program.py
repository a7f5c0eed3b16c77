"""A 32-bit program for this machine's kernel, written by hand since arm64's compiler makes none."""
import struct

from support.machine import ARCH

BASE = 0x10000
HEADERS = 52 + 32
EXIT, READ, WRITE = 1, 3, 4


def i386_call(number, *arguments):
    """mov to eax, ebx, ecx and edx; int $0x80"""
    return b"".join(struct.pack("<BI", *move) for move in
                    zip(b"\xb8\xbb\xb9\xba", (number, *arguments))) + b"\xcd\x80"


def arm_call(number, *arguments):
    """movw and movt to r7, r0, r1 and r2; svc 0"""
    words = [opcode | half >> 12 << 16 | register << 12 | half & 0xfff
             for register, value in zip((7, 0, 1, 2), (number, *arguments))
             for opcode, half in ((0xe3000000, value & 0xffff), (0xe3400000, value >> 16))]
    return struct.pack(f"<{len(words) + 1}I", *words, 0xef000000)


def write_narrow_program(path):
    """It prints the line "ELF", and exits once it has read a byte."""
    machine, flags, call = {"x86_64": (3, 0, i386_call), "aarch64": (40, 5 << 24, arm_call)}[ARCH]
    text = BASE + HEADERS
    body = b"ELF\n" + call(WRITE, 1, text, 4) + call(READ, 0, text, 1) + call(EXIT, 0)
    size = HEADERS + len(body)
    path.write_bytes(
        struct.pack("<16s2H5I6H", b"\x7fELF\1\1\1", 2, machine, 1, text + 4, 52, 0, flags,
                    52, 32, 1, 0, 0, 0) +
        struct.pack("<8I", 1, 0, BASE, BASE, size, size, 7, BASE) + body)
    path.chmod(0o755)
    return path
