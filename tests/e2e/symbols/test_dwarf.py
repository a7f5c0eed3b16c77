"""Each shape of DWARF gives the functions, files and lines that llvm-symbolizer does."""
import pytest
from support.harness import run
from support.machine import ARCH
from support.symbols import (LIBC, addresses_in, assert_agreement, build, build_cpp, build_id,
                             build_rust, copy, frames_at, functions_of, libc_debug_file,
                             llvm_places, strip, symbolize, write_frames)
from support.written_trace import Frame

KERNEL, KERNEL_MODULE = 4, 5


def look_up(folder, program, reference, *arguments, count=2000):
    trace = write_frames(folder / "a.reel", frames_at(program, addresses_in(reference, count)))
    return symbolize(trace, *arguments)


def check(folder, program, reference, *arguments, count=2000):
    frames, warnings = look_up(folder, program, reference, *arguments, count=count)
    assert warnings == []
    assert_agreement(frames, reference)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", [
    "-gdwarf-3", "-gdwarf-4", "-gdwarf-5", "-gdwarf-5 -gdwarf64", "-no-pie -fno-pie",
    "-fuse-ld=lld", "-ffunction-sections -gdwarf-4", "-ffunction-sections -gdwarf-5", "-flto"])
def test_compilers_and_linkers(tmp_path, compiler, flags):
    linker = ["-fuse-ld=lld"] if (compiler, flags) == ("clang", "-flto") else []
    program = build(tmp_path, *flags.split(), *linker, compiler=compiler)
    check(tmp_path, program, program)


@pytest.mark.parametrize("compiler, version", [("g++", 5), ("clang++", 4), ("clang++", 5)])
def test_cpp(tmp_path, compiler, version):
    program = build_cpp(tmp_path, f"-gdwarf-{version}", compiler=compiler)
    check(tmp_path, program, program, count=5000)


def test_rust(tmp_path):
    program = build_rust(tmp_path)
    check(tmp_path, program, program, count=5000)


def test_libc_with_its_debug_package(tmp_path):
    if not libc_debug_file().exists():
        pytest.skip("libc6-dbg is not installed")
    check(tmp_path, LIBC, libc_debug_file(), count=5000)


@pytest.mark.parametrize("change", [
    "--compress-debug-sections=zlib", "--compress-debug-sections=zlib-gnu",
    "--compress-debug-sections=zstd", "--remove-section=.debug_aranges"])
def test_rewritten_sections(tmp_path, change):
    program = build(tmp_path)
    reference = copy(program, tmp_path / "reference")
    run("objcopy", change, program)
    assert program.stat().st_size < reference.stat().st_size
    check(tmp_path, program, reference)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_a_dropped_function_does_not_shadow_real_code(tmp_path, linker):
    """The linker moves its DWARF to address 0, from where it reaches over all that is left."""
    program = build(tmp_path, "-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}",
                    "-DLONG_FUNCTION")
    run("gcc", "-Wl,--gc-sections,--build-id", f"-fuse-ld={linker}", "app-second.o", "app-first.o",
        "-o", program, cwd=tmp_path)
    functions = {function.name: function for function in functions_of(program)}
    dropped, = [f for f in functions_of(tmp_path / "app-second.o") if f.name == "never_called"]
    start, size, _ = functions["build_list"]
    assert "never_called" not in functions and dropped.size > start + size

    frames, _ = symbolize(write_frames(tmp_path / "a.reel",
                                       frames_at(program, range(start, start + size))))
    assert {frame.places[-1].file.split("/")[-1] for frame in frames} == {"inlined.c"}
    inlined = {place.function for frame in frames for place in frame.places}
    assert {"new_entry", "prepend"} <= inlined and "weigh" not in inlined


def test_only_the_units_in_use_are_read(tmp_path):
    program = build(tmp_path)
    reference = copy(program, tmp_path / "reference")
    section = tmp_path / "info"
    run("objcopy", f"--dump-section=.debug_info={section}", program)
    info = bytearray(section.read_bytes())
    length = int.from_bytes(info[:4], "little")
    info[4:4 + length] = b"\xee" * length
    section.write_bytes(info)
    run("objcopy", f"--update-section=.debug_info={section}", program)

    functions = {function.name: function for function in functions_of(reference)}
    start, size, _ = functions["never_called"]
    second_unit = frames_at(program, range(start, start + size))
    frames, warnings = symbolize(write_frames(tmp_path / "a.reel", second_unit))
    assert warnings == []
    assert_agreement(frames, reference)

    in_first = frames_at(program, [functions["main"].start])
    both, (warning,) = symbolize(write_frames(tmp_path / "b.reel", second_unit + in_first))
    assert "is damaged" in warning
    assert both[:-1] == frames and both[-1].places == [("main", "", 0)]


def shrink_with_dwz(folder, *flags):
    """Returns a program that needs `folder`/shared/common, and a copy from before."""
    program = build(folder)
    reference = copy(program, folder / "reference")
    (folder / "shared").mkdir()
    run("dwz", *flags, "-m", "shared/common", program, copy(program, folder / "twin"), cwd=folder)
    assert "new_entry" not in run("strings", program).stdout
    return program, reference


