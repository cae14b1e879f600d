import pytest

from ferrule.inspector.timeline.timeline import Timeline


@pytest.fixture
def new_timeline():
    made = []

    def make(**limits):
        made.append(Timeline(**limits))
        return made[-1]

    yield make
    for timeline in made:
        timeline.close()


@pytest.fixture
def timeline(new_timeline):
    return new_timeline()
