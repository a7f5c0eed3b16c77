#!/usr/bin/python3
"""Times `reel symbolize` against llvm-symbolizer on the same addresses.

Reel's time includes reading the trace twice and writing the new one. Run it alone, or call
`measure` for the rows.
"""
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
from support import symbols as tools  # noqa: E402
from support.harness import REEL  # noqa: E402

ADDRESS_COUNTS = (100, 20_000)


@dataclass(frozen=True)
class Row:
    program: str
    addresses: int
    reel_seconds: float
    peer_seconds: float
    agreement: float

    @property
    def ratio(self) -> float:
        return self.reel_seconds / self.peer_seconds


def processor_seconds(command: list[str], text: str = "") -> float:
    """With those of its children. Neither tool does two things at a time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, input=text, text=True, check=True, timeout=300,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(name: str, program: Path, debug_file: Path, count: int, folder: Path,
            rounds: int) -> Row:
    addresses = tools.addresses_in(debug_file, count)
    trace = tools.write_frames(folder / "in.reel", tools.frames_at(program, addresses))
    baked = folder / "out.reel"
    ours = [str(REEL), "symbolize", str(trace), "-o", str(baked)]
    peer = ["llvm-symbolizer", "--no-demangle", "--obj", str(debug_file)]
    listing = "".join(f"{address:#x}\n" for address in addresses)
    times = [(processor_seconds(ours), processor_seconds(peer, listing)) for _ in range(rounds)]
    wrong = len(tools.disagreements(tools.list_frames(baked), debug_file))
    return Row(name, len(addresses), min(pair[0] for pair in times),
               min(pair[1] for pair in times), 1 - wrong / len(addresses))


def measure(rounds: int = 5) -> list[Row]:
    """The best of some alternating rounds, for each program and number of addresses."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        built = {"C (reel)": REEL, "C++ -O2": tools.build_cpp(folder),
                 "Rust -O": tools.build_rust(folder)}
        programs = [(title, path, path) for title, path in built.items()]
        programs.append(("libc with libc6-dbg", tools.LIBC, tools.libc_debug_file()))
        return [compare(*program, count, folder, rounds)
                for program in programs for count in ADDRESS_COUNTS]


def main() -> int:
    rows = measure()
    print("| program | addresses | reel | llvm-symbolizer | ratio | agreement |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        print(f"| {row.program} | {row.addresses:,} | {row.reel_seconds * 1000:.0f} ms "
              f"| {row.peer_seconds * 1000:.0f} ms | {row.ratio:.2f} | {row.agreement:.2%} |")
    return int(any(row.ratio > 1 for row in rows))


if __name__ == "__main__":
    sys.exit(main())
