"""Builds traces event by event, for testing the analyzer without a recorder.

    trace = Trace()
    server = trace.process(100, "server")
    server.alloc(1 * MS, 0x1000, 64, "main;handle")
    trace.write(tmp_path / "a.reel", end=2 * MS)

A stack is written from the outermost frame in: names joined by ";", or a list of names and Frames.
CUT as its first item makes it a cut one.
"""
from dataclasses import dataclass
from urllib.parse import quote

from support.harness import BUILD, run

US, MS, SECOND = 10**3, 10**6, 10**9
HEAP, KMEM, CPU, COUNTERS, OFF_CPU = 1, 2, 4, 8, 16
LATE, UNCERTAIN = 1, 2
ENTRY, EXIT, TIMER = range(3)
CUT = "..."
HEAP_CALLS = [None, "malloc", "calloc", "aligned", "new", "realloc"]
KINDS = ("alloc free map unmap slab_alloc slab_free page_alloc page_free sample counters rss fork "
         "exec exit loss gap note region scan wait waiting").split()
WAIT_STATES = "sleeping uninterruptible stopped runnable".split()
REGION_KINDS = "begin end anonymous break arena stacks file shared other".split()
HEADER_NUMBERS = {
    "recording_id": 1, "wall_clock_start": 1_700_000_000 * SECOND, "monotonic_start": 0,
    "time_resolution": 1, "sources": HEAP, "sample_interval": 0, "cpu_frequency": 99,
    "page_size": 4096, "cpu_count": 2, "redacted": 0}
HEADER_TEXTS = {
    "recorder": "write_trace", "host": "example", "kernel": "6.1.0", "architecture": "x86_64",
    "command": "", "heap_method": "", "cpu_event": "cpu-clock", "counters": "",
    "unavailable_counters": "", "counted_functions": ""}
LATER_HEADER_NUMBERS = ("cpu_period", "shortest_exact_wait")


@dataclass(frozen=True)
class Frame:
    name: str = ""
    module: str = "/nowhere/app"
    address: int = 0x1000
    offset: int = 0
    lines: tuple = ()  # (function, file, line) from the innermost inlined one out
    kind: int = 1
    build_id: str = ""


def kernel(*names):
    return [Frame(name, module="", kind=4) for name in names]


class Trace:
    def __init__(self, **header):
        """Takes members of the trace's header; its lists are given as lists, and labels as a
        list or a dict."""
        self.lines = []
        self.ids = {"stack": {"cut": 1}}
        self.time = 0
        texts = [header.pop(key, default) for key, default in HEADER_TEXTS.items()]
        strings = [self.string("\n".join(text) if isinstance(text, list) else text)
                   for text in texts]
        numbers = [header.pop(key, default) for key, default in HEADER_NUMBERS.items()]
        later = [header.pop(key, 0) for key in LATER_HEADER_NUMBERS]
        labels = header.pop("labels", [])
        if isinstance(labels, dict):
            labels = [f"{key}={value}" for key, value in labels.items()]
        later.append(self.string("\n".join(labels)))
        assert not header, f"not in a header: {header}"
        self.line("header", *numbers, *strings, *later)

    def line(self, *words):
        self.lines.append(" ".join(map(str, words)))

    def row(self, table, *members):
        ids = self.ids.setdefault(table, {})
        if members not in ids:
            ids[members] = len(ids) + 1
            self.line(table, *members)
        return ids[members]

    def string(self, text):
        return self.row("string", quote(text)) if text else 0

    def module(self, path, kind=1, build_id="", suppressions="", flaw=0):
        return self.row("module", kind, self.string(path), self.string(build_id),
                        self.string(suppressions), flaw, 0)

    def frame(self, frame):
        frame = frame if isinstance(frame, Frame) else Frame(frame)
        location = 0
        for function, file, line in reversed(frame.lines):
            location = self.row("location", self.string(function), self.string(file), line,
                                location)
        module = self.module(frame.module, frame.kind, frame.build_id)
        return self.row("frame", frame.address, frame.offset, module, self.string(frame.name),
                        0, 0, location, 0, 0)

    def stack(self, frames):
        stack = 0
        for frame in frames.split(";") if isinstance(frames, str) else frames:
            stack = 1 if frame == CUT else self.row("stack", stack, self.frame(frame))
        return stack

    def process(self, pid, command="app", origin="exec", start=0, parent=1, title=""):
        """Returns the first thread of a new process image."""
        image = self.row("image", start, pid, ["exec", "fork", "attached"].index(origin), parent,
                         self.string(command), self.string(command), self.string(title))
        return Thread(self, image, pid, pid, command)

    def event(self, kind, time, *details, thread=0, stack=(), label="", flags=0, sources=0,
              live=False, by=None):
        """A `live` event is a block of the next checkpoint."""
        self.time = max(self.time, time)
        self.line("live" if live else "event", KINDS.index(kind), time, flags,
                  sources or HEAP_CALLS.index(by), thread, self.stack(stack), self.string(label),
                  *details)

    def loss(self, start, time, count, sources=HEAP, **more):
        self.event("loss", time, start, count, sources=sources, **more)

    def gap(self, start, time, reason, sources=HEAP, **more):
        self.event("gap", time, start, 0, label=reason, sources=sources, **more)

    def note(self, time, text, sources=HEAP, **more):
        self.event("note", time, label=text, sources=sources, **more)

    def flush(self, time):
        self.line("flush", time)

    def checkpoint(self, time):
        self.time = max(self.time, time)
        self.line("checkpoint", time)

    def write(self, path, end=0, finish=True):
        last = f"{'end' if finish else 'flush'} {max(end, self.time)}\n"
        script = "\n".join([*self.lines, last]).encode()
        path.write_bytes(run(BUILD / "tests" / "write_trace", input=script, text=False).stdout)
        return path


