"""C++ names beyond libiberty's limits, and hostile ones."""
import pytest

from support.harness import record, reel, reel_json, run
from support.reports import functions, leaks
from support.written_trace import Trace

PROGRAM = """
#include <cstdlib>
#include <utility>
namespace app {
void *volatile kept;
template <int> struct Option {};
template <class...> __attribute__((noipa)) void lose() { kept = malloc(1000); }
template <int... N> void start(std::integer_sequence<int, N...>) { lose<Option<N>...>(); }
}
int main() { app::start(std::make_integer_sequence<int, 400>()); }
"""


def reference(index):
    """The back reference to the part of a symbol with that number."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    high, low = divmod(index - 1, 36)
    return f"S{digits[high] if high else ''}{digits[low]}_" if index else "S_"


def doubling(levels, first):
    """A type that nests pair<T, T>. `first` is the number of parts before it."""
    return ("4pairI" + f"{reference(first)}I" * (levels - 1) + "iiE"
            + "".join(f"{reference(first + level)}E" for level in range(1, levels)))


def leak_in(tmp_path, *symbols):
    trace = Trace()
    thread = trace.process(100)
    for index, symbol in enumerate(symbols):
        thread.alloc(index, 0x1000 * (index + 1), 1000 - index, ["main", symbol])
    return trace.write(tmp_path / "trace.reel")


def longest_line(trace):
    return max(len(line) for command in (["leaks", "--stacks"], ["top"])
               for line in reel(*command, trace).stdout.splitlines())


def test_a_long_name_is_as_its_author_wrote_it(tmp_path):
    program, trace = tmp_path / "program", tmp_path / "trace.reel"
    run("c++", "-O2", "-xc++", "-", "-o", program, input=PROGRAM)
    record(trace, "--", program)
    site, = [site for site in leaks(trace)["sites"] if site["bytes"] == 1000]
    options = ", ".join(f"app::Option<{number}>" for number in range(400))
    assert functions(site)[0] == f"void app::lose<{options} >()"
    assert "1. void app::lose<...>() " in reel("leaks", trace).stdout
    assert longest_line(trace) < 200


def test_a_name_of_gigabytes_keeps_its_start(tmp_path):
    trace = leak_in(tmp_path, f"_Z4loseI{doubling(40, 1)}Evv")
    name = functions(leaks(trace)["sites"][0])[0]
    assert name.startswith("lose<pair<pair<") and name.endswith("...") and len(name) < 65536
    assert "1. lose<...> " in reel("leaks", trace).stdout


@pytest.mark.parametrize("symbol", [
    "_Z1f" + "P" * 65000 + "i",
    "_Z1f" + "1aI" * 15000 + "i" + "E" * 15000,
    f"_Z1fDp{doubling(60, 0)}",
], ids=["pointers", "templates", "pack"])
def test_a_hostile_symbol_stays_as_it_is_and_spares_the_others(tmp_path, symbol):
    trace = leak_in(tmp_path, symbol, "_Z1f" + "i" * 200 + "9parameter" * 90, "_Z1gv")
    sites = reel_json("leaks", trace, timeout=60)["sites"]
    assert [functions(site)[0][:10] for site in sites] == [symbol[:10], "f(int, int", "g()"]
    assert longest_line(trace) < 400
