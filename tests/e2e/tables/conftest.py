"""The query engine of these tests."""
import pytest

from support.engines import SPARK, duckdb, spark


@pytest.fixture(scope="session")
def engine(tmp_path_factory):
    with spark(tmp_path_factory.mktemp("spark")) if SPARK else duckdb() as running:
        yield running
