import importlib.util

import pytest

from ferrule import Client

from support.peers import LEGACY, MODERN
from support.processes import SERVERS


@pytest.fixture(scope="session")
def sample():
    spec = importlib.util.spec_from_file_location("sample", SERVERS / "sample.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.server


@pytest.fixture(
    params=[f"{era}-{way}" for era in ("modern", "legacy") for way in ("http", "stdio", "local")]
    + ["legacy-sse"]
)
def connect(request, url, sample):
    """Makes a client of the sample server, once for each era and transport."""
    era, way = request.param.split("-")
    target = {
        "http": url,
        "sse": url[:-3] + "sse",
        "stdio": SERVERS / "sample.py",
        "local": sample,
    }[way]
    revision = None if way == "sse" else MODERN if era == "modern" else LEGACY
    return lambda **options: Client(target, revision=revision, **options)
