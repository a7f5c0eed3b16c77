"""Builds programs with debug information, and holds reel's answers against llvm-symbolizer's."""
import json
import os
import random
import re
import shutil
from collections import defaultdict, namedtuple
from pathlib import Path

from support.harness import BUILD, reel, run
from support.needs import need_program
from support.targets import SAMPLE_HEADERS, source_of
from support.written_trace import CPU, Frame, Trace

LIBC = Path(run("gcc", "-print-file-name=libc.so.6").stdout.strip()).resolve()
# A second unit, with inlined code of its own and a long function that the linker can drop.
SECOND_UNIT = """
#include <string.h>
#include "sample.h"
static inline int weigh(const char *text) { return (int)strlen(text) * atoi(text); }
#ifdef LONG_FUNCTION
#define MANY(x) x x x x x x x x x x x x x x x x
#else
#define MANY(x) x
#endif
void never_called(const char *text) { MANY(MANY(printf("%d", weigh(text));)) }
__attribute__((constructor)) static void prepare(void) { keep((void *)(long)weigh(keep("7"))); }
"""

Function = namedtuple("Function", "start size name")
Place = namedtuple("Place", "function file line")
Found = namedtuple("Found", "module build_id address name places")


def build(folder, *flags, compiler="gcc", name="app"):
    """Compiles tests/fixtures/inlined.c and a second unit, in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "second.c").write_text(SECOND_UNIT)
    common = [compiler, "-O2", "-g", "-D_GNU_SOURCE", *SAMPLE_HEADERS, "-w"]
    objects = [f"{name}-first.o", f"{name}-second.o"]
    for source, output in zip([source_of("inlined.c"), "second.c"], objects):
        run(*common, *flags, "-c", source, "-o", output, cwd=folder)
    run(*common, "-Wl,--build-id", *flags, *objects, "-o", name, cwd=folder)
    return folder / name


def build_cpp(folder, *flags, compiler="g++"):
    run(compiler, "-O2", "-g", *flags, source_of("containers.cpp"), "-o", "containers", cwd=folder)
    return folder / "containers"


def build_rust(folder):
    run(need_program("rustc"), "-O", "-g", source_of("collections.rs"), "-o",
        folder / "collections")
    return folder / "collections"


def build_id(path):
    found = re.search(r"Build ID: (\w+)", run("readelf", "-n", path, status=None).stdout)
    return found[1] if found else ""


def by_build_id(folder, identity):
    return Path(folder) / ".build-id" / identity[:2] / f"{identity[2:]}.debug"


def libc_debug_file():
    return by_build_id("/usr/lib/debug", build_id(LIBC))


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


def strip(program, debug_file):
    """Moves the program's symbols and DWARF into `debug_file`."""
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("strip", program)
    return debug_file


def functions_of(path):
    rows = [line.split() for line in run("nm", "-S", "--defined-only", path).stdout.splitlines()]
    return [Function(int(row[0], 16), int(row[1], 16), row[3].split("@")[0])
            for row in rows if len(row) == 4 and row[2] in "tTwWi"]


def addresses_in(path, count=2000):
    """Seeded addresses within the file's functions: all of them, if there are no more."""
    functions = functions_of(path)
    if sum(function.size for function in functions) <= count:
        return sorted({start + offset for start, size, _ in functions for offset in range(size)})
    seeded = random.Random(1)
    chosen = seeded.choices(functions, [function.size for function in functions], k=count)
    return sorted({start + seeded.randrange(size) for start, size, _ in chosen})


def frames_at(program, addresses, **members):
    """Frames that the recorder could not name."""
    members = {"module": str(program), "build_id": build_id(program), **members}
    return [Frame(address=address, **members) for address in addresses]


def write_frames(path, frames, **header):
    """A trace with one CPU sample in each frame."""
    trace = Trace(sources=CPU, **header)
    thread = trace.process(100)
    for time, frame in enumerate(frames):
        thread.sample(time, [frame])
    return trace.write(path)


def list_frames(trace):
    listing = run(BUILD / "tests" / "list_frames", input=trace.read_bytes(), text=False).stdout
    rows = [line.split("\t") for line in listing.decode(errors="replace").split("\n")[:-1]]
    return [Found(row[0], row[1], int(row[2]), row[3],
                  [Place(row[at], row[at + 1], int(row[at + 2])) for at in range(4, len(row), 3)])
            for row in rows]


def symbolize(trace, *arguments, **options):
    """The frames after `reel symbolize`, and its warnings."""
    baked = trace.with_suffix(".baked")
    messages = reel("symbolize", trace, "-o", baked, *arguments, **options).stderr.splitlines()
    return list_frames(baked), [line for line in messages if not line.startswith("reel: wrote")]


def llvm_places(reference, addresses):
    answer = run("llvm-symbolizer", "--no-demangle", "--output-style=JSON", "--obj", reference,
                 input="".join(f"{address:#x}\n" for address in addresses)).stdout
    return [[Place(place["FunctionName"], place["FileName"], place["Line"])
             for place in json.loads(line)["Symbol"]] for line in answer.splitlines()]


def same_file(ours, theirs):
    """In DWARF 5, LLVM 14 puts a relative build folder in front of itself: a/a/x.c for a/x.c."""
    ours, theirs = os.path.normpath(ours), os.path.normpath(theirs)
    return theirs in (ours, os.path.join(os.path.dirname(ours), ours))


def disagreements(frames, reference):
    """The frames whose chain of function, file and line differs from llvm-symbolizer's.

    Where the symbol table has several names for a function, any of them will do. A PLT stub is
    nameless or [plt]: llvm-symbolizer takes it for a part of _init, which comes before it. It
    has no name for a return to the signal trampoline either.
    """
    starts = defaultdict(set)
    for function in functions_of(reference):
        starts[function.name].add(function.start)

    def agree(frame, expected):
        places = frame.places or [Place(frame.name, "", 0)]
        ours, theirs = places[-1].function, expected[-1].function.split("@")[0]
        if places in ([(name, "", 0)] for name in ("", "[plt]", "[signal]")) and \
                expected in ([("", "", 0)], [("_init", "", 0)]):
            return True
        return (len(places) == len(expected) and (ours == theirs or starts[ours] & starts[theirs])
                and [place.function for place in places[:-1]] ==
                [place.function for place in expected[:-1]]
                and all(place.line == other.line and (not place.line or
                                                      same_file(place.file, other.file))
                        for place, other in zip(places, expected)))

    answers = llvm_places(reference, [frame.address for frame in frames])
    assert len(answers) == len(frames)
    return [(frame, expected) for frame, expected in zip(frames, answers)
            if not agree(frame, expected)]


def has_lines(frames):
    return any(place.line for frame in frames for place in frame.places)


def assert_agreement(frames, reference):
    assert sum(len(frame.places) > 1 and frame.places[0].line > 0 for frame in frames) > 10
    assert disagreements(frames, reference)[:3] == []
