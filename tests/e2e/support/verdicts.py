"""Writes traces of steady services, and reads Reel's findings on them."""
from itertools import count

from support.harness import reel_json
from support.written_trace import SECOND, Trace

addresses = count(1 << 32, 1 << 30)


def steps(length=10 * SECOND, number=200):
    """Yields each step's number and time."""
    return ((step, step * length // number) for step in range(number))


def service(path, leaks=(), caches=(), length=10 * SECOND, exits=False, name="app", **header):
    """Each leak and cache is a stack. A leak adds 2,000 B/s, and a cache holds 1 MB."""
    trace = Trace(**header)
    app = trace.process(100, name)
    for stack in caches:
        app.alloc(0, next(addresses), 10**6, stack)
    for _, time in steps(length, 20 * length // SECOND):
        for stack in leaks:
            app.alloc(time, next(addresses), 100, stack)
    if exits:
        app.exit(length)
    return trace.write(path, length)


def findings(path, *options):
    return reel_json("leaks", path, *options)["findings"]


def trends(path, *options):
    return [(finding["function"], finding["trend"]) for finding in findings(path, *options)]
