"""Writes the DWARF of the symbol tests' program, built in several ways, as dwarf_fuzzer.c reads it.

    PYTHONPATH=tests/e2e /usr/bin/python3 tests/fuzz/dwarf_seeds.py tests/fuzz/cases/dwarf
"""
import re
import sys
import tempfile
from pathlib import Path

from support.harness import ROOT, run
from support.symbols import build

READ = r"\.debug_(?:info|abbrev|line|line_str|str|str_offsets|addr|a?ranges|rnglists|cu_index)"
SEEDS = {
    "gcc-3": "gcc -gdwarf-3", "gcc-5": "gcc -gdwarf-5", "gcc-5-64": "gcc -gdwarf-5 -gdwarf64",
    "gcc-4-dwz": "gcc -gdwarf-4", "gcc-5-dwz": "gcc -gdwarf-5",
    "gcc-4-dwp": "gcc -gdwarf-4 -gsplit-dwarf", "gcc-5-dwo": "gcc -gdwarf-5 -gsplit-dwarf",
    "clang-5": "clang -gdwarf-5", "clang-5-dwp": "clang -gdwarf-5 -gsplit-dwarf"}


def sections(path, prefix=""):
    rows = re.findall(rf"({READ}(?:\.dwo)?) +\w+ +\w+ (\w+) (\w+)",
                      run("readelf", "--sections", "--wide", path).stdout)
    return b"".join(f"\n@@{prefix}{name}\0".encode() +
                    path.read_bytes()[int(offset, 16):][:int(size, 16)]
                    for name, offset, size in rows)


def make_seed(folder, name):
    compiler, *flags = SEEDS[name].split()
    flags += ["-ffunction-sections", f"-ffile-prefix-map={folder}=/build",
              f"-ffile-prefix-map={ROOT}=/source"]
    program, other = build(folder, *flags, compiler=compiler), folder / "other"
    if name.endswith("dwz"):
        run("dwz", "-m", other, "-M", "common", *["--dwarf-5"] * ("5" in name), program,
            build(folder, *flags, "-O1", name="twin"))
        return sections(program) + sections(other, "dwz")
    if name.endswith("dwp"):
        run("llvm-dwp", *folder.glob("*.dwo"), "-o", other)
        return sections(program) + sections(other)
    return sections(program) + b"".join(map(sections, folder.glob("app-first.dwo")))


if __name__ == "__main__":
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as temporary:
            (Path(sys.argv[1]) / seed).write_bytes(make_seed(Path(temporary), seed))
