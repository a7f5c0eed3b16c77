"""Traces as they really arrive, and the files that arrive in their place."""
import base64
import fcntl
import gzip
import io
import lzma
import os
import resource
import struct
import subprocess
import tarfile
import zipfile

import pytest

from support.harness import BUILD, REEL, reel, reel_json, run
from support.targets import built
from support.written_trace import Trace


def generate(first=0, last=3, seed=1, count=3000):
    return run(BUILD / "tests" / "trace_tool", "generate", seed, count, first, last,
               text=False).stdout


@pytest.fixture(scope="module")
def trace():
    return generate()


def through(*command):
    return lambda data: run(*command, input=data, text=False).stdout


def save(folder, data, name="download"):
    (folder / name).write_bytes(data)
    return folder / name


def events(*arguments, **options):
    return reel("replay", *arguments, "--json", text=False, **options).stdout


def refusal(*paths, **options):
    result = reel("info", *paths, status=2, **options)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    return result.stderr


WRAPPERS = {
    "plain": bytes,
    "gzip": through("gzip"),
    "zstd": through("zstd", "-q"),
    "zstd --long": through("zstd", "-q", "--long"),
    "pzstd": through("pzstd", "-q"),
    "zstd in gzip": lambda data: gzip.compress(through("zstd", "-q")(data)),
    "gzip members": lambda data: gzip.compress(data[:5]) + gzip.compress(data[5:]),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapped_trace_reads_the_same_from_a_file_or_a_pipe(tmp_path, trace, wrapper):
    expected = events(save(tmp_path, trace, "a.reel"))
    wrapped = WRAPPERS[wrapper](trace)
    assert events(save(tmp_path, wrapped)) == expected != b""
    assert events("-", input=wrapped) == expected
    reel("verify", tmp_path / "download")


@pytest.mark.parametrize("wrapper", ["plain", "gzip", "zstd"])
def test_half_a_download_gives_the_first_events(tmp_path, wrapper):
    trace = generate(count=8000)  # zstd gives nothing of a block of 128 KiB until it is whole.
    wrapped = WRAPPERS[wrapper](trace)
    half = save(tmp_path, wrapped[:len(wrapped) * 3 // 4])
    assert events("-", input=trace).startswith(events(half)) and events(half)
    status = reel_json("verify", half, status=3)
    assert (status["ended"], status["damaged_places"]) == (False, 0)


def test_a_damaged_wrapper_is_reported(tmp_path, trace):
    wrapped = bytearray(gzip.compress(trace))
    wrapped[-6] ^= 1
    assert "the compression around" in reel("verify", save(tmp_path, wrapped), status=3).stdout
    wrapped[10] |= 6  # a kind of block that does not exist
    assert "does not decompress" in refusal(save(tmp_path, wrapped))


@pytest.mark.parametrize("wrapper", ["plain", "gzip"])
def test_a_pipe_may_trickle_and_not_block(trace, wrapper):
    data = WRAPPERS[wrapper](trace)
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with subprocess.Popen([REEL, "verify", "-"], stdin=reading, stdout=subprocess.PIPE) as reader:
        os.close(reading)
        for start in range(0, len(data), 7):
            os.write(writing, data[start:start + 7])
        os.close(writing)
        assert b"is whole" in reader.stdout.read()


def test_a_login_banner_ahead_of_the_trace_costs_no_event(tmp_path, trace):
    noisy = save(tmp_path, b"Welcome to db1!\n" + trace)
    assert events(noisy) == events("-", input=trace)
    assert "at byte 0" in reel("verify", noisy, status=3).stdout


def as_zip(data):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("a.reel", data)
    return archive.getvalue()


def as_tar(data):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as writer:
        member = tarfile.TarInfo("a.reel")
        member.size = len(data)
        writer.addfile(member, io.BytesIO(data))
    return archive.getvalue()


HEAPTRACK = b"v 10400 3\nX ./leak\nI 1000 5e2a1b\n"

NOT_TRACES = [
    ("is empty", lambda data: b""),
    ("compressed, and empty", lambda data: gzip.compress(b"")),
    ("an archive", as_zip),
    ("an archive", as_tar),
    ("an archive", lambda data: lzma.compress(data, preset=0)),
    ("a web page", lambda data: b"\n\n<!DOCTYPE html>\n<title>Sign in</title>"),
    ("a web page", lambda data: b"\xef\xbb\xbf<html><h1>404 Not Found</h1></html>"),
    ("a perf.data file", lambda data: b"PERFILE2\x68" + bytes(95)),
    ("a heaptrack file", lambda data: HEAPTRACK),
    ("a heaptrack file", lambda data: gzip.compress(HEAPTRACK)),
    ("a heaptrack file", lambda data: WRAPPERS["zstd"](HEAPTRACK)),
    ("is a program", lambda data: built("leak").read_bytes()),
    ("is not a Reel trace", lambda data: b"very much text\n"),
    ("is not a Reel trace", lambda data: b"REEL notes\r\n"),
    ("is not a Reel trace", base64.encodebytes),
    ("without its start", lambda data: data[1000:]),
    *(("damaged by a text-mode transfer", transfer) for transfer in [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\r\n", b"\n"),
        lambda data: bytes(byte & 127 for byte in data),
        lambda data: data.replace(b"\0", b""),
        lambda data: data.decode("ascii", "ignore").encode(),
        lambda data: data.decode("cp1252", "replace").encode("utf-8-sig"),
        lambda data: data.decode("latin-1").encode(),
        lambda data: data.decode("cp437").encode("utf-16"),
    ]),
]


@pytest.mark.parametrize("verdict, make", NOT_TRACES)
def test_what_is_not_a_trace_is_named(tmp_path, trace, verdict, make):
    path = save(tmp_path, make(trace))
    message = refusal(path)
    assert message.startswith(f"reel: {path} ") and verdict in message


def test_a_compression_bomb_is_refused_in_little_memory(tmp_path, trace):
    frame = WRAPPERS["zstd"](bytes(8 << 20))
    bomb = save(tmp_path, gzip.compress(WRAPPERS["zstd"](trace[:1000]) + frame * 100_000, 1))

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))
    assert "expands far more" in refusal(bomb, preexec_fn=cap)


def test_the_files_of_a_recording_read_as_one(tmp_path, trace):
    parts = [generate(0, 1), generate(1, 2), generate(3, 3)]
    first, second, third = (save(tmp_path, wrap(part), f"a.{number}.reel") for number, part, wrap
                            in zip((9, 10, 11), parts, (bytes, gzip.compress, bytes)))
    expected = events("-", input=trace)
    assert events(third, first, second) == expected
    assert events(third, "-", second, input=parts[0]) == expected
    assert events("-", input=b"".join(parts)) == expected
    assert "the recording is whole" in reel("verify", second, third, first).stdout
    assert "is whole" in reel("verify", third).stdout
    assert "of a.11.reel, the part of the recording before it is missing" in \
        reel("verify", first, third, status=3).stdout

    reel("symbolize", third, second, first, "-o", tmp_path / "all.reel")
    assert reel_json("verify", tmp_path / "all.reel")["events"] == expected.count(b"\n")
    other = save(tmp_path, generate(3, 3, seed=2), "b.reel")
    assert f"{first} and {other} are from different recordings" in refusal(first, other)


def test_a_segment_with_another_header_is_damage(tmp_path):
    """Weighing its blocks by the first header's interval would give a wrong total."""
    files = []
    for interval in (0, 4096):
        written = Trace(sample_interval=interval)
        written.flush(1)
        start = written.write(tmp_path / "start", finish=False).read_bytes()
        written.checkpoint(2)
        files.append((start, written.write(tmp_path / "whole").read_bytes()[len(start):]))
    reel("verify", save(tmp_path, files[0][0] + files[0][1]))
    assert "a segment belongs to another recording" in \
        reel("verify", save(tmp_path, files[0][0] + files[1][1]), status=3).stdout


def test_one_changed_byte_is_one_damaged_place(tmp_path):
    first, second = bytearray(generate(0, 0)), generate(1, 3)
    first[len(first) // 2] ^= 1
    report = reel_json("verify", save(tmp_path, first, "1"), save(tmp_path, second, "2"), status=3)
    assert report["damaged_places"] == 1


def test_a_flight_recorders_folder_reads_up_to_its_last_whole_chunk(tmp_path):
    older, newest = generate(1, 2, count=50), generate(3, 3, count=50)
    save(tmp_path, older, "999999.reel")
    save(tmp_path, b"not yet published", ".1000001.reel.tmp")
    end_record = newest.rindex(b"\xf3R\xc5k\x05")
    last_chunk = newest.rindex(b"\xf3R\xc5k", 0, end_record)
    claim = os.open(tmp_path, os.O_RDONLY)  # as a running recorder holds one
    fcntl.fcntl(claim, fcntl.F_OFD_SETLK, struct.pack("hhqqq", fcntl.F_RDLCK, 0, 0, 1, 0))
    for size, whole in [(end_record, end_record), (end_record - 1, last_chunk),
                        (last_chunk + 7, last_chunk)]:
        save(tmp_path, newest[:size], "1000000.reel")
        assert events(tmp_path) == events("-", input=older + newest[:whole])
        info = reel_json("info", tmp_path)
        assert info["complete"] and "ends early" not in str(info["warnings"])
    assert not reel_json("info", *tmp_path.glob("[0-9]*"))["complete"]
    os.close(claim)
    assert not reel_json("info", tmp_path)["complete"]


def test_the_name_of_a_running_flight_recorder_leads_to_its_folder(tmp_path):
    for name in ("app.reel.parts", "app.reel.parts-2"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "000001.reel").touch()
        assert f"events are in {tmp_path}/{name}\n" in refusal(tmp_path / "app.reel")
        os.utime(tmp_path / name / "000001.reel", (1, 1))


def test_the_name_of_a_rotated_recording_leads_to_its_files(tmp_path, trace):
    first = save(tmp_path, trace, "app.0001.reel")
    assert f"but a numbered file: give {first}" in refusal(tmp_path / "app.reel")
    last = save(tmp_path, trace, "app.10000.reel")
    assert f"the latest, {last}, or all as {tmp_path}/app.*.reel" in refusal(tmp_path / "app.reel")
    assert "No such file" in refusal(tmp_path / "ap.reel")


def test_a_folder_without_parts_is_refused(tmp_path, trace):
    save(tmp_path, trace, "app.0001.reel")
    assert "is a folder, and holds no parts of a flight recorder" in refusal(tmp_path)
