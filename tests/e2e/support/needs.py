"""What a test needs of its machine."""
import os

import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="loading BPF programs needs root")
