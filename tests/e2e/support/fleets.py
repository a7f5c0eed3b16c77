"""Writes the recordings of a small fleet."""
import zlib

from support.harness import reel_json
from support.reports import OWN_NAMES
from support.written_trace import MS, SECOND, Trace


def host_trace(name, **header):
    return Trace(**{"host": name, "recording_id": zlib.crc32(name.encode()), **header})


def write_host(folder, name, leaked=0, seconds=10, leak="main;handle;remember", **header):
    """It has a table of 4,000 bytes from its start, and leaks so many bytes ten times a second."""
    trace = host_trace(name, **header)
    server = trace.process(100, "server")
    server.alloc(1 * MS, 0x100, 4000, "main;load_table")
    for step in range(1, 10 * seconds if leaked else 0):
        server.alloc(step * 100 * MS, step << 24, leaked, leak)
    return trace.write(folder / f"{name}.reel", seconds * SECOND)


def merged(*arguments, command="leaks", **options):
    return reel_json(command, "--merge", *arguments, OWN_NAMES, **options)


def findings(report):
    return {finding["name"]: finding for finding in report["findings"]}
