import pytest

from ferrule import Server


@pytest.fixture
def server():
    return Server("test")
