"""The traces that several subjects share."""
import pytest

from support import mixed_trace


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    return mixed_trace.server(tmp_path_factory.mktemp("server") / "t.reel")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    return mixed_trace.shop(tmp_path_factory.mktemp("shop") / "t.reel")
