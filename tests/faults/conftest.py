import pytest

from tests.faults.flow import Flow


@pytest.fixture
def flow(kafka, topic):
    with Flow(kafka, topic) as flow:
        yield flow
