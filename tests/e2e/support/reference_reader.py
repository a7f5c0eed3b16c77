"""A second reader of whole traces, which follows docs/format.md and shares no code with the first.

`describe` gives the lines that `trace_tool describe` prints.
"""
import struct
import zlib
from collections import defaultdict

import zstandard

SIGNATURE = bytes.fromhex("89 52 45 45 4c 0d 0a 1a 0a 00 01 00")
SEGMENT, DEFINITIONS, CHECKPOINT, EVENTS, END = range(1, 6)
(OPERATION, TIME, THREAD, STACK, SIZE, REUSE, NEW_ADDRESS, FREED, OLD_ADDRESS, LABEL, PERIOD, CPU,
 READINGS, DETAILS, REPLACED, MARKS, RSS_PARTS, REGIONS, SCANS, WAITS, WAIT_TIMES) = range(21)
STRINGS, MODULES, LOCATIONS, FRAMES, STACKS, IMAGES, THREADS, MAPPINGS = range(8)
WORD = 2**64

# The table that each field refers to, or None for a number.
FIELDS = {
    MODULES: (None, STRINGS, STRINGS, STRINGS, STRINGS, None, None),
    LOCATIONS: (STRINGS, STRINGS, None, LOCATIONS),
    FRAMES: (MODULES, None, None, STRINGS, LOCATIONS, None, None, STRINGS, None),
    STACKS: (STACKS, FRAMES),
    IMAGES: (None, None, None, None, STRINGS, STRINGS, STRINGS),
    THREADS: (IMAGES, None, STRINGS),
    MAPPINGS: (IMAGES, MODULES, None, None, None, None, None),
}
# Rows past the end of the columns from these fields on have 0.
FIRST_ADDED_FIELD = {MODULES: 4, FRAMES: 5, IMAGES: 6}
# Rows that differ only in these fields are the same thing.
NOT_IDENTIFYING = {MODULES: (3, 6), FRAMES: (4, 7, 8), IMAGES: (3, 4, 5, 6)}
RUNTIME = TITLE = SIGHTING = 6
LATER_NAME = 7
NO_TEXT = " '"


class Column:
    def __init__(self, data=b""):
        self.data, self.at = data, 0

    def left(self):
        return len(self.data) - self.at

    def take(self, size):
        assert size <= self.left()
        self.at += size
        return self.data[self.at - size:self.at]

    def varint(self):
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 127) << shift
            if byte < 128:
                return value % WORD
        raise AssertionError("a varint is too long")

    def text(self):
        return self.take(self.data.index(0, self.at) - self.at + 1)[:-1]


def signed(code):
    return -(code + 1) // 2 if code % 2 else code // 2


