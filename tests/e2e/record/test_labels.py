"""--label: what the header keeps, and what is refused."""
import pytest

from support import reference_reader
from support.harness import record, reel, reel_json
from support.written_trace import Trace

LABELS = {"region": "eu-west", "query": "a=b <c>", "empty": "", "größe": "groß", "reg": "1"}


def options_for(labels):
    return [f"--label={key}={value}" for key, value in labels.items()]


def test_labels_stay_with_a_trace_until_it_is_redacted(tmp_path):
    trace, copy = tmp_path / "a.reel", tmp_path / "b.reel"
    record(trace, *options_for(LABELS), "--", "true")
    assert list(reel_json("info", trace)["labels"].items()) == list(LABELS.items())
    assert "  label       query=a=b <c>\n" in reel("info", trace).stdout
    assert "labels" in reference_reader.describe(trace.read_bytes())[0]
    for command in ("cut", "symbolize"):
        reel(command, trace, "-o", copy)
        assert reel_json("info", copy)["labels"] == LABELS
    reel("cut", trace, "--redact", "-o", copy)
    assert reel_json("info", copy)["labels"] == {}
    assert b"eu-west" in reference_reader.payloads(trace.read_bytes())
    assert b"eu-west" not in reference_reader.payloads(copy.read_bytes())


def test_the_most_and_longest_labels_fit(tmp_path):
    labels = {f"{number:02}": "x" * 997 for number in range(64)}
    record(tmp_path / "a.reel", *options_for(labels), "--", "true")
    assert reel_json("info", tmp_path / "a.reel")["labels"] == labels


@pytest.mark.parametrize("labels, message", [
    (["region"], "'region' has no '='"),
    (["=eu"], "'=eu' has no key"),
    (["a=1", "a=2"], "the key 'a' is given twice"),
    (["a=1\nb=2"], "without control characters"),
    (["a=\udcff"], "must be UTF-8"),
    (["a=" + "x" * 999], "1001 bytes; the limit is 1000"),
    ([f"{number}=x" for number in range(65)], "at most 64 labels")])
def test_a_bad_label_is_refused(tmp_path, labels, message):
    result = record(tmp_path / "a.reel", *(f"--label={label}" for label in labels), "--", "true",
                    status=125)
    assert message in result.stderr and not list(tmp_path.iterdir())


def test_a_reader_passes_over_what_is_no_label(tmp_path):
    trace = Trace(labels=["bare", "=1", "a=1", "a=2", *(f"{number}=x" for number in range(70))])
    labels = reel_json("info", trace.write(tmp_path / "a.reel"))["labels"]
    assert labels == {"a": "1", **{str(number): "x" for number in range(63)}}
