"""Other releases of glibc: those that tests/guest/fetch-glibcs.sh unpacks, and REEL_SYSROOTS."""
import os
import re
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
DEBIAN = Path(os.environ.get("REEL_GLIBCS") or CACHE / "reel" / "glibcs")
RELEASES = sorted({"bullseye", "trixie", *(path.parent.name for path in DEBIAN.glob("*/usr"))})
SYSROOTS = {re.findall(r"\d\.\d+", path)[-1]: Path(path)
            for path in os.environ.get("REEL_SYSROOTS", "").split(":") if path}
OTHER_GLIBCS = [*RELEASES, *SYSROOTS]


class Sysroot:
    """The flags that build a program for one of them, or for "host"."""

    def __init__(self, name):
        self.flags, self.dynamic_flags = [], []
        root = Path("/")
        if name != "host":
            root = SYSROOTS.get(name, DEBIAN / name)
            if not root.is_dir():
                pytest.skip(f"{root} is missing; tests/guest/fetch-glibcs.sh fetches it")
            libraries = "lib64" if name in SYSROOTS else "lib/x86_64-linux-gnu"
            self.flags = [f"--sysroot={root}", f"-B{root}/usr/{libraries}",
                          f"-L{root}/usr/{libraries}"]
            self.dynamic_flags = [f"-Wl,--dynamic-linker={root}/{libraries}/ld-linux-x86-64.so.2,"
                                  f"--disable-new-dtags,-rpath,{root}/{libraries}"]
        features = (root / "usr/include/features.h").read_text()
        self.minor = int(re.search(r"define\s+__GLIBC_MINOR__\s+(\d+)", features)[1])
