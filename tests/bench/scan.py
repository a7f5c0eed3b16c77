"""What a scan costs: its pause, its analysis, and a whole run against valgrind's leak check."""
import json
from collections.abc import Iterator
from statistics import median

import programs
from attach import heartbeat
from measure import Row, Trial
from programs import RECORD, REEL, under_reel
from running import Failure, run

BLOCKS = 10_000_000


def census(trial: Trial) -> Iterator[Row]:
    """The peer is gdb's gcore, whose dump other tools need for the same answers."""
    blocks = round(BLOCKS * trial.scale)
    usage = trial.folder / "usage"
    rounds = []
    with heartbeat(2, blocks) as target:
        pid = str(target.process.pid)
        copied = target.resident_bytes("Anonymous")
        for _ in range(trial.rounds):
            target.longest_pause()
            run(["time", "-f", "%U %S %M", "-o", usage, RECORD, "--census", "-p", pid],
                trial.folder)
            user, system, peak_kib = map(float, usage.read_text().split())
            rounds.append((target.longest_pause(), user + system, peak_kib * 1024))
        dump = run(["gcore", "-o", "core", pid], trial.folder, environment={"DEBUGINFOD_URLS": ""})
        peer_pause = target.longest_pause()
    [scan] = json.loads(run([REEL, "info", "--json", "trace.reel"], trial.folder).output)["scans"]
    if not blocks <= scan["blocks"] < blocks + 100 or scan["lost_blocks"] != blocks // 1000:
        raise Failure(f"the census is wrong: {scan}")

    pause, seconds, peak = (median(column) for column in zip(*rounds))
    yield Row("at most 0.35 s", f"**{pause:.2f} s** for {copied / (1 << 30):.2f} GiB "
              f"({pause / peer_pause:.2f} of gcore's {peer_pause:.2f} s)", pause <= 0.35,
              aspect="pause")
    yield Row("at most 8 s", f"**{seconds:.1f} s** ({seconds / dump.seconds:.1f}x the time of "
              "gcore's dump alone)", seconds <= 8, aspect="CPU time")
    beside = (peak - copied) / blocks
    yield Row("at most 60", f"**{beside:.0f}**", beside <= 60,
              aspect="bytes a block besides the copy")


def against_valgrind(trial: Trial) -> Iterator[Row]:
    """Both times are of the whole command, with the scan and the writing of the result."""
    workload = programs.python3(trial.folder, trial.scale)
    recordings = [under_reel(workload, "--scan") for _ in range(trial.rounds)]
    ours = min(recording.run.seconds for recording in recordings)
    theirs = run(["valgrind", "--leak-check=full", workload.program, *workload.arguments],
                 trial.folder, environment=workload.environment, time_cap=600).seconds
    yield Row("at least 10 times as fast as valgrind",
              f"**{theirs / ours:.1f}x** ({ours:.2f} s against {theirs:.1f} s)",
              theirs >= 10 * ours, sum(recording.lost for recording in recordings))
