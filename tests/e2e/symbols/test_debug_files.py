"""Where debug files are found, which are refused, and what `reel info` says about them."""
import lzma
import os
import platform
import random
import re
import struct
import time
from collections import namedtuple

import pytest
from support.harness import REEL, reel, reel_json, run
from support.symbols import (LIBC, addresses_in, assert_agreement, build, build_id, by_build_id,
                             copy, frames_at, functions_of, has_lines, strip, symbolize,
                             write_frames)
from support.written_trace import Frame, Trace

Scene = namedtuple("Scene", "program debug_file trace id")


@pytest.fixture(scope="module", name="original")
def original_fixture(tmp_path_factory):
    return build(tmp_path_factory.mktemp("original"))


@pytest.fixture(scope="module", name="other_build")
def other_build_fixture(tmp_path_factory):
    return build(tmp_path_factory.mktemp("other"), "-O1")


@pytest.fixture(name="scene")
def scene_fixture(tmp_path, original):
    """A trace of a stripped program, whose debug file is where nothing looks."""
    program = copy(original, tmp_path / "bin" / "app")
    debug_file = strip(program, tmp_path / "hidden" / "app.debug")
    trace = write_frames(tmp_path / "a.reel", frames_at(program, addresses_in(original)))
    return Scene(program, debug_file, trace, build_id(program))


def module_row(trace, *arguments):
    row, = reel_json("info", trace, *arguments)["modules"]
    return row


def assert_served_by(scene, original, path, *arguments):
    frames, warnings = symbolize(scene.trace, *arguments)
    assert warnings == []
    assert_agreement(frames, original)
    row = module_row(scene.trace, *arguments)
    assert (row["symbols"], row["symbols_file"], row["advice"]) == ("dwarf", str(path), None)


def test_without_a_debug_file_info_says_what_to_do(scene):
    frames, warnings = symbolize(scene.trace)
    assert warnings == [] and not any(frame.places for frame in frames)
    row = module_row(scene.trace)
    assert (row["path"], row["build_id"], row["frames"]) == (str(scene.program), scene.id,
                                                             len(frames))
    assert row["symbols"] == "recorded" and "--debug-dir" in row["advice"]
    text = reel("info", scene.trace).stdout
    assert str(scene.program) in text and scene.id in text and row["advice"] in text


def test_info_names_the_package_to_install(tmp_path):
    lists = tmp_path / "root/var/lib/dpkg/info"
    lists.mkdir(parents=True)
    (lists / "libjam2.1:amd64.list").write_text("/lib\n/lib/libjam.so.2\n")
    (lists / "libc6:amd64.list").write_text(f"{LIBC}\n")
    frames = [Frame("f", path, build_id="abcdef01")
              for path in ["/usr/lib/libjam.so.2", str(LIBC), "/usr/bin/unpackaged"]]
    frames.append(Frame("f", "", kind=4, build_id="abcdef01"))
    trace = write_frames(tmp_path / "a.reel", frames, kernel="6.1.0-test")
    rows = reel_json("info", trace, "--sysroot", tmp_path / "root")["modules"]
    for row, expected in zip(rows, ["libjam2.1-dbgsym", "libc6-dbg ", ".build-id/ab/cdef01.debug",
                                    "linux-image-6.1.0-test-dbg"], strict=True):
        assert expected in row["advice"]


@pytest.mark.parametrize("place", ["build id", "unpacked package", "any name", "the file itself"])
def test_debug_dir(tmp_path, scene, original, other_build, place):
    folder = tmp_path / "store"
    copy(other_build, folder / "app.debug")
    path = copy(scene.debug_file, {
        "build id": by_build_id(folder, scene.id),
        "unpacked package": by_build_id(folder / "usr/lib/debug", scene.id),
    }.get(place, folder / "deep" / "down" / "renamed"))
    scene.program.unlink()
    assert_served_by(scene, original, path, "--debug-dir", tmp_path / "bin", "--debug-dir",
                     path if place == "the file itself" else folder)


