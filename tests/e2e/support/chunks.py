"""Takes a trace's bytes apart, and changes them."""
import struct
import zlib

from support import reference_reader


def pieces(data):
    at, found = len(reference_reader.SIGNATURE), []
    while at < len(data):
        size = 48 + struct.unpack_from("<I", data, at + 12)[0]
        found.append(data[at:at + size])
        at += size
    return found


def without_outlines(data):
    """With the flag cleared, an outline is padding, and the chunk is as the first release's."""
    heads = [(piece[:5] + bytes([piece[5] & ~4]) + piece[6:44], piece) for piece in pieces(data)]
    return reference_reader.SIGNATURE + b"".join(
        head + struct.pack("<I", zlib.crc32(head)) + piece[48:] for head, piece in heads)


def flipped(data, share):
    at = int(len(data) * share)
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1:]


def raw_size(piece):
    return struct.unpack_from("<I", piece, 16)[0]


def with_wrong_events(data, least_size=500):
    """The first chunk of events of that size claims a byte too many. Its checksums are right, so
    that shows only if it is decoded."""
    first = next(piece for piece in pieces(data)
                 if piece[4] == reference_reader.EVENTS and raw_size(piece) >= least_size)
    head = first[:16] + struct.pack("<I", raw_size(first) + 1) + first[20:44]
    return data.replace(first[:48], head + struct.pack("<I", zlib.crc32(head)))
