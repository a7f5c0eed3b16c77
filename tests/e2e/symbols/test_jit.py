"""Names from perf maps: late ones, those of replaced code, and those of the JVM and node.

REEL_JAVA names a `java` to run in place of the system's.
"""
import os
import re
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.harness import RECORD, reel, reel_json, run
from support.heap import HEAP_PATHS, each_of
from support.machine import ARCH
from support.needs import IS_THOROUGH, need_program, needs_root
from support.processes import finish, resume, started, wait_until
from support.reports import functions, leaks
from support.targets import built
from support.written_trace import CPU, Frame, Trace

DOUBT = "may have the name of other code"
NAMELESS = "[anonymous]+" + {"x86_64": "0x200000000127", "aarch64": "0x20000000012f"}[ARCH]


@contextmanager
def recording(trace, *arguments, **options):
    """The target prints its pid first. Its map is removed afterwards."""
    with started(RECORD, "-o", trace, *arguments, **options) as recorder:
        recorder.target = int(recorder.stdout.readline())
        try:
            yield recorder
        finally:
            Path(f"/tmp/perf-{recorder.target}.map").unlink(missing_ok=True)


def wait_for_block(size, trace):
    wait_until(lambda: f'"size": {size},' in
               reel("replay", trace, "--json", "--event", "alloc", status=None).stdout,
               "the block is in the trace")


def run_toy(trace, script, *options):
    """Each `wait` lasts until the block that was leaked last is written to the trace."""
    words = script.split()
    with recording(trace, *options, "--", built("toy_jit"), *words) as recorder:
        for number, size in enumerate(re.findall(r"=(\d+) wait", script)):
            assert not number or recorder.stdout.readline()
            wait_for_block(size, trace)
            resume(recorder)
        finish(recorder)


def names(*files):
    """By the bytes that were leaked there."""
    return {site["bytes"]: functions(site)[0] for site in reel_json("leaks", *files)["sites"]
            if site["stack"][0]["module"] == "[anonymous]"}


@each_of(*HEAP_PATHS if IS_THOROUGH else ["inject"])
def test_a_map_at_the_exit_names_only_the_code_that_is_still_there(tmp_path, via):
    trace = tmp_path / "trace.reel"
    run_toy(trace, "code=1 leak=1001 wait code=2 mark=7 wait bare=1003 leak=1002 wait "
            "write=second", "--via", via)
    assert names(trace) == {1001: NAMELESS, 1002: "second"}
    assert "second;without_unwind_data 1003" in reel("folded", trace).stdout


def test_late_names_reach_copies_and_windows(tmp_path):
    trace, copy = tmp_path / "trace.reel", tmp_path / "copy.reel"
    with recording(trace, "--", built("toy_jit"), "code=1", "leak=1001", "wait",
                   "write=JS:*f /home/me/f.js:1:1") as recorder:
        wait_for_block(1001, trace)
        assert names(trace) == {1001: NAMELESS}
        assert "can give them in /tmp/perf-PID.map" in reel("leaks", trace).stdout
        finish(recorder)
    assert names(trace) == {1001: "JS:f /home/me/f.js:1:1"}
    assert "perf" not in reel("leaks", trace).stdout
    for command, name in [(["symbolize"], "JS:f /home/me/f.js:1:1"),
                          (["cut"], "JS:f /home/me/f.js:1:1"),
                          (["cut", "--redact"], "JS:f f.js:1:1")]:
        reel(*command, trace, "-o", copy)
        assert names(copy) == {1001: name}


def test_a_rewritten_map_leaves_earlier_frames_their_names(tmp_path):
    trace = tmp_path / "trace.reel"
    run_toy(trace, "code=1 write=first leak=1001 wait code=2 write=second leak=1002 wait "
            "code=3 write=third leak=1003 wait")
    assert names(trace) == {1001: "first", 1002: "second", 1003: "third"}


def test_a_map_that_is_out_of_date_gets_a_remark(tmp_path):
    trace = tmp_path / "trace.reel"
    with recording(trace, "--", built("toy_jit"), "code=1", "write=early", "leak=1001", "wait",
                   "write=first", "wait", "leak=1002", "wait") as recorder:
        wait_for_block(1001, trace)
        resume(recorder)
        recorder.stdout.readline()
        assert DOUBT not in reel("leaks", trace).stdout
        time.sleep(0.6)
        resume(recorder)
        wait_for_block(1002, trace)
        finish(recorder)
    report = reel("leaks", trace).stdout
    assert DOUBT in report and "jcmd" not in report