@pytest.mark.parametrize("place", ["binary", "build id", "mirror"])
def test_sysroot(tmp_path, scene, original, place):
    root = tmp_path / "root"
    path = {"binary": f"{root}{scene.program}",
            "build id": by_build_id(root / "usr/lib/debug", scene.id),
            "mirror": f"{root}/usr/lib/debug{scene.program}.debug"}[place]
    copy(original, root / "opt" / "real")
    os.makedirs(os.path.dirname(path))
    os.symlink("/opt/real", path)  # which means the root's /opt
    assert_served_by(scene, original, path, "--sysroot", root)


@pytest.mark.parametrize("folder", [".", ".debug"])
def test_debuglink(scene, original, folder):
    path = copy(scene.debug_file, scene.program.parent / folder / "linked.dbg")
    run("objcopy", f"--add-gnu-debuglink={path}", scene.program)
    assert_served_by(scene, original, path)


def test_names_that_were_baked_in_can_still_get_lines(tmp_path, scene, original):
    run("objcopy", "--strip-debug", scene.debug_file)
    named = tmp_path / "named.reel"
    reel("symbolize", scene.trace, "-o", named, "--debug-dir", scene.debug_file)
    assert_agreement(symbolize(named, "--debug-dir", original)[0], original)


def test_symbol_tables_name_what_the_recorder_could_not(tmp_path, scene, original):
    run("objcopy", "--strip-debug", scene.debug_file)
    names = {start + offset: name for start, size, name in functions_of(original)
             for offset in range(size)}
    expected = {address: [(names[address], "", 0)] for address in addresses_in(original)}
    frames, _ = symbolize(scene.trace, "--debug-dir", scene.debug_file.parent)
    assert {frame.address: frame.places for frame in frames} == expected
    assert module_row(scene.trace, "--debug-dir", tmp_path)["symbols"] == "symbol_table"

    packed = tmp_path / "mini.xz"
    packed.write_bytes(lzma.compress(scene.debug_file.read_bytes()))
    run("objcopy", f"--add-section=.gnu_debugdata={packed}", scene.program)
    frames, _ = symbolize(scene.trace)
    assert {frame.address: frame.places for frame in frames} == expected
    assert module_row(scene.trace)["symbols"] == "mini_debug_info"

    packed.write_bytes(packed.read_bytes()[:-40])
    run("objcopy", f"--update-section=.gnu_debugdata={packed}", scene.program)
    assert "does not decompress" in symbolize(scene.trace)[1][0]


@pytest.mark.parametrize("place", ["recorded path", "build id", "debuglink"])
def test_another_build_is_never_used(tmp_path, scene, other_build, place):
    path = copy(other_build, {"recorded path": scene.program,
                              "build id": by_build_id(tmp_path / "hidden", scene.id),
                              "debuglink": scene.program.with_suffix(".debug")}[place])
    if place == "debuglink":
        run("objcopy", f"--add-gnu-debuglink={path}", scene.program)
    scene.debug_file.unlink()
    frames, warnings = symbolize(scene.trace, "--debug-dir", tmp_path / "hidden")
    assert not any(frame.places for frame in frames)
    notice = f"{path} is another build (build id {build_id(other_build)}, not {scene.id})"
    assert notice in warnings[0]
    assert module_row(scene.trace, "--debug-dir", tmp_path / "hidden")["problem"] == notice


def test_without_a_build_id_only_the_untouched_file_serves(tmp_path):
    program = build(tmp_path, "-Wl,--build-id=none")
    reference = copy(program, tmp_path / "reference")
    debug_file = strip(program, tmp_path / "app.debug")
    run("objcopy", f"--add-gnu-debuglink={debug_file}", program)
    frames = frames_at(program, addresses_in(reference))
    here = {"host": platform.node(), "wall_clock_start": program.stat().st_ctime_ns + 1}
    trace = write_frames(tmp_path / "a.reel", frames, **here)
    assert_agreement(symbolize(trace)[0], reference)

    def refusal(trace):
        frames, warnings = symbolize(trace)
        assert not has_lines(frames)
        return warnings[0]

    elsewhere = write_frames(tmp_path / "b.reel", frames, **{**here, "host": "elsewhere"})
    assert "no build id" in refusal(elsewhere)
    namesake = frames + [Frame("from_a_container", str(program), frames[0].address)]
    assert "its functions differ" in refusal(write_frames(tmp_path / "c.reel", namesake, **here))
    debug_file.write_bytes(debug_file.read_bytes() + b"\0")
    assert "checksum differs" in refusal(trace)
    while program.stat().st_ctime_ns < here["wall_clock_start"]:
        time.sleep(0.001)
        copy(reference, program)
    assert "may have changed" in refusal(trace)


