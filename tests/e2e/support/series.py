"""Looks at the files of a series whose -o is trace.reel."""
import signal

from support.harness import reel_json
from support.processes import read_message


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def numbered(*numbers):
    return [f"trace.{number:04}.reel" for number in numbers]


def info(*files):
    return reel_json("info", *files)


def dump(recorder, count=1):
    for _ in range(count):
        recorder.send_signal(signal.SIGUSR1)
        read_message(recorder, "wrote the last")