def test_processes_with_code_at_one_address_keep_their_own_names(tmp_path):
    trace = tmp_path / "trace.reel"
    toy = f"{built('toy_jit')} code=1"
    with recording(trace, "--", "sh", "-c", f"{toy} leak=1001 wait write=one; "
                   f"{toy} leak=1002 wait; true") as recorder:
        for size in (1001, 1002):
            wait_for_block(size, trace)
            resume(recorder)
        finish(recorder)
    assert names(trace) == {1001: "one", 1002: NAMELESS}


@needs_root
@pytest.mark.parametrize("script, name", [("write=own", "own"), ("", NAMELESS)])
def test_a_containers_own_map_is_read_after_its_end(tmp_path, script, name):
    trace = tmp_path / "trace.reel"
    toy = os.open(built("toy_jit"), os.O_RDONLY)
    inside = ("mount -t tmpfs none /tmp; echo 200000000100 80 stale >/tmp/perf-1.map; sleep 0.05; "
              f"exec /proc/self/fd/{toy} code=1 leak=1001 wait {script}")
    with started(RECORD, "-o", trace, "--via", "uprobe", "--", "unshare", "--mount", "--pid",
                 "--fork", "sh", "-c", inside, pass_fds=[toy]) as recorder:
        os.close(toy)
        wait_for_block(1001, trace)
        finish(recorder)
    assert names(trace) == {1001: name}


@pytest.mark.parametrize("option", ["--rotate=1MiB", "--keep=1MiB"])
def test_late_names_reach_earlier_files(tmp_path, option):
    trace = tmp_path / "trace.reel"

    def numbered():
        return sorted(tmp_path.glob("trace.*.reel"))

    with recording(trace, option, "--", built("toy_jit"), "code=1", "leak=1001", "wait",
                   "write=late") as recorder:
        recorder.send_signal(signal.SIGUSR1)
        wait_until(lambda: numbered() and not reel("verify", numbered()[0], status=None).returncode,
                   "the first file is whole")
        finish(recorder)
    assert names(numbered()[0]) == {1001: NAMELESS}
    assert names(*(numbered() if "rotate" in option else [trace])) == {1001: "late"}


def test_tiers_are_one_function(tmp_path):
    trace = Trace(sources=CPU)
    thread = trace.process(100)
    for index, mark in enumerate(["JS:~", "JS:^", "JS:+", "JS:*", "JS:*'", "LazyCompile:*"]):
        thread.sample(index, [Frame(f"{mark}f a.js:1:1", "[anonymous]", 0x1000 + index, kind=0)])
    lines = reel("folded", trace.write(tmp_path / "trace.reel")).stdout.splitlines()
    assert len(lines) == 1 and "JS:f a.js:1:1 " in lines[0]


NODE = """
function fillCache(cache) { cache.push(new ArrayBuffer(54321)); }
function fill() { for (let i = 0; i < 100; i++) fillCache(cache); }
globalThis.cache = []; console.log(process.pid);
%NeverOptimizeFunction(fill); %PrepareFunctionForOptimization(fillCache); fill();
%OptimizeFunctionOnNextCall(fillCache); fill(); new ArrayBuffer(12345);
process.stdin.resume().on('end', () => process.kill(process.pid, 'SIGKILL'));
"""


def record_node(tmp_path, *flags):
    trace = tmp_path / "trace.reel"
    with recording(trace, "--", need_program("node"), "--allow-natives-syntax",
                   "--interpreted-frames-native-stack", *flags, "-e", NODE,
                   cwd=tmp_path) as recorder:
        wait_for_block(12345, trace)
        finish(recorder, 137)
    return trace


def test_a_finding_has_all_tiers_of_a_javascript_function(tmp_path):
    report = leaks(record_node(tmp_path, "--perf-basic-prof"))
    finding, = [finding for finding in report["findings"] if "fillCache" in finding["function"]]
    assert finding["function"].startswith("JS:fillCache ") and finding["bytes"] >= 200 * 54321
    assert len({frame["address"] for index in finding["sites"]
                for frame in report["sites"][index]["stack"]
                if frame["function"] == finding["function"]}) > 1


def test_node_without_a_map_gets_its_flags(tmp_path):
    assert "run node with --perf-basic-prof" in reel("leaks", record_node(tmp_path)).stdout


JAVA = """
public class Leak {
    static sun.misc.Unsafe unsafe;
    static void forget(long size) { unsafe.allocateMemory(size); }
    static void forgetLater(long size) { unsafe.allocateMemory(size); }
    static void pause() throws Exception {
        System.out.println(ProcessHandle.current().pid());
        System.in.read();
    }
    public static void main(String[] words) throws Exception {
        var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (sun.misc.Unsafe) field.get(null);
        for (int n = 0; n < 1000; n++) forget(0);
        forget(1000000);
        pause();
        for (int n = 0; n < 100000; n++) forget(0);
        for (int n = 0; n < 1000; n++) forgetLater(0);
        forget(1000000);
        forgetLater(3000000);
        pause();
    }
}
"""


