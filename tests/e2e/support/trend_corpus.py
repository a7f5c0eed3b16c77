"""Writes a seeded trace in which each function has one shape, and scores `reel leaks` on it."""
import random
from collections import Counter, defaultdict
from dataclasses import dataclass

from support.growth_shapes import BOUNDED, LEAKS, NEVER, doubling, stepped
from support.harness import reel_json
from support.written_trace import SECOND, Trace

INTERVAL = 512 << 10
WAYS = ["exact", "sampled", "attached", "attached and sampled", "with a gap"]
HEAP_START = 1 << 32


@dataclass
class Site:
    shape: object
    way: str
    has_enough: bool  # of a leak: the trace has enough of it to tell
    has_grown: bool  # of a leak: its recorded bytes have visibly grown
    trend: str = "absent"
    reason: str = ""


def judge_evidence(shape, way, recorded):
    """`recorded` has the blocks whose allocation is in the trace."""
    live = [(born, size) for born, freed, size in recorded if freed > 1]
    later = [born for born, _ in live if born > 0.25]
    earlier_bytes = sum(size for born, freed, size in recorded if born <= 0.25 < freed)
    has_grown = sum(size for _, size in live) > 1.25 * earlier_bytes
    if shape is doubling:
        return Site(shape, way, sum(born > 1 / 16 for born, _, _ in recorded) >= 4, has_grown)
    leaked = [born for born, freed, _ in recorded if freed == NEVER and born > 0.25]
    if shape is stepped:
        return Site(shape, way, len(set(leaked)) >= 5, len(set(leaked)) >= 2)
    is_enough = len(leaked) >= 16 if leaked else len(later) >= 64
    return Site(shape, way, is_enough, len(leaked) >= 4 if leaked else has_grown and
                len(later) >= 16)


class Heap:
    """Gives out the latest freed address of a size, as allocators do, and keeps its memory."""

    def __init__(self):
        self.top = HEAP_START
        self.freed = defaultdict(list)

    def allocate(self, size):
        if self.freed[size]:
            return self.freed[size].pop()
        self.top += size + 16
        return self.top - size


class Recording:
    def __init__(self, chance, way, interval=INTERVAL, **header):
        self.chance, self.way = chance, way
        self.length = int(2 * SECOND * (3 * 86400 / 2) ** chance.random())
        self.is_sampled = "sampled" in way
        self.start = -chance.choice([0.1, 0.5, 1.5]) if "attached" in way else 0
        hole = chance.uniform(0.1, 0.75)
        self.hole = (hole, hole + chance.uniform(0.03, 0.2)) if "with" in way else None
        self.trace = Trace(sample_interval=interval if self.is_sampled else 0, **header)
        self.app = self.trace.process(100, origin="attached" if self.start else "exec")
        self.heap = Heap()
        self.live = {}
        self.is_past_hole = not self.hole

    def at(self, time):
        return int(time * self.length)

    def sees(self, time):
        return 0 <= time < 1 and not (self.hole and self.hole[0] <= time < self.hole[1])

    def pass_hole(self):
        self.is_past_hole = True
        self.trace.gap(*map(self.at, self.hole), "unseen", thread=self.app.id)

    def play(self, blocks):
        """A block is (born, freed, size, function, whether sampling keeps it)."""
        events = [(time, is_birth, index) for index, block in enumerate(blocks)
                  for is_birth, time in ((1, block[0]), (0, block[1])) if time < 1]
        events += [(reading / 40, 2, 0) for reading in range(40)]
        for time, kind, index in sorted(events):
            if not self.is_past_hole and time >= self.hole[1]:
                self.pass_hole()
            born, _, size, function, is_kept = blocks[index]
            if kind == 2 and self.sees(time):
                anonymous = self.heap.top - HEAP_START + self.chance.randrange(INTERVAL)
                self.app.rss(self.at(time), anonymous + (8 << 20), anonymous, anonymous)
                if not time:
                    self.app.reading(0, ("break", HEAP_START, anonymous, anonymous))
            elif kind == 1:
                self.live[index] = self.heap.allocate(size)
                if is_kept and self.sees(time):
                    self.app.alloc(self.at(time), self.live[index], size, ["main", function])
            elif kind == 0:
                self.heap.freed[size].append(address := self.live.pop(index))
                if self.sees(time) and (not self.is_sampled or (is_kept and born >= 0)):
                    self.app.free(self.at(time), address)


def score(path, seed):
    """Returns the sites of that seed's trace, with the trends that Reel gives them."""
    chance = random.Random(seed)
    way = WAYS[seed % len(WAYS)]
    recording = Recording(chance, way)
    sites, blocks = {}, []
    for number, shape in enumerate([*chance.sample(LEAKS, 2), *chance.sample(BOUNDED, 2)]):
        size = int(INTERVAL * chance.uniform(0.1, 0.7)) // 16 * 16 + number
        own = [(*block, shape.__name__, not recording.is_sampled or
                chance.random() < block[2] / INTERVAL)
               for block in shape(chance, recording.start, size) if block[0] < 1]
        recorded = [block[:3] for block in own if block[4] and recording.sees(block[0])]
        sites[shape.__name__] = judge_evidence(shape, way, recorded)
        blocks += own
    recording.play(blocks)
    report = reel_json("leaks", recording.trace.write(path, recording.length), "--symbols=recorded")
    for finding in report["findings"]:
        sites[finding["function"]].trend = finding["trend"]
        sites[finding["function"]].reason = finding["reason"]
    return list(sites.values())


def tally(sites):
    counts = Counter()
    for site in sites:
        if site.shape in BOUNDED:
            counts["bounded"] += 1
            counts[f"bounded, {site.trend}"] += 1
        else:
            counts["leaks with enough evidence"] += site.has_enough
            counts["of those, growing"] += site.has_enough and site.trend == "growing"
            counts["grown, yet stable"] += site.has_grown and site.trend == "stable"
    return counts
