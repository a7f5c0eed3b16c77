"""Writes a seeded fleet in which each function has one shape, too thinly sampled for one trace."""
import random
from dataclasses import dataclass

from support.growth_shapes import BOUNDED, NEVER, among_requests, arrivals, steady
from support.harness import reel_json
from support.reports import OWN_NAMES
from support.trend_corpus import INTERVAL, Recording
from support.written_trace import SECOND

HOSTS = 50
LONGEST = 600 * SECOND
WAYS = ["sampled", "attached and sampled"]


def one_step(chance, start, size):
    """Each process loads something once, at a time of its own."""
    return [(chance.random(), NEVER, size)] * 300


def short_warm_up(chance, start, size):
    """The shortest recordings end before it does."""
    return [(time, NEVER, size) for time in arrivals(chance, start, start + 0.3, 1000)]


FLEET_LEAKS = [steady, among_requests]
FLEET_BOUNDED = [*BOUNDED, one_step, short_warm_up]


@dataclass
class Outcome:
    shape: object
    way: str
    true_rate: float  # of the blocks that are never freed, after the warm-up
    samples: int  # of those
    finding: dict


def write_host(chance, path, way, sizes, part):
    """The recording has the first `part` of what the shapes give. Returns its blocks."""
    interval = chance.choice([INTERVAL // 2, INTERVAL])
    recording = Recording(chance, way, interval, recording_id=chance.getrandbits(63),
                          host=path.stem)
    recording.length = int(LONGEST * part)
    blocks = [(born / part, freed / part, size, shape.__name__, chance.random() < size / interval)
              for shape, usual in sizes.items()
              for born, freed, size in shape(chance, recording.start, usual) if born < part]
    recording.play(blocks)
    recording.trace.write(path, recording.length)
    return blocks


def score(folder, seed):
    chance = random.Random(seed)
    way = WAYS[seed % 2]
    shapes = [chance.choice(FLEET_LEAKS), *chance.sample(FLEET_BOUNDED, 3)]
    sizes = {shape: int(INTERVAL * 0.004 * 6 ** chance.random()) // 16 * 16 + number
             for number, shape in enumerate(shapes)}
    outcomes = {shape.__name__: Outcome(shape, way, 0, 0, {"trend": "absent"}) for shape in shapes}
    for host in range(HOSTS):
        part = chance.uniform(0.2, 1) if seed % 4 > 1 else 1
        for born, freed, size, name, is_kept in write_host(
                chance, folder / f"host-{host}.reel", way, sizes, part):
            if freed == NEVER and born > 0.25:
                outcomes[name].true_rate += size / (0.75 * part * LONGEST / SECOND)
                outcomes[name].samples += is_kept
    for finding in reel_json("leaks", "--merge", folder, OWN_NAMES)["findings"]:
        outcomes[finding["name"]].finding = finding
    return list(outcomes.values())
