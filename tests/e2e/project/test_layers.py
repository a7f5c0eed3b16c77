"""The check of includes that `./dev lint` runs, on made-up trees."""
import sys

import pytest

from support.harness import ROOT, run


def faults(folder, includes):
    """`includes` maps each file to the one that it includes."""
    for name, included in includes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f'#include <stdio.h>\n#include "{included}"\n')
    result = run(sys.executable, ROOT / "tests" / "lint" / "layers.py", folder, status=None)
    assert result.returncode == bool(result.stderr)
    return result.stderr.splitlines()


def test_includes_that_point_down_or_stay_in_their_layer_pass(tmp_path):
    assert faults(tmp_path, {"analyzer/cli/a.c": "analyzer/models/b.h",
                             "analyzer/models/b.h": "analyzer/models/c.h",
                             "analyzer/symbols/d.c": "analyzer/symbols/dwarf/e.h",
                             "recorder/stacks/f.c": "common/unwind/g.h",
                             "common/unwind/g.h": "common/unwind/arch/x86_64/h.h",
                             "common/unwind/arch/x86_64/h.h": "common/unwind/i.h"}) == []


@pytest.mark.parametrize("upper, lower", [
    pytest.param("common", "format", id="upward"),
    pytest.param("format", "format/live", id="upward into a subfolder"),
    pytest.param("analyzer/models", "analyzer/edit", id="sideways"),
    pytest.param("recorder/cli", "analyzer/emit", id="into the other program")])
def test_an_include_that_does_not_point_down_is_found(tmp_path, upper, lower):
    assert faults(tmp_path, {f"{upper}/a.c": f"{lower}/b.h"}) == \
        [f"{upper}/a.c:2: includes {lower}/b.h, but {lower} is not below {upper}"]


def test_each_include_of_a_circle_within_a_layer_is_found(tmp_path):
    circle = {"recorder/sources/one/a.c": "recorder/sources/two/b.h",
              "recorder/sources/two/b.c": "recorder/sources/three/c.h",
              "recorder/sources/three/c.c": "recorder/sources/one/a.h"}
    found = faults(tmp_path, {**circle, "recorder/sources/four/d.c": "recorder/sources/one/a.h"})
    assert sorted(line.split(", in the circle ")[0] for line in found) == \
        sorted(f"{file}:2: includes {included}" for file, included in circle.items())


@pytest.mark.parametrize("file, included, fault", [
    ("common/a.c", "common/../format/b.h", "not a path from the top"),
    ("common/a.c", "b.h", "not a path from the top"),
    ("analyzer/stray/a.c", "common/b.h", "is in no layer")])
def test_nothing_slips_past_the_layers(tmp_path, file, included, fault):
    [line] = faults(tmp_path, {file: included})
    assert line.startswith(file) and fault in line
