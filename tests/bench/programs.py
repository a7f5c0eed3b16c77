"""The workloads, and the ways to run one: untraced, under Reel and under each peer."""
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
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
            sample: Callable[[int], None] | None = None) -> Run:
        return run([*tracer, self.program, *self.arguments], self.folder, target=self.program,
                   time_cap=time_cap, environment=self.environment, sample=sample)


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


def branches(folder: Path, scale: float) -> Workload:
    return Workload("branches", folder, BUILD / "tests" / "bench" / "branches",
                    [str(round(1_000_000 * min(scale, 1)))])


def crowd(folder: Path, kind: str, count: int, pairs: int) -> Workload:
    return Workload(kind, folder, BUILD / "tests" / "fixtures" / "crowds",
                    [kind, str(count), str(pairs)])


def interrupted(folder: Path, seconds: float) -> Workload:
    return Workload("a busy thread", folder, BUILD / "tests" / "bench" / "interrupted",
                    [str(seconds)])


WORKLOADS: dict[str, Callable[[Path, float], Workload]] = {
    "python3": python3, "sqlite3": sqlite3, "cc1plus": cc1plus, "churn": churn}


@dataclass(frozen=True)
class Recording:
    run: Run
    path: Path
    size: int
    events: int
    lost: int


def count_events(trace: Path) -> tuple[int, int]:
    """Those that it has, and those that were lost."""
    info = json.loads(run([REEL, "info", "--json", trace], trace.parent).output)
    events = sum(info["events"].values())
    if not events or not info["complete"] or info["gaps"]:
        raise Failure("the trace is empty, is cut short or has gaps")
    return events, info["lost"]


def under_reel(workload: Workload, *options: str, name: str = "trace.reel",
               sample: Callable[[int], None] | None = None) -> Recording:
    path = workload.folder / name
    path.unlink(missing_ok=True)
    result = workload.run(RECORD, *options, "-o", path, "--", sample=sample)
    return Recording(result, path, path.stat().st_size, *count_events(path))


def side_by_side(workload: Workload, *prefixes: Command) -> list[float]:
    """Runs it under each prefix at once, on one core, and gives the processor time of each.

    They share a session, since the scheduler would otherwise charge a run for its tracer. That run
    would end late, and gain from having the core's caches to itself.
    """
    core = max(os.sched_getaffinity(0))
    timed = f'TIMEFORMAT="%3U %3S"; {{ time taskset -c {core} "$@" >/dev/null 2>&3; }} 3>&2 2>&1'
    reports = [workload.folder / f"time{index}" for index in range(len(prefixes))]
    script = ""
    for prefix, report in zip(prefixes, reports):
        words = [*prefix, "bash", "-c", timed, "bash", workload.program, *workload.arguments]
        script += f"{shlex.join(map(str, words))} >{report.name} & pids+=($!)\n"
    run(["bash", "-c", script + 'for pid in "${pids[@]}"; do wait "$pid" || exit; done'],
        workload.folder, environment={**workload.environment, "LC_NUMERIC": "C"})
    return [sum(map(float, report.read_text().split())) for report in reports]


def heaptrack_file(folder: Path) -> Path:
    for path in folder.glob("heaptrack.*"):
        return path
    raise Failure("heaptrack wrote no file")


def under_heaptrack(workload: Workload) -> Run:
    return workload.run("heaptrack", "-o", workload.folder / "heaptrack", time_cap=PEER_TIME_CAP)


def library(name: str) -> Path:
    return Path(ask("cc", f"-print-file-name={name}")).resolve(strict=True)


def with_jemalloc(profiled: bool) -> Command:
    settings = "prof:true,lg_prof_sample:19,prof_final:true" if profiled else "prof:false"
    return ["env", f"LD_PRELOAD={library('libjemalloc.so.2')}",
            f"MALLOC_CONF=abort_conf:true,{settings}"]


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
