"""The stacks that a recording of tests/fixtures/hard_frames.c must have."""
from support.kernel import samples, under
from support.reports import leaks, up_to_main

WITHOUT_CFI = ["without_cfi", "aligned_without_cfi"]


def guessed(site):
    names = [frame["function"] for frame in site["stack"] if frame.get("guessed")]
    assert site["stack_guessed"] == bool(names)
    return names


def check_leaks(trace, architecture):
    """Returns the stacks up to main, but for the signal handler's."""
    found = {tuple(up_to_main(site)): guessed(site) for site in leaks(trace)["sites"]}
    [in_handler] = [stack for stack in found if "on_signal" in stack]
    assert not found.pop(in_handler)
    assert in_handler[:3] == ("work", "on_signal", "[signal]")
    assert in_handler[-2:] == ("raise_on_alternate_stack", "main")
    assert found == {
        (work, frame, "call_through", "main"): ["call_through"] if frame in WITHOUT_CFI else []
        for work in ("work", "light_work") for frame in architecture.frames_with_cfi + WITHOUT_CFI}
    return found


def check_samples(trace, architecture):
    stacks = samples(trace)
    ends = [("main", "call_through", frame, "work", "repeat", "spin")
            for frame in architecture.frames_with_cfi + WITHOUT_CFI]
    ends += [("main", "repeat", *frames) for frames in architecture.counting_frames]
    ends.append(("[signal]", "on_signal", "work", "repeat", "spin"))
    for end in ends:
        assert sum(count for stack, count in stacks.items() if stack[-len(end):] == end) >= 15, end
    for leaf in {end[-1] for end in ends}:
        assert all(stack[1] == "_start" and "main" in stack for stack in under(stacks, leaf))
