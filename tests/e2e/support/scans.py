"""Scans programs, and reads the verdicts of Reel and of valgrind in one form.

Verdicts are {function: {class: (bytes, blocks)}}, by the function that called the allocator.
"""
import os
import re
import signal
from collections import defaultdict
from contextlib import contextmanager
from xml.etree import ElementTree

from support.harness import record, reel_json, run
from support.needs import need_program
from support.processes import attached, finish, resume, started
from support.reports import OWN_NAMES, functions, leaks

CLASSES = ["lost", "indirect", "possible", "reachable"]
EVERY_BLOCK = "--no-builtin-suppressions"
VALGRIND_KINDS = dict(zip(["Leak_DefinitelyLost", "Leak_IndirectlyLost", "Leak_PossiblyLost",
                           "Leak_StillReachable"], CLASSES))

# A fixture's function that is named held_... may have either of these.
HELD = {"possible", "reachable"}


def scan(folder, *command, via="preload", options=(), **run_options):
    """Returns the trace of a command that is scanned at its exit."""
    trace = folder / "scan.reel"
    messages = record(trace, "--scan", "--via", via, *options, "--", *command,
                      **run_options).stderr
    assert not re.search("warning: (?!the allocator is busy)", messages), messages
    return trace


@contextmanager
def paused(*command, **environment):
    """A fixture of scanned.h at its first pause."""
    with started(*command, env={**os.environ, "PAUSES": "1", **environment}) as target:
        assert target.stdout.readline() == "paused\n"
        yield target


def go_on(target):
    """Lets a fixture take its next step, and returns the line that it then prints."""
    resume(target)
    line = target.stdout.readline()
    assert line, target.stderr.read()
    return line


def scan_late(folder, target, *options):
    """Records a fixture's next step, and scans it while it runs on."""
    trace = folder / "late.reel"
    with attached(trace, target.pid, "--scan", *options) as recorder:
        go_on(target)
        recorder.send_signal(signal.SIGINT)
        finish(recorder)
    return trace


def census(folder, target):
    trace = folder / "census.reel"
    record(trace, "--census", "-p", target.pid)
    return trace


def holders(trace, *options):
    return reel_json("holders", trace, OWN_NAMES, *options)


def add(verdicts, function, kind, size, blocks):
    old = verdicts[function].get(kind, (0, 0))
    verdicts[function][kind] = (old[0] + size, old[1] + blocks)


def verdicts_of(trace, *options):
    """Blocks are counted by class only at sites whose blocks have one size."""
    report = leaks(trace, EVERY_BLOCK, *options)
    verdicts = defaultdict(dict)
    for site in report["sites"]:
        function = functions(site)[0]
        for kind, size in site["classes"].items():
            if size:
                add(verdicts, function, kind, size, site["blocks"] * size // site["bytes"])
        if not site["bytes"]:
            add(verdicts, function, "lost" if site["lost_blocks"] else "reachable", 0,
                site["blocks"])
    return dict(verdicts)


def valgrind_verdicts(folder, *command, options=(), **run_options):
    """At valgrind's usual low addresses, integers pass for pointers."""
    log = folder / "valgrind.xml"
    run(need_program("valgrind"), "--leak-check=full", "--show-leak-kinds=all", "--xml=yes",
        f"--xml-file={log}", "--aspace-minaddr=0x200000000", "--undef-value-errors=no",
        "--read-inline-info=no", "--num-callers=4", "--child-silent-after-fork=yes", *options,
        *command, **run_options)
    verdicts = defaultdict(dict)
    for error in ElementTree.parse(log).iter("error"):
        kind = VALGRIND_KINDS.get(error.findtext("kind"))
        if not kind:
            continue
        callers = [frame.findtext("fn") for frame in error.iter("frame")
                   if "vgpreload" not in frame.findtext("obj", "")]
        size, blocks = (int(error.findtext(f"xwhat/leaked{unit}")) for unit in ("bytes", "blocks"))
        # A lost block's record includes the bytes of those that hang from it.
        if direct := re.search(r"\(([\d,]+) direct", error.findtext("xwhat/text")):
            size = int(direct[1].replace(",", ""))
        add(verdicts, callers[0], kind, size, blocks)
    return dict(verdicts)


def totals(verdicts):
    return {kind: sum(classes.get(kind, (0, 0))[0] for classes in verdicts.values())
            for kind in CLASSES}


def named_functions(*programs):
    """The functions whose names begin with the class of their blocks."""
    pattern = rf" [tT] ((?:held|{'|'.join(CLASSES)})_\w+)$"
    names = set(re.findall(pattern, run("nm", *programs).stdout, re.MULTILINE))
    return names - {"indirect_msort_with_tmp"}  # a static program has this of glibc's


def misjudged(verdicts, names):
    """Those of `names` with another class or no block, and any other function with a lost one."""
    wrong = {}
    for name in {*names, *verdicts}:
        found = set(verdicts.get(name, ["absent"]))
        kind = name.split("_")[0] if name in names else "held"
        if not found <= (HELD if kind == "held" else {kind}):
            wrong[name] = verdicts.get(name)
    return wrong
