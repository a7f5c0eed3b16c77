"""What the preloaded agent must know of arm64's C library."""
import pytest

import guest
from support.cross_build import cross_built, recorder_and
from support.needs import IS_THOROUGH, does_not_apply_if
from support.reports import by_function, leaks

pytestmark = does_not_apply_if(not IS_THOROUGH, "it boots a further guest; ./dev test-all runs it")

ALLOCATOR = cross_built("libindirect_allocator.so")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    guest.run("arm64-6.12", f"""
        reel-record -o /out/storage.reel -- large_thread_storage
        LD_PRELOAD={ALLOCATOR} reel-record -o /out/indirect.reel -- large_thread_storage >/out/said
        """, recorder_and("large_thread_storage", ALLOCATOR.name), folder)
    return folder


def test_stacks_are_mappings_also_with_large_thread_storage(out):
    size, mappings = by_function(leaks(out / "storage.reel", "--space", "mmap"))["never_join"]
    assert mappings == 3 and size > 3 << 20


def test_the_resolver_of_an_allocator_is_told_of_the_cpu(out):
    """The second line is the recorder's, whose resolver the loader has called."""
    assert (out / "said").read_text() == "told\ntold\n"
