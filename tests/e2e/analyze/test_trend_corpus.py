"""Verdicts on a corpus with known truth. The rules were tuned on the seeds from 1,000 to 1,999."""
import os

from support.trend_corpus import score, tally

SEEDS = range(int(os.environ.get("REEL_CORPUS", 300)))


def test_leaks_are_found_and_bounded_sites_are_left_alone(tmp_path):
    counts = tally(site for seed in SEEDS for site in score(tmp_path / "t.reel", seed))
    print(dict(counts))
    assert counts["leaks with enough evidence"] > len(SEEDS)
    assert counts["of those, growing"] >= 0.95 * counts["leaks with enough evidence"]
    assert counts["bounded, growing"] <= 0.02 * (counts["bounded"] - counts["bounded, absent"])
    assert counts["bounded, stable"] >= counts["bounded"] / 2
    assert counts["grown, yet stable"] == 0