# Two methods compile to nearly the same bytes, and the second takes the places of the first.
LOOKALIKES = """
import java.nio.file.*;
import java.util.function.LongConsumer;
public class Lookalikes {
    public static sun.misc.Unsafe unsafe;
    public static class First implements LongConsumer {
        public void accept(long size) { unsafe.allocateMemory(size); }
    }
    public static class Second implements LongConsumer {
        public void accept(long size) { unsafe.allocateMemory(size); }
    }
    static LongConsumer[] load(String name, long size) throws Exception {
        byte[] code = Files.readAllBytes(Path.of(System.getProperty("java.class.path"),
                                                 name + ".class"));
        var copies = new LongConsumer[size > 0 ? 100 : 1];
        for (int n = 0; n < copies.length; n++) {
            copies[n] = (LongConsumer) new ClassLoader() {
                Class<?> define() { return defineClass(name, code, 0, code.length); }
            }.define().getConstructor().newInstance();
            for (int call = 0; call < 400; call++) copies[n].accept(0);
            copies[n].accept(size);
        }
        unsafe.allocateMemory(size + 8);
        if (size > 0) Leak.pause();
        return copies;
    }
    public static void main(String[] words) throws Exception {
        var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (sun.misc.Unsafe) field.get(null);
        load("Lookalikes$First", 10000);
        // JDK 17 frees code over several sweeps, each of which takes a cause.
        for (int n = 0; n < 10; n++) { load("Lookalikes$First", 0); System.gc(); Thread.sleep(20); }
        load("Lookalikes$Second", 20000);
    }
}
"""


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    folder = tmp_path_factory.mktemp("java")
    (folder / "Leak.java").write_text(JAVA)
    (folder / "Lookalikes.java").write_text(LOOKALIKES)
    run(need_program("javac"), "-J-XX:TieredStopAtLevel=1", *folder.glob("*.java"))
    return [need_program(os.environ.get("REEL_JAVA", "java")),
            "-Xmx32m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xbatch",
            "-XX:+PreserveFramePointer", "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=dontinline,Leak::*", "-XX:+UnlockDiagnosticVMOptions",
            "-XX:+StartAttachListener", "-cp", folder]


@pytest.mark.parametrize("way", ["jcmd", "exit", "none"] if IS_THOROUGH else ["jcmd"])
def test_java_methods_are_named_from_snapshots(tmp_path, java, way):
    trace = tmp_path / "trace.reel"
    flags = ["-XX:+DumpPerfMapAtExit"] if way == "exit" else []
    with recording(trace, "--", *java, *flags, "Leak") as recorder:
        for size in (1000000, 3000000):
            wait_for_block(size, trace)
            if way == "jcmd":
                run(need_program("jcmd"), recorder.target, "Compiler.perfmap")
            resume(recorder)
        finish(recorder)
    findings = {finding["function"]: finding["bytes"] for finding in leaks(trace)["findings"]}
    if way == "none":
        assert "-XX:+DumpPerfMapAtExit or `jcmd PID" in reel("leaks", trace).stdout
        assert not any("Leak" in name for name in findings if name)
    else:
        assert findings["void Leak.forget(long)"] // 10000 == 200
        assert findings["void Leak.forgetLater(long)"] // 10000 == 300


def test_a_java_method_does_not_get_the_name_of_its_successor(tmp_path, java):
    trace = tmp_path / "trace.reel"
    with recording(trace, "--", *java, "-XX:+DumpPerfMapAtExit", "-XX:TieredStopAtLevel=1",
                   "-XX:SweeperThreshold=0.001", "-XX:ReservedCodeCacheSize=8m",
                   "Lookalikes") as recorder:
        for size in (10008, 20008):
            wait_for_block(size, trace)
            resume(recorder)
        finish(recorder)
        lines = Path(f"/tmp/perf-{recorder.target}.map").read_text().splitlines()
    second = [[int(number, 16) for number in line.split()[:2]]
              for line in lines if "Second.accept" in line]
    report = leaks(trace, "--objects")
    stacks = {size: [report["sites"][block["site"]] for block in report["objects"]
                     if block["size"] // 100 * 100 == size and block["size"] != size + 8]
              for size in (10000, 20000)}
    assert any(0 <= int(frame["address"], 16) - start < size
               for site in stacks[10000] for frame in site["stack"] for start, size in second)
    assert [sum("Second.accept" in str(functions(site)) for site in stacks[size])
            for size in (10000, 20000)] == [0, 100]
