"""Debian's debuginfod supplies a stripped program's lines.

That server cannot listen on loopback alone, so it and every client run in a private network
namespace that has no way out.
"""
import os
import re
import subprocess
import sys
import time
from collections import namedtuple

import pytest
from support.harness import REEL, run
from support.needs import IS_THOROUGH, does_not_apply_if, needs_root
from support.symbols import (addresses_in, assert_agreement, build, build_id, copy, frames_at,
                             has_lines, list_frames, strip, write_frames)

pytestmark = needs_root

SERVER = "http://127.0.0.1:8002"
REFUSING = "http://127.0.0.1:8003"
SILENT = "http://127.0.0.1:8004"
BLACK_HOLE = "http://127.0.0.1:8005"
FAILING = "http://127.0.0.1:8006"
# Holds the namespace. One port accepts and never answers. One has a full queue, so that the kernel
# drops what comes to it. The third answers with the status that the path starts with, or slowly.
HOLDER = """
import http.server, socket, sys, threading, time, urllib.request
class Failing(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/slow/"):
            return self.relay_slowly()
        self.send_error(int(self.path.split("/")[1]))
    def relay_slowly(self):
        body = urllib.request.urlopen("http://127.0.0.1:8002" + self.path[5:]).read()
        self.send_response(200)
        self.end_headers()
        for part in range(16):
            self.wfile.write(body[len(body) * part // 16:len(body) * (part + 1) // 16])
            time.sleep(0.45)
failing = http.server.ThreadingHTTPServer(("127.0.0.1", 8006), Failing)
threading.Thread(target=failing.serve_forever, daemon=True).start()
silent = socket.create_server(("127.0.0.1", 8004))
full = socket.create_server(("127.0.0.1", 8005), backlog=0)
filler = socket.create_connection(("127.0.0.1", 8005))
print("ready", flush=True)
sys.stdin.read()
"""

World = namedtuple("World", "inside trace references unknown")


@pytest.fixture(scope="module", name="world")
def world_fixture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debuginfod")
    programs = [build(folder, level, name=f"app{level}") for level in ["-O1", "-O2"]]
    references = {str(path): copy(path, folder / "references" / path.name) for path in programs}
    frames = [frame for path in programs for frame in frames_at(path, addresses_in(path))]
    debug_files = [strip(path, folder / "served" / f"{path.name}.debug") for path in programs]
    run("dwz", "-m", folder / "served" / "common", "-M", "/nowhere/common", *debug_files)
    unknown = "00" * 20
    frames += frames_at(programs[0], [1], module="/nowhere/unknown", build_id=unknown)
    trace = write_frames(folder / "a.reel", frames)

    with subprocess.Popen(["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
                           sys.executable, "-c", HOLDER],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "ready\n"
        namespace = f"/proc/{holder.pid}/ns/net"
        assert os.readlink(namespace) != os.readlink("/proc/self/ns/net")
        inside = ["nsenter", f"--net={namespace}"]
        with subprocess.Popen([*inside, "debuginfod", "-d", ":memory:", "-p", "8002", "-F",
                               folder / "served"], env=environment("", folder / "server-cache"),
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                for path in (folder / "served").iterdir():
                    wait_until_served(inside, server, build_id(path), folder)
                yield World(inside, trace, references, unknown)
            finally:
                server.kill()


def environment(urls, cache):
    return {"PATH": os.environ["PATH"], "DEBUGINFOD_URLS": urls,
            "DEBUGINFOD_CACHE_PATH": str(cache)}


def wait_until_served(inside, server, identity, folder):
    for attempt in range(1200):
        assert server.poll() is None
        if not run(*inside, "debuginfod-find", "debuginfo", identity, status=None,
                   env=environment(SERVER, folder / f"cache{identity}{attempt}")).returncode:
            return
        time.sleep(0.1)
    pytest.fail("debuginfod never served its files")


def fetch(world, folder, urls, *arguments, **more):
    baked = folder / "baked.reel"
    result = run(*world.inside, REEL, "symbolize", world.trace, "-o", baked, *arguments,
                 env={**environment(urls, folder / "cache"), **more}, timeout=100)
    return list_frames(baked), [line for line in result.stderr.splitlines()
                                if "debuginfod server" in line or "lack detail" in line]


def assert_complete(world, frames):
    for path, reference in world.references.items():
        assert_agreement([frame for frame in frames if frame.module == path], reference)


def test_the_server_supplies_lines_and_the_cache_keeps_them(world, tmp_path):
    frames, warnings = fetch(world, tmp_path, SERVER)
    assert warnings == []
    assert_complete(world, frames)
    assert_complete(world, fetch(world, tmp_path, REFUSING)[0])
    assert not has_lines(fetch(world, tmp_path, "")[0])


@pytest.mark.parametrize("url, settings", [
    (REFUSING, {}), (BLACK_HOLE, {}), (SILENT, {"DEBUGINFOD_TIMEOUT": "1"})])
def test_an_unreachable_server_costs_one_warning(world, tmp_path, url, settings):
    frames, (warning,) = fetch(world, tmp_path, url, **settings)
    assert url in warning and not has_lines(frames)
    # The failure must not be remembered as "there is no such file".
    assert_complete(world, fetch(world, tmp_path, SERVER)[0])


@does_not_apply_if(not IS_THOROUGH, "./dev test-all runs this")
def test_a_download_may_take_longer_than_the_wait_for_an_answer(world, tmp_path):
    assert_complete(world, fetch(world, tmp_path, f"{FAILING}/slow")[0])


def test_one_server_that_fails_does_not_hide_another(world, tmp_path):
    frames, (warning,) = fetch(world, tmp_path, f"{REFUSING} {FAILING}/404 {SERVER}")
    assert REFUSING in warning
    assert_complete(world, frames)


@pytest.mark.parametrize("status", [403, 429, 500, 503])
def test_a_servers_error_is_neither_silent_nor_cached(world, tmp_path, status):
    frames, (warning,) = fetch(world, tmp_path, f"{FAILING}/{status} {FAILING}/404")
    assert f"{FAILING}/{status} was left out: it answered with HTTP status {status}" in warning
    assert not has_lines(frames)
    assert_complete(world, fetch(world, tmp_path, SERVER)[0])


def test_a_miss_is_silent_and_cached(world, tmp_path):
    for url in (f"{FAILING}/404", REFUSING):
        assert fetch(world, tmp_path, url)[1] == []


def test_fedoras_words_are_no_servers(world, tmp_path):
    frames, (warning,) = fetch(world, tmp_path, f"ima:ignore {FAILING}/503 {SERVER} ima:enforcing ")
    assert "HTTP status 503" in warning
    assert_complete(world, frames)


def test_each_server_is_asked_under_the_words_before_it(world, tmp_path):
    urls = f"{FAILING}/404/a ima:enforcing {FAILING}/404/b {FAILING}/404/c ima:ignore"
    log = run(*world.inside, REEL, "top", world.trace,
              env={**environment(urls, tmp_path), "DEBUGINFOD_VERBOSE": "1"}).stderr
    assert set(re.findall('server urls "(.*)"', log)) == {
        f"{FAILING}/404/a", f"ima:enforcing {FAILING}/404/b", f"ima:enforcing {FAILING}/404/c"}


def test_the_library_is_loaded_only_when_a_server_is_asked(world, tmp_path):
    def loads(urls):
        result = run(*world.inside, REEL, "top", world.trace,
                     env={**environment(urls, tmp_path / "cache"), "LD_DEBUG": "files"})
        return "libdebuginfod" in result.stderr

    assert not loads("") and loads(SERVER)
