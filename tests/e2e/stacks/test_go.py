"""Stacks of Go programs: across cgo and callbacks, and on the runtime's own stacks.

REEL_GOS lists the `go` commands to build with, between colons, in place of the system's.
"""
import os

import pytest

from support.go import build_go
from support.go_stacks import check_leaks, check_samples, whole_samples
from support.harness import record
from support.heap import each_path, record_heap
from support.needs import IS_THOROUGH, needs_root
from support.targets import source_of

# Reel does not read the sizes of frames from the table of Go 1.16.
GOS = [go for go in os.environ.get("REEL_GOS", "go").strip(":").split(":") if "go-1.16" not in go]
BUILDS = {
    "stripped": ["-ldflags=-s -w"],
    "plain": [],
    "pie": ["-buildmode=pie", "-ldflags=-s -w"],
    "lld-pie": ["-buildmode=pie", "-ldflags=-s -w -extldflags=-fuse-ld=lld"],
}

WITHOUT_CGO = """package main

import "runtime"

var sink []byte

//go:noinline
func spin(rounds int) (sum int) {
    for round := 0; round < rounds; round++ { sum ^= round }
    return
}

func main() {
    for round := 0; round < 8000; round++ {
        runtime.Gosched()
        spin(100000)
        sink = make([]byte, 100000)
    }
}
"""


@pytest.fixture(scope="module", ids=" ".join, params=[
    (go, build) for go in GOS for build in (BUILDS if IS_THOROUGH else ["stripped"])])
def program(request, tmp_path_factory):
    go, build = request.param
    return build_go(tmp_path_factory.mktemp("go"), source_of("go_stacks.go").read_text(),
                    *BUILDS[build], go=go)


@each_path
def test_leaks_in_c_have_the_frames_of_gos_own_traceback(tmp_path, via, program):
    trace, result = record_heap(tmp_path, via, program, "leak")
    check_leaks(trace, result.stdout)


@needs_root
def test_samples_with_cgo(tmp_path, program):
    trace = tmp_path / "trace.reel"
    record(trace, "--cpu=1999", "--", program, "spin", 150)
    check_samples(trace)


@needs_root
@pytest.mark.parametrize("go", GOS)
def test_samples_without_cgo(tmp_path, go):
    trace = tmp_path / "trace.reel"
    record(trace, "--cpu=1999", "--", build_go(tmp_path, WITHOUT_CGO, "-ldflags=-s -w", go=go))
    count = whole_samples(trace)
    # That function has no frame, so a walk by frame pointers would miss its caller.
    assert count("runtime.main", "main.main", "main.spin") == count("main.spin") >= 10
