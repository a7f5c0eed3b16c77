"""The size of a trace, and the time and memory of the recorder and the analyzer."""
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median

import page
import programs
import symbols
from measure import Row, Trial, megabytes
from programs import RECORD, REEL, WORKLOADS, under_reel
from running import Command, run, run_for_peak

BYTES_AN_EVENT = {"python3": 0.61, "sqlite3": 0.25, "cc1plus": 1.6, "churn": 3}
# How much more memory still counts as the same.
SAME_MEMORY = 1.1
ONLY_LEAKS = ("--print-peaks=0", "--print-allocators=0", "--print-temporary=0")


def heap_size(trial: Trial) -> Iterator[Row]:
    workload = WORKLOADS[trial.subject](trial.folder, trial.scale)
    recordings = [under_reel(workload, "--via", "preload") for _ in range(trial.rounds)]
    size = median(each.size / each.events for each in recordings)
    most = BYTES_AN_EVENT[trial.subject]
    yield Row(f"at most {most}", f"**{size:.2f}** ({recordings[0].events:,} events)",
              size <= most, sum(each.lost for each in recordings))


def cpu_size(trial: Trial) -> Iterator[Row]:
    passes_a_second = 12 / programs.python3(trial.folder, 1).run().target_seconds
    workload = programs.python3(trial.folder, 1, max(round(30 * trial.scale * passes_a_second), 1))
    pairs = [(under_reel(workload, "--cpu=997"), programs.perf_file_size(workload, 997))
             for _ in range(trial.rounds)]
    ours, theirs = median(pair[0].size for pair in pairs), median(pair[1] for pair in pairs)
    yield Row("at most 0.20 of `perf record --call-graph dwarf -z`",
              f"**{ours / theirs:.3f}** ({ours / 1e3:,.0f} kB against {theirs / 1e3:,.0f} kB, "
              f"{pairs[0][0].run.target_seconds:.0f} s)",
              ours / theirs <= 0.2, sum(pair[0].lost for pair in pairs))


def compare(trial: Trial, *commands: Command) -> list[tuple[float, float]]:
    """The median seconds and peak bytes of each command."""
    rounds = [[run_for_peak(command, trial.folder) for command in commands]
              for _ in range(trial.rounds)]
    return [(median(each[0] for each in runs), median(each[1] for each in runs))
            for runs in zip(*rounds)]


def heaptrack_print(trial: Trial, *options: str) -> Command:
    return ["heaptrack_print", "--print-leaks=1", *options, programs.heaptrack_file(trial.folder)]


def leaks(trial: Trial) -> Iterator[Row]:
    workload = programs.python3(trial.folder, trial.scale)
    recording = under_reel(workload, "--via", "preload")
    programs.under_heaptrack(workload)
    (seconds, peak), (peer_seconds, peer_peak) = compare(
        trial, [REEL, "leaks", recording.path], heaptrack_print(trial, *ONLY_LEAKS))
    yield Row("at most 0.20 of heaptrack_print's",
              f"**{seconds / peer_seconds:.2f}** ({seconds:.2f} s against {peer_seconds:.2f} s)",
              seconds <= peer_seconds / 5, recording.lost, "time")
    yield Row("at most heaptrack_print's",
              f"**{peak / peer_peak:.2f}** ({megabytes(peak)} against {megabytes(peer_peak)})",
              peak <= peer_peak, recording.lost, "memory")


