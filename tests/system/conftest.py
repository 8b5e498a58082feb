"""Fixtures for the system tests. Each test gets fresh components; a missing one is a failure, never a skip.

Options go through indirect parametrisation, or make the component yourself: `with Guest(disks=2) as guest`.
"""

import shutil

import pytest

from testbed import AzureImds, Cert, Container, ControlPlane, GceMetadata, Guest, Imds, Mirror, Moto, Registry
from testbed.paths import require_isolation

TOOLS = "docker-registry etcd kube-apiserver kube-controller-manager kubectl moto_server strace strip systemd-nspawn"


def pytest_sessionstart():
    try:
        require_isolation()
    except RuntimeError as error:
        raise pytest.UsageError(str(error)) from None
    if missing := [tool for tool in TOOLS.split() if not shutil.which(tool)]:
        raise pytest.UsageError(f"missing {', '.join(missing)}: run `tests/testbed/install`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "guest" in item.fixturenames:
            item.add_marker("guest")


def fixture_for(component, name):
    @pytest.fixture(name=name)
    def fixture(request):
        with component(**getattr(request, "param", {})) as running:
            yield running

    return fixture


container = fixture_for(Container, "container")
control_plane = fixture_for(ControlPlane, "control_plane")
guest = fixture_for(Guest, "guest")
imds = fixture_for(Imds, "imds")
mirror = fixture_for(Mirror, "mirror")
moto = fixture_for(Moto, "moto")
registry = fixture_for(Registry, "registry")


@pytest.fixture(scope="module")
def plane():
    """A control plane that the tests of one file share."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def ca():
    return Cert.authority()


@pytest.fixture(params=[AzureImds, GceMetadata], ids=["azure", "gce"])
def cloud(request):
    """The metadata service of each cloud beside AWS."""
    with request.param() as service:
        yield service
