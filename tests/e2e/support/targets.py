"""The programs that the tests record: those in samples/ and in tests/fixtures/."""
import pytest

from support.harness import BUILD, ROOT, run
from support.machine import ARCH
from support.needs import need_program

SAMPLE_HEADERS = [f"-I{ROOT / folder}" for folder in ("samples", f"tests/fixtures/arch/{ARCH}")]
# Debian's compiler for arm64 makes the second kind by default too.
WITHOUT_EH_FRAME = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]

each_level = pytest.mark.parametrize("level", ["-O0", ""], ids=["O0", "O2"])


def folder_of(source):
    return "samples" if (ROOT / "samples" / source).exists() else "tests/fixtures"


def source_of(source):
    return ROOT / folder_of(source) / source


def built(name, level=""):
    """The path of a program or a library, as CMake built it."""
    return BUILD / folder_of(f"{name}.c") / (name + level)


def compile_target(folder, source, *flags, name=None):
    """Builds a program with flags that CMake's builds of it lack."""
    program = folder / (name or source.split(".")[0])
    run("c++" if source.endswith(".cpp") else "cc", "-O2", "-D_GNU_SOURCE", "-pthread",
        *SAMPLE_HEADERS, source_of(source), "-o", program, *flags)
    return program


def compile_on_musl(folder, source, *flags):
    program = folder / f"{source_of(source).stem}-on-musl"
    run(need_program("musl-gcc"), "-O2", "-D_GNU_SOURCE", *SAMPLE_HEADERS, source_of(source),
        "-o", program, *flags)
    return program