@pytest.mark.parametrize("flags", ["-r", "-r --dwarf-5"])
def test_dwz(tmp_path, flags):
    program, reference = shrink_with_dwz(tmp_path, *flags.split())
    check(tmp_path, program, reference)

    (tmp_path / "shared").rename(tmp_path / "moved")
    check(tmp_path, program, reference, "--debug-dir", tmp_path / "moved")
    frames, (warning,) = look_up(tmp_path, program, reference)
    assert "dwz file shared/common" in warning
    expected = llvm_places(reference, [frame.address for frame in frames])
    assert [frame.places[0].line for frame in frames] == [places[0].line for places in expected]


def test_a_dwz_file_of_another_build_is_refused(tmp_path):
    program, reference = shrink_with_dwz(tmp_path, "-r")
    copy(reference, tmp_path / "shared" / "common")
    frames, (warning,) = look_up(tmp_path, program, reference)
    assert "dwz file" in warning
    assert not any(place.function for frame in frames for place in frame.places[:-1])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("version", [4, 5])
def test_split_dwarf(tmp_path, compiler, version):
    flags = [f"-gdwarf-{version}", "-ffunction-sections"]
    program = build(tmp_path, *flags, "-gsplit-dwarf", compiler=compiler)
    reference = build(tmp_path, *flags, compiler=compiler, name="whole")
    assert functions_of(program) == functions_of(reference)
    check(tmp_path, program, reference)

    objects = list(tmp_path.glob("*.dwo"))
    store = tmp_path / "store"
    for path in objects:
        copy(path, store / path.name)
        path.unlink()
    check(tmp_path, program, reference, "--debug-dir", store)
    frames, (warning,) = look_up(tmp_path, program, reference)
    assert ".dwo was not found" in warning and any(frame.places[0].line for frame in frames)

    # GNU's dwp knows only DWARF 4.
    for packager in ["llvm-dwp"] + ["dwp"] * (version == 4):
        run(packager, *store.glob("*.dwo"), "-o", tmp_path / "app.dwp")
        check(tmp_path, program, reference)


def test_a_dwo_file_of_another_build_is_refused(tmp_path):
    program = build(tmp_path / "first", "-gsplit-dwarf")
    build(tmp_path / "second", "-gsplit-dwarf", "-O1")
    for path in (tmp_path / "second").glob("*.dwo"):
        copy(path, tmp_path / "first" / path.name)
    frames, (warning,) = look_up(tmp_path, program, program)
    assert "another build" in warning
    assert {len(frame.places) for frame in frames} == {1}


def test_kernel_frames_count_from_stext(tmp_path):
    """A stand-in for vmlinux: code in the top 2 GiB, under a symbol _stext."""
    text = 0xffffffff81000000
    build(tmp_path, *["-mcmodel=kernel"] * (ARCH == "x86_64"), "-fno-pie", "-no-pie")
    image = tmp_path / "vmlinux"
    run("ld", "--build-id", "--unresolved-symbols=ignore-all", "--noinhibit-exec", "-e", "main",
        f"-Ttext={text:#x}", f"--defsym=_stext={text:#x}", "app-first.o", "app-second.o", "-o",
        image, cwd=tmp_path)
    offsets = [address - text for address in addresses_in(image)]
    trace = write_frames(tmp_path / "a.reel", frames_at(image, offsets, module="", kind=KERNEL),
                         kernel="6.1.0-test")
    root = tmp_path / "root"
    installed = copy(image, root / "usr/lib/debug/boot/vmlinux-6.1.0-test")
    for arguments in [("--sysroot", root), ("--debug-dir", installed.parent)]:
        frames, warnings = symbolize(trace, *arguments)
        assert warnings == []
        assert_agreement([frame._replace(address=text + frame.address) for frame in frames], image)

    copy(tmp_path / "app", installed)
    frames, (warning,) = symbolize(trace, "--sysroot", root)
    assert "the kernel" in warning and "another build" in warning
    assert not any(frame.places for frame in frames)


def test_kernel_modules_are_relocated(tmp_path):
    """A module is a relocatable file. Its functions must read as they do once it is linked."""
    linked = build(tmp_path)
    module = tmp_path / "module.ko"
    run("ld", "-r", "--build-id", "app-first.o", "app-second.o", "-o", module, cwd=tmp_path)
    names = {"build_list", "main", "never_called"}  # main is not in .text
    functions = [function for function in functions_of(linked) if function.name in names]
    frames = [Frame(name, "my_module", 0x100000 + start + offset, offset, kind=KERNEL_MODULE,
                    build_id=build_id(module))
              for start, size, name in functions for offset in range(size)]
    strip(module, tmp_path / "root/usr/lib/debug/lib/modules/6.1.0/kernel/fs/my-module.ko")
    found, warnings = symbolize(write_frames(tmp_path / "a.reel", frames), "--sysroot",
                                tmp_path / "root")
    assert warnings == []
    assert_agreement([frame._replace(address=frame.address - 0x100000) for frame in found], linked)
