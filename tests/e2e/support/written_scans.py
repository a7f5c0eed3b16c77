"""Adds scans to a written trace, as the recorder would make them of a heap of some shape.

    nodes = allocate(app, "main;add_node", count=3, size=40)
    scan(app, SECOND, {variable("list"): [Holder(nodes)], LOST_ROOT: [Holder(unrecorded(2, 16))]})
"""
from collections import defaultdict
from dataclasses import dataclass, field

from support.written_trace import Frame

(BEGIN, END, REFUSAL, RUN, TOTAL, UNRECORDED, SIZES, TYPE, SPACE, ROOT, HOLDER, OWN, SITE,
 SHARER) = range(14)
UNSCANNED, LOST, INDIRECT, POSSIBLE, REACHABLE = range(5)
WALKED, PARTIAL, INHERITED, AFTER_LOSS, UNREADABLE, DISTURBED, HIDDEN_POINTERS = (
    1 << bit for bit in range(7))
FREE_CHUNKS, OWN_MAPPINGS, UNREADABLE_PAGES = range(3)
SESSION = "_ZTSSt23_Sp_counted_ptr_inplaceI7SessionSaIvELN9__gnu_cxx12_Lock_policyE2EE"

# A root is its kind, its stack and its label.
LOST_ROOT = (0, (), "")


def variable(name, **frame):
    return 1, (Frame(name, **{"address": 0x8220, **frame}),), ""


@dataclass(frozen=True)
class Blocks:
    address: int
    count: int
    size: int
    stack: object = None  # None if no event has allocated them

    def __getitem__(self, part):
        start, stop, _ = part.indices(self.count)
        return Blocks(self.address + start * self.size, stop - start, self.size, self.stack)


def allocate(app, stack, count=1, size=64, time=1):
    return allocate_in_turn(app, [(stack, size)], count, time, 0)[0]


def allocate_in_turn(app, sites, count, start, step):
    """Each of `count` steps allocates a block for each site, which is a stack and a size."""
    base = (len(app.trace.lines) + 1) << 32
    blocks = [Blocks(base + (index << 28), count, size, stack)
              for index, (stack, size) in enumerate(sites)]
    for number in range(count):
        for some in blocks:
            app.alloc(start + number * step, some.address + number * some.size, some.size,
                      some.stack)
    return blocks


def unrecorded(count, size):
    return Blocks(0, count, size)


@dataclass(eq=False)
class Holder:
    blocks: object  # its own: one Blocks or a list of them
    children: list = field(default_factory=list)
    type: str = ""
    held: int = REACHABLE
    sharers: list = field(default_factory=list)  # each a holder and its number of pointers

    def own(self):
        return self.blocks if isinstance(self.blocks, list) else [self.blocks]

    def everything(self):
        return self.own() + [blocks for child in self.children for blocks in child.everything()]


def sum_of(blocks):
    return sum(some.count * some.size for some in blocks), sum(some.count for some in blocks)


def row(record, variant=0, numbers=(), stack=(), label=""):
    return record, variant, (*numbers, 0, 0, 0)[:3], stack, label


def put_rows(app, time, rows):
    for record, variant, numbers, stack, label in rows:
        app.event("scan", time, record, variant, *numbers, stack=stack, label=label)


def framed(rows, moment, flags=0, at_exit=False, pause=0, runtime=""):
    return [row(BEGIN, int(not at_exit), (moment, pause, flags), label=runtime), *rows,
            row(END, 0, (0, len(rows)))]


def refuse(app, time, reason):
    put_rows(app, time, [row(REFUSAL, 1, label=reason)])


def describe(roots):
    """Gives the records between a scan's two ends."""
    runs, sums, order = [], defaultdict(list), []

    def visit(holder, parent, kind, leader):
        order.append((holder, parent))
        number = len(order)
        for blocks in holder.own():
            its_class = kind or holder.held
            keys = [(TOTAL, its_class, 0, ""),
                    (SIZES, its_class, 1 << (blocks.size - 1).bit_length(), "")]
            keys += [(TYPE, its_class, 0, holder.type)] if holder.type else []
            keys += [(UNRECORDED, its_class, 0, "")] if blocks.stack is None else []
            for key in keys:
                sums[key].append(blocks)
            if blocks.stack is not None:
                runs.append(row(RUN, its_class, (blocks.address, blocks.count * blocks.size),
                                leader))
        for child in holder.children:
            visit(child, number, kind and INDIRECT,
                  (holder.own()[0].stack or ()) if kind == LOST else leader)

    for root, holders in roots.items():
        order.append((Holder([], holders), root))
        number = len(order)
        for holder in holders:
            visit(holder, number, LOST if root == LOST_ROOT else None, ())

    rows = sorted(runs, key=lambda run: run[2])
    rows += [row(record, variant, (*sum_of(blocks), detail), label=label)
             for (record, variant, detail, label), blocks in sums.items()]
    numbers = {holder: number for number, (holder, _) in enumerate(order, 1)}
    for holder, parent in order:
        total = sum_of(holder.everything())
        if isinstance(parent, tuple):
            rows.append(row(ROOT, parent[0], total, *parent[1:]))
            continue
        sizes = {blocks.size for blocks in holder.own()}
        rows += [row(HOLDER, 0, (*total, parent), label=holder.type),
                 row(OWN, 0, (*sum_of(holder.own()), max(sizes) * (len(sizes) == 1)))]
        rows += [row(SITE, 0, sum_of([blocks]), blocks.stack)
                 for blocks in holder.own() if blocks.stack is not None]
        rows += [row(SHARER, 0, (0, pointers, numbers[other]))
                 for other, pointers in holder.sharers]
    return rows


def scan(app, moment, roots, flags=WALKED, written=None, more=(), **begin):
    """`more` are further rows, and `written` is the records' time if that is after the moment."""
    put_rows(app, written or moment, framed([*describe(roots), *more], moment, flags, **begin))