def many_stacks(trial: Trial) -> Iterator[Row]:
    workload = programs.branches(trial.folder, trial.scale)
    recording = under_reel(workload, "--via", "preload")
    programs.under_heaptrack(workload)
    commands: dict[str, tuple[Command, Command, float, int]] = {
        "leaks": ([], heaptrack_print(trial, *ONLY_LEAKS), 1.1, 255),
        "report": (["-o", "report.html"], heaptrack_print(trial), 3, 394)}
    for name, (options, peer, most_seconds, most_megabytes) in commands.items():
        (seconds, peak), (peer_seconds, peer_peak) = compare(
            trial, [REEL, name, recording.path, *options], peer)
        yield Row(f"at most {most_seconds} s",
                  f"**{seconds:.2f} s** ({seconds / peer_seconds:.2f} of heaptrack_print's)",
                  seconds <= most_seconds, recording.lost, f"`reel {name}`, time")
        yield Row(f"at most {most_megabytes} MB",
                  f"**{megabytes(peak)}** ({peak / peer_peak:.2f} of heaptrack_print's)",
                  peak <= most_megabytes * 1e6, recording.lost, f"`reel {name}`, memory")
    yield from page.rows(trial.folder / "report.html", trial.rounds)


def scaling(trial: Trial) -> Iterator[Row]:
    short, long = (under_reel(programs.churn(trial.folder, trial.scale * times), "--via", "preload",
                              name=f"{times}.reel") for times in (1, 10))
    (seconds, peak), (long_seconds, long_peak) = compare(
        trial, [REEL, "leaks", short.path], [REEL, "leaks", long.path])
    lost = short.lost + long.lost
    yield Row("at most 11x", f"**{long_seconds / seconds:.1f}x** ({long_seconds:.2f} s for "
              f"{long.events:,} events)", long_seconds <= 11 * seconds, lost, "time")
    yield Row(f"the same (at most {SAME_MEMORY}x)",
              f"**{long_peak / peak:.2f}x** ({megabytes(long_peak)})",
              long_peak <= SAME_MEMORY * peak, lost, "memory")


def memory_with_buffers(pid: int) -> int:
    """Resident bytes and BPF maps. A map counts once, though a ring is mapped twice."""
    mappings = re.findall(r"^[0-9a-f]+-(.*)\n(?:.*\n)+?Rss: +(\d+)",
                          Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE)
    maps = {}
    for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            if found := re.search(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", descriptor.read_text()):
                maps[found[2]] = int(found[1])
    return sum(maps.values()) + sum(int(size) << 10 for name, size in mappings
                                    if "bpf-map" not in name)


def recorder_peak(trial: Trial, scale: float) -> tuple[int, int]:
    """Bytes, and the events lost."""
    sizes = []

    def sample(pid: int) -> None:
        with suppress(OSError):
            sizes.append(memory_with_buffers(pid))

    lost = under_reel(programs.churn(trial.folder, scale), "--via", trial.subject,
                      sample=sample).lost
    return max(sizes), lost


def seconds_until_ready(trial: Trial) -> float:
    started = time.time()
    return float(run([RECORD, "--via", trial.subject, "--", "date", "+%s.%N"],
                     trial.folder).output) - started


def recorder(trial: Trial) -> Iterator[Row]:
    ready = median(seconds_until_ready(trial) for _ in range(trial.rounds))
    yield Row("at most 0.3 s", f"**{ready:.2f} s**", ready <= 0.3, aspect="ready")
    scale = trial.scale * (0.05 if trial.subject == "uprobe" else 1)
    (peak, lost), (long_peak, long_lost) = (recorder_peak(trial, scale * times)
                                            for times in (1, 10))
    yield Row("under 100 MB", f"**{megabytes(max(peak, long_peak))}**",
              max(peak, long_peak) < 100e6, lost + long_lost, "memory with buffers on churn")
    yield Row(f"flat (at most {SAME_MEMORY}x)", f"**{long_peak / peak:.2f}x**",
              long_peak <= SAME_MEMORY * peak, lost + long_lost, "memory, ten times as long")


def symbol_lookup(trial: Trial) -> Iterator[Row]:
    rows = symbols.measure(trial.rounds)
    worst = max(rows, key=lambda row: row.ratio)
    yield Row("at most llvm-symbolizer's time",
              f"**{worst.ratio:.2f}** at worst ({worst.program}, {worst.addresses:,} addresses), "
              f"{min(row.ratio for row in rows):.2f} at best", worst.ratio <= 1)
