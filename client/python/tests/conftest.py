"""`cargo test --test drivers python` starts the servers, and describes them in a variable."""

import json
import os

import pytest

import wavesmith


@pytest.fixture(scope="session")
def fixtures():
    return json.loads(os.environ["WAVESMITH_FIXTURES"])


@pytest.fixture(params=["tcp", "unix"])
def client(request, fixtures):
    with wavesmith.Client(fixtures[request.param]) as client:
        yield client


@pytest.fixture
def shader(request):
    """Makes IR that no other test has compiled."""
    return lambda body="": (
        f"; {request.node.name}\ndefine amdgpu_cs void @main(ptr addrspace(1) inreg %out) {{\n"
        f"{body}\nret void\n}}\n"
    )
