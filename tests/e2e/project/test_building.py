"""The build, on mock-ups of what other distributions have."""
import re
from pathlib import Path

from support.harness import ROOT, run
from support.needs import BPFTOOL, IS_THOROUGH, does_not_apply_if, needs_root

slower = does_not_apply_if(not IS_THOROUGH, "./dev test-all runs this")


def test_analyzer_alone_asks_for_neither_clang_nor_libbpf(tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DREEL_RECORDER=OFF")
    cache = (tmp_path / "CMakeCache.txt").read_text()
    assert "LIBDWARF" in cache and not re.search("BPF_CLANG|BPFTOOL|LIBBPF|CAPSTONE", cache)
    assert "bpf" not in run("ninja", "-C", tmp_path, "-t", "commands").stdout


def lay_out_as_fedora(root):
    """It has no folder for the architecture or for libiberty, and a number in libdwarf's."""
    ours, theirs = Path("/usr/include"), root / "usr" / "include"
    run("mkdir", "-p", theirs)
    run("cp", "-rs", f"{ours}/.", theirs)
    for folder in [run("gcc", "-print-multiarch").stdout.strip(), "libiberty"]:
        run("rm", "-r", theirs / folder)
        run("cp", "-rsf", f"{ours / folder}/.", theirs)
    (theirs / "libdwarf").rename(theirs / "libdwarf-2")
    for folder in ["lib", "lib64", "usr/lib"]:
        (root / folder).symlink_to(f"/{folder}")


@slower
def test_headers_where_fedora_and_rhel_keep_them(tmp_path):
    root, build = tmp_path / "root", tmp_path / "build"
    lay_out_as_fedora(root)
    run("env", f"PKG_CONFIG_SYSROOT_DIR={root}", "cmake", "-S", ROOT, "-B", build, "-G", "Ninja",
        f"-DCMAKE_SYSROOT={root}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
        "-DCMAKE_BUILD_TYPE=Debug")
    # A source and ^ name its object.
    sources = [ROOT / "common/demangle.c", *ROOT.glob("analyzer/symbols/dwarf/*.c")]
    run("ninja", "-C", build, "bpf/skeletons/lifecycle.h", *(f"{file}^" for file in sources))
    cache = (build / "CMakeCache.txt").read_text()
    assert f"LIBIBERTY_HEADERS:PATH={root}/usr/include\n" in cache
    assert f"LIBDWARF_HEADERS:PATH={root}/usr/include/libdwarf-2\n" in cache


@slower
@needs_root
def test_bpftool_where_ubuntu_keeps_it(tmp_path):
    """The one on the PATH refuses, as Ubuntu's does without the tools of the running kernel."""
    tools = tmp_path / "lib" / "linux-tools" / "6.8.0-31-generic"
    tools.mkdir(parents=True)
    run("cp", BPFTOOL, tools)
    run("unshare", "--mount", "sh", "-ec", f"""
        mount -t overlay -o lowerdir={tmp_path}/lib:/usr/lib overlay /usr/lib
        mount --bind /bin/false {BPFTOOL}
        cmake -S {ROOT} -B {tmp_path}/build -G Ninja
        ninja -C {tmp_path}/build bpf/skeletons/lifecycle.h""")
    assert "lifecycle_bpf__open" in (tmp_path / "build/bpf/skeletons/lifecycle.h").read_text()
