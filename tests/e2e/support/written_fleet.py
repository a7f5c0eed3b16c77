"""Written recordings of a service on many hosts, and what the queries in sql/ must say of them.

Even hosts run version 1.4 and odd ones 1.5. Each records for ten seconds. Version 1.5 leaks in
remember_request, faster on some hosts, and spends three times as long in parse.
"""
from collections import Counter

from pytest import approx

from support.harness import reel_json
from support.written_trace import CPU, HEAP, MS, SECOND, Frame, Trace

STEPS = 100
CACHE = 50_000


def leak_size(number):
    return number % 2 * 1000 * (1 + number % 3)


def write_host(folder, number):
    is_new = number % 2
    trace = Trace(sources=HEAP | CPU, recording_id=1000 + number, host=f"web{number:04}",
                  wall_clock_start=(1_700_000_000 + 3000 * number) * SECOND,
                  labels={"version": "1.5" if is_new else "1.4", "zone": "abc"[number % 3]})
    app = trace.process(100 + number, "server")
    # Each build has its own addresses, and its own names for the compiler's copies.
    parse = Frame("parse.isra.0" if is_new else "parse", address=0x2000 + is_new)
    app.alloc(0, 0x10, CACHE, "main;fill_cache")
    for step in range(STEPS):
        time = (100 * step + 50) * MS
        if is_new:
            app.alloc(time, (1 + step) << 16, leak_size(number), "main;handle;remember_request")
        app.sample(time, ["main", "handle", parse], (30 if is_new else 10) * MS)
        app.sample(time, "main;handle;reply", 5 * MS)
    return trace.write(folder / f"web{number:04}.reel", end=10 * SECOND)


def leaks_by_function(*arguments):
    """The bytes and blocks that `reel leaks` has in findings."""
    size, blocks = Counter(), Counter()
    for finding in reel_json("leaks", *arguments)["findings"]:
        name = finding.get("name", finding["function"])
        size[name] += finding["bytes"]
        blocks[name] += finding["blocks"]
    return {function: (size[function], blocks[function]) for function in size}


def exported_leaks(engine):
    return {function: tuple(sums) for function, *sums in engine.ask(
        "SELECT function, sum(bytes), sum(blocks) FROM fleet_findings GROUP BY 1")}


def assert_queries(engine, count):
    """Of the first `count` hosts, an even number. Other recordings have no label `version`."""
    new = range(1, count, 2)
    leaked = sum(STEPS * leak_size(number) for number in new)
    rate = approx(leaked / 10, rel=0.02)
    assert ("remember_request", rate, len(new), len(new), leaked, STEPS * len(new)) == \
        engine.run("growing-findings.sql")[0]
    assert engine.run("hosts-with-leak.sql") == [
        (f"web{number:04}", "1.5", approx(10 * leak_size(number), rel=0.02),
         STEPS * leak_size(number), STEPS, None, False)
        for number in sorted(new, key=lambda number: -leak_size(number))]

    mean = leaked / len(new)
    assert engine.run("version-changes.sql") == [
        ("allocated", "remember_request", 0, approx(mean / 10), approx(mean / 10)),
        ("allocated", "fill_cache", CACHE / 10, CACHE / 10, 0),
        ("cpu", "parse", approx(0.1), approx(0.3), approx(0.2)),
        ("cpu", "reply", approx(0.05), approx(0.05), approx(0, abs=1e-9)),
        ("growing", "remember_request", 0, *[approx(mean / 10, rel=0.02)] * 2),
        ("leaked", "remember_request", 0, approx(mean), approx(mean)),
        ("leaked", "fill_cache", CACHE, CACHE, 0)]
    assert engine.run("cpu-by-label.sql") == [
        (version, function, approx(seconds * len(new)), approx(100 * seconds / total), len(new))
        for version, total, function, seconds in [
            ("1.4", 1.5, "parse", 1), ("1.4", 1.5, "reply", 0.5),
            ("1.5", 3.5, "parse", 3), ("1.5", 3.5, "reply", 0.5)]]
