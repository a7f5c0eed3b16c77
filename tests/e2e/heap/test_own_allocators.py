"""Allocators that interposition cannot reach: linked in, or called by names of their own."""
from support.heap import record_heap
from support.targets import built


def test_allocator_that_maps_memory_under_its_lock(tmp_path):
    record_heap(tmp_path, "preload", "env", built("own_allocator"), status=7, timeout=60)