def split(payload):
    columns = defaultdict(Column)
    while payload.left():
        tag = payload.varint()
        assert tag % 2 == 0
        columns[tag // 2] = Column(payload.take(payload.varint()))
    return columns


def chunks(data):
    """Gives the kind, flags, times, outline (or None) and columns of each chunk."""
    file = Column(data)
    assert file.take(12) == SIGNATURE
    next_sequence = None
    while file.left():
        head = file.take(48)
        sync, kind, flags, sequence, stored_size, raw_size, start, end, checksum, _, head_checksum \
            = struct.unpack("<4sBB6sIIQQIII", head)
        stored = file.take(stored_size)
        assert sync == bytes.fromhex("f3 52 c5 6b")
        assert (zlib.crc32(head[:44]), zlib.crc32(stored)) == (head_checksum, checksum)
        assert stored_size >= raw_size // (1024 if kind in (EVENTS, CHECKPOINT) else 16)
        sequence = int.from_bytes(sequence, "little")
        assert next_sequence in (None, sequence)
        next_sequence = sequence + 1

        frame = zstandard.ZstdDecompressor().decompressobj()
        payload = Column(frame.decompress(stored))
        assert payload.left() == raw_size
        rest, outline = Column(frame.unused_data), None
        if kind == EVENTS and flags & 4:
            outline = rest.varint(), split(Column(rest.take(rest.varint())))
        yield kind, flags, start, end, outline, split(payload)


def payloads(data):
    """Everything that a trace holds, decompressed."""
    return b"".join(column.data for *_, columns in chunks(data) for column in columns.values())


def words(*values):
    return "".join(value if isinstance(value, str) else
                   f" '{value.hex()}" if isinstance(value, bytes) else f" {value:x}"
                   for value in values)


def describe_row(table, fields):
    """A row is kept as its description, which includes those of the rows it refers to."""
    if table == MODULES:
        return words(*fields[:4], *(fields[4:6] if fields[4:6] != [NO_TEXT, 0] else ()))
    if table == LOCATIONS:
        return words(" at", *fields)
    if table == FRAMES:
        return words(" guessed" if fields[5] else " frame", *fields[:5],
                     *addition(" sighting", fields[SIGHTING], 0))
    if table == IMAGES:
        return words(*fields[:TITLE])
    return words(*(reversed(fields) if table == STACKS else fields))


def empty_tables():
    tables = {STRINGS: [NO_TEXT], LOCATIONS: [""], STACKS: [" whole", " cut"]}
    for table in (MODULES, FRAMES, IMAGES, THREADS, MAPPINGS):
        zeros = [0 if target is None else tables[target][0] for target in FIELDS[table]]
        tables[table] = [describe_row(table, zeros)]
    return tables


def define(table, fields, things):
    """`things` has the fields of each distinct row, by table, and outlasts the segment."""
    identity = tuple(field for index, field in enumerate(fields)
                     if index not in NOT_IDENTIFYING.get(table, ()))
    known = things[table].setdefault(identity, fields)
    if table == IMAGES and fields[TITLE] != NO_TEXT:
        known[TITLE] = fields[TITLE]
    if table == FRAMES and fields[SIGHTING] and fields[LATER_NAME] != NO_TEXT:
        known[LATER_NAME:] = fields[LATER_NAME:]
    return describe_row(table, known)


def read_definitions(columns, tables, things):
    for table in range(8):
        rows = tables[table]
        count = columns[16 * table]
        for _ in range(count.varint() if count.left() else 0):
            if table == STRINGS:
                rows.append(words(columns[1].text()))
                continue
            fields = []
            for index, target in enumerate(FIELDS[table]):
                column = columns[16 * table + 1 + index]
                used_up = index >= FIRST_ADDED_FIELD.get(table, 16) and not column.left()
                value = 0 if used_up else column.varint()
                if target == table and value:
                    value = len(rows) - value
                fields.append(value if target is None else tables[target][value])
            rows.append(define(table, fields, things))
    assert not any(column.left() for column in columns.values())


def describe_things(things):
    """What no event shows of the rows, as it stands at the trace's end."""
    def lines(word, table, start, is_shown):
        return [words(word, describe_row(table, fields), *fields[start:])
                for fields in things[table].values() if is_shown(fields)]

    return [*("mapping" + words(*fields) for fields in things[MAPPINGS].values()),
            *lines("runtime", MODULES, RUNTIME, lambda fields: fields[RUNTIME]),
            *lines("title", IMAGES, TITLE, lambda fields: fields[TITLE] != NO_TEXT),
            *lines("named", FRAMES, LATER_NAME, lambda fields: fields[LATER_NAME] != NO_TEXT)]


def size_class(size):
    return 0 if size <= 24 else (size - 9) // 16 if size <= 1032 else 53 + size.bit_length()


def addition(word, *values):
    return (word, *values) if any(values) else ()


class EventDecoder:
    def __init__(self, columns, tables, ticks, tick, checkpoint, last_kind):
        self.columns, self.tables, self.last_kind = columns, tables, last_kind
        self.ticks, self.tick, self.checkpoint = ticks, tick, checkpoint
        self.thread = self.highest = self.far = self.run_end = 0
        self.new, self.old, self.sizes = defaultdict(int), defaultdict(int), defaultdict(int)
        self.readings = [(0, 0, 0)] * 16
        self.allocations = []
        self.recent = defaultdict(list)
        self.calls, self.released = {}, defaultdict(int)
        self.first_call = None
        self.find_mark()

    def get(self, column):
        return self.columns[column].varint()

    def find_mark(self):
        self.unmarked = self.get(MARKS) if self.columns[MARKS].left() else -1

    def mark(self, kind, stack, address):
        call, link = divmod(self.get(MARKS), 4)
        call, replaces = call if call <= 5 else 0, 0
        if kind % 2:
            self.released[self.thread % 16] = address
        else:
            self.first_call = call if self.first_call is None else self.first_call
            self.calls[stack % 16384] = call
        if link == 1:
            replaces = self.released[self.thread % 16]
        elif link == 2:
            replaces = (address + signed(self.get(MARKS))) % WORD
        self.find_mark()
        return call, replaces

    def block(self, kind, stack, marked):
        address, size = self.free(kind) if kind % 2 else self.allocation(kind // 2, stack)
        predicted = 0 if kind % 2 else self.calls.get(stack % 16384, self.first_call or 0)
        more = self.mark(kind, stack, address) if marked else (predicted, 0)
        return address, size, *addition(" by", *more)

    def rss(self):
        size = self.get(DETAILS)
        if not self.columns[RSS_PARTS].left():
            return [size]
        code = self.get(RSS_PARTS)
        return size, *addition(" parts", size - code + 1 if code else 0, self.get(RSS_PARTS))

    def region(self):
        kind, address, size, resident, shared = (self.get(REGIONS) for _ in range(5))
        return min(kind, 8), address, size, resident, resident - shared

    def scan(self):
        record, variant, first, second, third, stack, label = (self.get(SCANS) for _ in range(7))
        if record == 3:
            first = (first + self.run_end) % WORD
            self.run_end = first + second
        return (record, variant, first, second, third), stack, label

    def wait(self):
        state, marks, stack, weight = (self.get(WAITS) for _ in range(4))
        end = self.ticks - self.get(WAIT_TIMES)
        length = self.get(WAIT_TIMES)
        return (state if state < 4 else 0, marks & 3, (end - length) * self.tick,
                length * self.tick, weight), stack

    def stack(self):
        code = self.get(STACK)
        if code % 2 == 0:
            return code // 2
        self.highest += code // 2 + 1
        return self.highest

    def allocation(self, space, stack):
        predicted, code = self.sizes[stack % 16384], self.get(SIZE)
        size = predicted if code == 0 else 0 if code == predicted else code
        self.sizes[stack % 16384] = size
        code = self.get(REUSE)
        if code == 0:
            address = self.new[space] = (self.new[space] + signed(self.get(NEW_ADDRESS))) % WORD
        elif code <= 32:
            address = self.recent[self.thread % 16, size_class(size)].pop(code - 1)
        else:
            address = self.recent[self.thread % 16, 127].pop(code - 33)
        self.allocations.append((address, size_class(size)))
        return address, size

    def free(self, kind):
        code, space = self.get(FREED), kind // 2
        if code == 0:
            self.old[space] = (self.old[space] + signed(self.get(OLD_ADDRESS))) % WORD
            address, group = self.old[space], 127
        elif code <= 32:
            address, group = self.allocations[len(self.allocations) - code]
        else:
            self.far += signed(code - 33)
            address, group = self.allocations[self.far]
        recent = self.recent[self.thread % 16, group]
        recent[:] = [address] + recent[:31]
        return address, self.get(DETAILS) if kind in (3, 7) else 0

    def counters(self):
        fields = [self.get(DETAILS) for _ in range(3)]
        for index in range(16):
            if fields[2] >> index & 1:
                value, enabled, running = self.readings[index]
                value += signed(self.get(READINGS))
                step = signed(self.get(READINGS))
                running += step + signed(self.get(READINGS))
                self.readings[index] = (value % WORD, (enabled + step) % WORD, running % WORD)
                fields += self.readings[index]
        return fields

    def fields(self, kind, stack):
        marked = self.unmarked == 0
        self.unmarked -= 1
        if kind < 8:
            return self.block(kind, stack, marked)
        assert not marked
        if kind == 8:
            return self.get(PERIOD), self.get(CPU)
        if kind == 9:
            return self.counters()
        if kind == 10:
            return self.rss()
        if kind == 13:
            code = self.get(DETAILS)
            return (1, code - 1) if code else (0, 0)
        if kind == 17:
            return self.region()
        if kind >= 14:
            return self.get(DETAILS), self.get(DETAILS) * self.tick, self.get(DETAILS)
        return []

    def lines(self):
        for operation in self.columns.pop(OPERATION, Column()).data:
            kind = operation & 0x1f
            if operation & 0x80:
                self.thread = self.get(THREAD)
            self.ticks += signed(self.get(TIME)) if self.checkpoint else self.get(TIME)
            if kind > self.last_kind:
                self.unmarked -= 1
                continue
            stack = self.stack() if kind in (0, 2, 4, 6, 8) else 0
            label = self.get(LABEL) if kind in (4, 9, 14, 15, 16) else 0
            replaced = self.checkpoint and self.columns[REPLACED].left() and self.get(REPLACED)
            if kind == 18:
                self.unmarked -= 1
                fields, stack, label = self.scan()
            elif kind in (19, 20):
                self.unmarked -= 1
                fields, stack = self.wait()
            else:
                fields = self.fields(kind, stack)
            yield words("live event" if self.checkpoint else "event",
                        self.ticks % WORD * self.tick, kind, operation >> 5 & 3 | 4 * replaced,
                        *fields, self.tables[STRINGS][label],
                        " thread", self.tables[THREADS][self.thread], self.tables[STACKS][stack])
        assert not any(column.left() for column in self.columns.values())


def check_outline(outline, events, tables, ticks, tick):
    omitted, columns = outline
    assert list(EventDecoder(columns, tables, ticks, tick, False, WAIT_TIMES).lines()) == \
        [line for line in events if not omitted >> int(line.split()[2], 16) & 1]


def describe(data, last_column=WAIT_TIMES):
    """It passes over the columns of events after `last_column`, as an older reader would.

    Kinds 17 to 20 came with the columns of the same numbers.
    """
    lines, things, segments = [], defaultdict(dict), 0
    for kind, flags, start, end, outline, columns in chunks(data):
        if kind == SEGMENT:
            segments += 1
            tables = empty_tables()
            numbers = [columns[n].varint() if columns[n].left() else 0
                       for n in (*range(10), 20, 21, 22)]
            tick = numbers[3]
            if segments == 1:
                lines.append(words("header", *numbers[:10],
                                   *(columns[n].data for n in range(10, 20)),
                                   *addition(" sampling", *numbers[10:12]),
                                   *addition(" python", numbers[12], 0),
                                   *([" labels", columns[23].data] if columns[23].data else [])))
                lines += ["restart"] if flags & 2 else []
        elif kind == DEFINITIONS:
            read_definitions(columns, tables, things)
        elif kind == END:
            return lines + describe_things(things) + [words("end", end, columns[0].data)]
        elif segments == 1 or not (kind == CHECKPOINT or flags & 2):
            known = defaultdict(Column, {n: columns[n] for n in range(last_column + 1)})
            events = list(EventDecoder(known, tables, start // tick, tick, kind == CHECKPOINT,
                                       max(last_column, 16)).lines())
            if outline and last_column == WAIT_TIMES:
                check_outline(outline, events, tables, start // tick, tick)
            lines += events
    raise AssertionError("the trace is cut short")