def test_names_that_the_recorder_made_up_do_not_make_another_build(tmp_path):
    program = build(tmp_path, "-Wl,--build-id=none")
    stubs = re.search(r" \.plt +PROGBITS +(\w+)", run("readelf", "-SW", program).stdout)[1]
    frames = [Frame(name, str(program), start + offset, offset)
              for start, size, name in functions_of(program) for offset in range(size)]
    frames += [Frame(name, str(program), int(stubs, 16)) for name in ("[plt]", "[signal]")]
    trace = write_frames(tmp_path / "a.reel", frames, host=platform.node(),
                         wall_clock_start=program.stat().st_ctime_ns + 1)
    found, warnings = symbolize(trace)
    assert warnings == []
    assert_agreement(found, program)


def test_only_ordinary_files_are_opened(tmp_path, scene):
    store = tmp_path / "store"
    store.mkdir()
    os.mkfifo(store / "fifo")
    (store / "link").symlink_to("fifo")
    paths = [str(store / "fifo"), str(store / "link"), "/dev/zero", "/proc/self/status", str(store)]
    frames = [Frame("f", path, build_id=scene.id) for path in paths]
    frames.append(Frame("f", "/nowhere", build_id="../../fifo"))
    trace = write_frames(tmp_path / "b.reel", frames)
    log = tmp_path / "calls"
    result = run("strace", "-f", "-y", "-e", "trace=open,openat,openat2", "-o", log,
                 REEL, "replay", trace, "--stacks", "--debug-dir", store,
                 timeout=60)
    for path in paths:
        assert f"{path}: not a regular file" in result.stderr
    opened = [line for line in log.read_text().splitlines()
              if any(name in line for name in ["fifo", "link", "/dev/zero", "/status"])]
    assert len(opened) >= 4 and all("O_PATH" in line for line in opened)


@pytest.mark.parametrize("option", ["--debug-dir", "--sysroot"])
def test_a_mistyped_folder_is_an_error(tmp_path, scene, option):
    result = reel("top", scene.trace, option, tmp_path / "absent", status=2)
    assert option in result.stderr and "absent" in result.stderr


def test_reports_look_up_as_much_as_they_show(tmp_path, original):
    start, size, _ = next(f for f in functions_of(original) if f.name == "build_list")
    frames, _ = symbolize(write_frames(tmp_path / "a.reel",
                                       frames_at(original, range(start, start + size))))
    address = next(frame.address for frame in frames if frame.places[0].function == "new_entry")
    trace = Trace()
    trace.process(100).alloc(0, 0x1000, 48, frames_at(original, [address]))
    path = trace.write(tmp_path / "b.reel")

    def stack(*arguments):
        site, = reel_json("leaks", path, *arguments)["sites"]
        return [(frame["function"], frame["line"] is not None, frame["inlined"])
                for frame in site["stack"]]

    assert stack() == [("new_entry", True, True), ("prepend", True, True),
                       ("build_list", True, False)]
    assert stack("--symbols", "names") == [("build_list", False, False)]
    assert stack("--symbols", "recorded") == [(f"app+{address:#x}", False, False)]
    assert reel("folded", path).stdout.endswith("build_list 48\n")
    assert "build_list;prepend;new_entry" in reel("folded", path, "--symbols", "lines").stdout
    (tmp_path / "known").write_text("leak:prepend\n")
    assert reel_json("top", path, "--suppressions", tmp_path / "known")["total"] == 0


