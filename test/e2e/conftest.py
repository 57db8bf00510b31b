"""The fixtures that every end-to-end test can use."""

import signal

import pytest
from support import Workspace

# A shell's background job ignores SIGINT, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def work(tmp_path):
    return Workspace(tmp_path)
