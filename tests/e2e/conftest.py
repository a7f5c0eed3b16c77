"""Settings for all end-to-end tests."""
import pytest

pytest.register_assert_rewrite("support")