def test_streaming_does_not_start_a_worker_for_each_stack(tmp_path, scene):
    log = tmp_path / "calls"
    result = run("strace", "-e", "trace=clone,clone3,fork", "-o", log, REEL,
                 "replay", scene.trace, "--stacks", "--debug-dir", scene.debug_file)
    assert result.stdout.count("inlined.c:") > 300
    assert 1 <= log.read_text().count("SIGCHLD, child") <= 3


def sections_of(image):
    """The extents of the ELF header, the section headers, and the symbol and debug sections."""
    table, = struct.unpack_from("<Q", image, 0x28)
    count, names = struct.unpack_from("<HH", image, 0x3c)
    headers = [struct.unpack_from("<IIQQQQ", image, table + 64 * index) for index in range(count)]
    return [(0, 64), (table, 64 * count)] + [
        (offset, size) for name, _, _, _, offset, size in headers
        if size and image.startswith((b".debug_", b".symtab", b".strtab", b".shstrtab"),
                                     headers[names][4] + name)]


def corrupt(image, seed):
    seeded = random.Random(seed)
    damaged = bytearray(image)
    start, size = seeded.choice(sections_of(image))
    if seed % 20 == 0:
        return damaged[:seeded.randrange(len(image))]
    for _ in range(seeded.choice([1, 2, 8, 40])):
        at = start + seeded.randrange(size)
        run_length = min(seeded.choice([1, 1, 1, 4, 12]), start + size - at)
        damaged[at:at + run_length] = bytes([seeded.choice([0, 0x80, 0xff, seeded.randrange(256)])]
                                            * run_length)
    return damaged


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-gdwarf-5"), ("gcc", "-gdwarf-4"), ("clang", "-gdwarf-5"), ("gcc", "-gz")])
def test_damage_costs_only_that_module(tmp_path, original, compiler, flags):
    """REEL_CORRUPTIONS sets how many damaged files are tried."""
    program = build(tmp_path, flags, compiler=compiler)
    image, identity = program.read_bytes(), build_id(program)
    addresses = addresses_in(program, 40)
    frames = []
    for seed in range(int(os.environ.get("REEL_CORRUPTIONS", 250))):
        path = tmp_path / f"damaged{seed}"
        path.write_bytes(corrupt(image, seed))
        frames += [Frame("f", str(path), address, build_id=identity) for address in addresses]
    intact = frames_at(original, addresses_in(original))
    trace = write_frames(tmp_path / "a.reel", frames + intact)

    events = reel("replay", trace, "--stacks", "--json")
    assert events.stdout.count("\n") == len(frames) + len(intact)
    warnings = events.stderr.splitlines()
    assert len(warnings) > 40
    assert all(line.startswith("reel: frames in damaged") for line in warnings)
    assert len({line.split()[3] for line in warnings}) == len(warnings)
    last = write_frames(tmp_path / "b.reel", intact)
    alone = reel("replay", last, "--stacks", "--json").stdout.splitlines()
    assert [line.split('"stack":')[1] for line in events.stdout.splitlines()[len(frames):]] == \
        [line.split('"stack":')[1] for line in alone]


def test_a_crash_in_libdwarf_costs_a_warning(tmp_path, original):
    (tmp_path / "crash.c").write_text("void dwarf_srclines_b(void) { __builtin_trap(); }\n")
    run("gcc", "-shared", "-fPIC", "crash.c", "-o", "crash.so", cwd=tmp_path)
    frames = frames_at(original, addresses_in(original, 10), name="recorded_name")
    result = reel("replay", write_frames(tmp_path / "a.reel", frames), "--stacks",
                  env={"LD_PRELOAD": tmp_path / "crash.so",
                       "ASAN_OPTIONS": "verify_asan_link_order=0"})
    assert result.stdout.count("recorded_name") == len(frames)
    assert result.stderr == \
        f"reel: frames in app lack detail: {original} cannot be read: its reader crashed\n"
