"""Ways in which a site's blocks come and go, with known truth.

A shape gives blocks as (born, freed, size). The recording runs from 0 to 1, the process has run
since `start`, and a block that is never freed has NEVER. `size` is that of a usual block.
"""
import math

NEVER = math.inf


def arrivals(chance, start, end, rate):
    """At random, or else evenly."""
    is_even = chance.random() < 0.3
    time = start
    while (time := time + (1 / rate if is_even else chance.expovariate(rate))) < end:
        yield time


def with_base(chance, start, size, blocks):
    """Some sites also hold what the start allocated."""
    return [(start, NEVER, size)] * chance.choice([0, 0, 5, 200]) + blocks


def steady(chance, start, size):
    rate = 30 * 20 ** chance.random()
    return with_base(chance, start, size,
                     [(time, NEVER, size) for time in arrivals(chance, start, 1, rate)])


def among_requests(chance, start, size):
    """One request in several forgets its block."""
    lifetime = chance.choice([0.0005, 0.01, 0.05])
    return [(time, NEVER if chance.random() < 0.2 else time + chance.expovariate(1 / lifetime),
             size)
            for time in arrivals(chance, start, 1, chance.randint(200, 800))]


def stepped(chance, start, size):
    period, burst = 1 / chance.uniform(5, 14), chance.choice([1, 10, 40])
    times = [start + period * (step + chance.uniform(0.4, 0.6))
             for step in range(int((1 - start) / period) + 1)]
    return with_base(chance, start, size,
                     [(time, NEVER, size) for time in times if time < 1 for _ in range(burst)])


def late(chance, start, size):
    times = arrivals(chance, chance.uniform(0.4, 0.8), 1, chance.randint(200, 1000))
    return with_base(chance, start, size, [(time, NEVER, size) for time in times])


def container(chance, start, size, until):
    """It fills steadily, and is replaced by a larger one each time that it is full."""
    factor = chance.choice([1.5, 2, 2])
    pace = size * chance.uniform(300, 600)
    blocks, born, capacity = [], start, size // 64
    while (full := start + capacity / pace) < until:
        blocks.append((born, full, capacity))
        born, capacity = full, int(capacity * factor)
    return [*blocks, (born, NEVER, capacity)]


def doubling(chance, start, size):
    return container(chance, start, size, 1)


def flushed(chance, start, size):
    period = 1 / chance.uniform(3.2, 25)
    return [(time, start + period * (math.floor((time - start) / period) + 1), size)
            for time in arrivals(chance, start, 1, chance.randint(150, 600))]


def sawtooth(chance, start, size):
    share = chance.uniform(0.1, 0.3)
    return [(born, NEVER if chance.random() < share else freed, size)
            for born, freed, _ in flushed(chance, start, size)]


def backlog(chance, start, size):
    """A queue whose consumer is too slow: every block is freed, but ever later."""
    slowness = chance.uniform(1.5, 3)
    return [(time, start + (time - start) * slowness, size)
            for time in arrivals(chance, start, 1, chance.randint(300, 800))]


def filled(chance, start, size):
    """A cache of a fixed set of keys, which come at random."""
    mean = chance.uniform(0.01, 0.2)
    times = (start + chance.expovariate(1 / mean) for _ in range(chance.randint(30, 500)))
    return [(time, NEVER, size) for time in times if time < 1]


def turning_over(chance, start, size):
    """A cache that fills early, and then replaces its oldest entry or any."""
    slots, lifetime = chance.randint(30, 200), 0.1 * 40 ** chance.random()
    is_queue = chance.random() < 0.5
    blocks = []
    for _ in range(slots):
        born, wait = start + chance.uniform(0, 0.05), chance.uniform(0, lifetime)
        while born < 1:
            blocks.append((born, born + wait, size))
            born, wait = born + wait, lifetime if is_queue else chance.expovariate(1 / lifetime)
    return blocks


def sessions(chance, start, size):
    lifetime = chance.uniform(0.002, 0.15)
    return [(time, time + chance.expovariate(1 / lifetime), size)
            for time in arrivals(chance, start, 1, chance.randint(100, 600))]


def warm_up(chance, start, size):
    end = chance.uniform(0.1, 0.75)
    if chance.random() < 0.25:
        return container(chance, start, size, min(start + 0.25, end))
    return [(time, NEVER, size) for time in arrivals(chance, start, end, chance.randint(100, 800))]


def spikes(chance, start, size):
    """The last may still be there at the end."""
    blocks = [(start, NEVER, size)] * chance.choice([0, 20])
    for _ in range(chance.randint(1, 3)):
        begin, length = chance.uniform(0.1, 1), chance.uniform(0.01, 0.15)
        blocks += [(begin + chance.uniform(0, 0.03), begin + 0.03 + length, size)
                   for _ in range(chance.randint(20, 200))]
    return blocks


LEAKS = [steady, among_requests, stepped, late, doubling, sawtooth, backlog]
BOUNDED = [filled, turning_over, sessions, flushed, warm_up, spikes]