class Thread:
    def __init__(self, trace, image, pid, tid, name):
        self.trace, self.image, self.pid, self.name = trace, image, pid, name
        self.id = trace.row("thread", image, tid, trace.string(name))

    def thread(self, tid, name=None):
        return Thread(self.trace, self.image, self.pid, tid, name or self.name)

    def has_module(self, path, **members):
        module = self.trace.module(path, **members)
        self.trace.row("mapping", 0, module << 20, 4096, 0, 0, self.image, module)

    def event(self, kind, time, *details, **more):
        self.trace.event(kind, time, *details, thread=self.id, **more)

    def alloc(self, time, address, size, stack, kind="alloc", replaces=0, **more):
        """`kind` may also be map, slab_alloc (with the cache as `label`) or page_alloc."""
        self.event(kind, time, address, size, replaces, stack=stack, **more)

    def free(self, time, address, size=0, kind="free", **more):
        self.event(kind, time, address, size, **more)

    def realloc(self, time, old, address, size, stack):
        self.free(time, old, by="realloc")
        self.alloc(time, address, size, stack, by="realloc", replaces=old)

    def sample(self, time, stack, period=10 * MS, cpu=0):
        self.event("sample", time, period, cpu, stack=stack)

    def wait(self, start, end, stack, state="sleeping", weight=0, written=0):
        """The event has the time of its end, unless it is `written` later."""
        self.event("wait", written or end, WAIT_STATES.index(state), 0, start, end - start, weight,
                   stack=stack)

    def waiting(self, start, stack, state="sleeping", written=0):
        self.event("waiting", written or start, WAIT_STATES.index(state), 0, start, 0, 0,
                   stack=stack)

    def counters(self, time, phase, readings, function="", call=0):
        """A reading is a value, (value, enabled, running), or None where it is absent."""
        present = sum(1 << index for index, reading in enumerate(readings) if reading is not None)
        numbers = [number for reading in readings
                   for number in (reading if isinstance(reading, tuple) else (reading or 0, 0, 0))]
        self.event("counters", time, phase, call, present, *numbers, label=function)

    def rss(self, time, size, anonymous=0, writable=0):
        self.event("rss", time, size, anonymous, writable)

    def region(self, time, kind, address=0, size=0, resident=0, proportional=None):
        self.event("region", time, REGION_KINDS.index(kind), address, size, resident >> 10,
                   (resident if proportional is None else proportional) >> 10)

    def reading(self, time, *regions, threads=1):
        """Each region is the arguments of `region`, from the kind on."""
        self.region(time, "begin", size=threads)
        for region in regions:
            self.region(time, *region)
        self.region(time, "end", size=len(regions), resident=sum(
            region[3] for region in regions if region[0] not in ("file", "shared")))

    def fork(self, time, pid):
        child = self.trace.process(pid, self.name, "fork", time, self.pid)
        child.event("fork", time)
        return child

    def exec(self, time, command):
        image = self.trace.process(self.pid, command, "exec", time)
        image.event("exec", time)
        return image

    def exit(self, time, status=0):
        self.event("exit", time, status, 1)
