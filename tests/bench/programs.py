"""The workloads, and the ways to run one: untraced, under Reel and under each peer."""
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from running import Command, Failure, Run, run

HERE = Path(__file__).resolve().parent
INPUTS = HERE / "workloads"
BUILD = Path(os.environ.get("REEL_BUILD", HERE.parents[1] / "build")).resolve()
REEL = BUILD / "bin" / "reel"
RECORD = BUILD / "bin" / "reel-record"
PEER_TIME_CAP = 60


@dataclass(frozen=True)
class Workload:
    name: str
    folder: Path  # where it runs, and where its traces go
    program: Path
    arguments: list[str]
    environment: Mapping[str, str] = field(default_factory=dict)

    def run(self, *tracer: str | Path, time_cap: float = 180,
            environment: Mapping[str, str] | None = None,
            sample: Callable[[int], None] | None = None) -> Run:
        return run([*tracer, self.program, *self.arguments], self.folder, target=self.program,
                   time_cap=time_cap, environment={**self.environment, **(environment or {})},
                   sample=sample)


def ask(*command: str | Path) -> str:
    return subprocess.run(command, check=True, text=True, capture_output=True).stdout.strip()


def python3(folder: Path, scale: float, passes: int = 12) -> Workload:
    return Workload("python3", folder, Path("/usr/bin/python3"),
                    [str(INPUTS / "json_churn.py"), str(round(20_000 * scale)), str(passes)],
                    {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"})


def sqlite3(folder: Path, scale: float) -> Workload:
    script = (INPUTS / "load.sql").read_text().replace("400000", str(round(400_000 * scale)))
    (folder / "load.sql").write_text(script)
    return Workload("sqlite3", folder, Path("/usr/bin/sqlite3"), [":memory:", ".read load.sql"])


def cc1plus(folder: Path, scale: float) -> Workload:
    """It has two sizes: below scale 1, the input leaves out <regex>."""
    ask("g++", "-E", *["-DSMALL"] * (scale < 1), INPUTS / "stl.cpp", "-o", folder / "stl.ii")
    return Workload("cc1plus", folder, Path(ask("g++", "-print-prog-name=cc1plus")),
                    ["-quiet", "-fpreprocessed", "-O1", "stl.ii", "-o", "/dev/null"])


def churn(folder: Path, scale: float) -> Workload:
    return Workload("churn", folder, BUILD / "tests" / "bench" / "churn",
                    ["4", str(round(1_000 * scale) * 1_000)])


def crowd(folder: Path, kind: str, count: int, pairs: int) -> Workload:
    return Workload(kind, folder, BUILD / "tests" / "fixtures" / "crowds",
                    [kind, str(count), str(pairs)])


def interrupted(folder: Path, seconds: float) -> Workload:
    return Workload("a busy thread", folder, BUILD / "tests" / "bench" / "interrupted",
                    [str(seconds)])


def on_one_core(workload: Workload) -> Workload:
    """Its output is then the processor time that it took, for seconds_on_core."""
    core = max(os.sched_getaffinity(0))
    script = f'TIMEFORMAT="%3U %3S"; {{ time taskset -c {core} "$@" >/dev/null 2>&3; }} 3>&2 2>&1'
    return replace(workload, program=Path("/bin/bash"),
                   arguments=["-c", script, "bash", str(workload.program), *workload.arguments],
                   environment={**workload.environment, "LC_NUMERIC": "C"})


def seconds_on_core(result: Run) -> float:
    return sum(map(float, result.output.split()))


WORKLOADS: dict[str, Callable[[Path, float], Workload]] = {
    "python3": python3, "sqlite3": sqlite3, "cc1plus": cc1plus, "churn": churn}


@dataclass(frozen=True)
class Recording:
    run: Run
    path: Path
    size: int
    events: int
    lost: int


def under_reel(workload: Workload, *options: str, name: str = "trace.reel",
               sample: Callable[[int], None] | None = None) -> Recording:
    path = workload.folder / name
    path.unlink(missing_ok=True)
    result = workload.run(RECORD, *options, "-o", path, "--", sample=sample)
    info = json.loads(run([REEL, "info", "--json", path], workload.folder).output)
    events = sum(info["events"].values())
    if not events or not info["complete"] or info["gaps"]:
        raise Failure("the trace is empty, is cut short or has gaps")
    return Recording(result, path, path.stat().st_size, events, info["lost"])


def heaptrack_file(folder: Path) -> Path:
    for path in folder.glob("heaptrack.*"):
        return path
    raise Failure("heaptrack wrote no file")


def under_heaptrack(workload: Workload) -> Run:
    return workload.run("heaptrack", "-o", workload.folder / "heaptrack", time_cap=PEER_TIME_CAP)


def library(name: str) -> Path:
    return Path(ask("cc", f"-print-file-name={name}")).resolve(strict=True)


def under_jemalloc(workload: Workload, profiled: bool) -> Run:
    settings = "prof:true,lg_prof_sample:19,prof_final:true" if profiled else "prof:false"
    return workload.run(time_cap=PEER_TIME_CAP, environment={
        "LD_PRELOAD": str(library("libjemalloc.so.2")),
        "MALLOC_CONF": f"abort_conf:true,{settings}"})


def under_bpftrace(workload: Workload) -> Run:
    """Its uprobes hit every process that maps the file, so the workload gets a libc of its own."""
    private = workload.folder / "private"
    private.mkdir(exist_ok=True)
    libc = private / "libc.so.6"
    shutil.copyfile(library(libc.name), libc)
    start = shlex.join([str(workload.program), *workload.arguments])
    (workload.folder / "start.sh").write_text(
        f"LD_LIBRARY_PATH={shlex.quote(str(private))} exec {start}\n")
    script = (HERE / "leaks.bt").read_text().replace("LIBC", str(libc))
    command: Command = ["bpftrace", "-e", script, "-c", "/bin/sh start.sh"]
    result = run(command, workload.folder, target=workload.program, time_cap=PEER_TIME_CAP,
                 environment={**workload.environment, "BPFTRACE_MAP_KEYS_MAX": "500000"})
    if "@bytes[" not in result.output:
        raise Failure("bpftrace saw no allocation")
    return result


def perf_file_size(workload: Workload, frequency: int) -> int:
    path = workload.folder / "perf.data"
    workload.run("perf", "record", "--quiet", "--no-buildid-cache", "-e", "cpu-clock", "-F",
                 str(frequency), "--call-graph", "dwarf", "-z", "-o", path, "--")
    return path.stat().st_size
