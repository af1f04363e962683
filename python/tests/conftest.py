"""The tests run against the binary that LOOPYARD_BINARY names. `scripts/test --python` sets it."""

import os
from types import SimpleNamespace

import loopyard
import pytest
from processes import Cluster, command
from projects import Model, write_project


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """The user's own home, server, keys, engine and cluster are never touched."""
    assert os.environ.get("LOOPYARD_BINARY"), "run these tests with scripts/test --python"
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            is_the_users = name.endswith("_API_KEY") or name.startswith(("LOOPYARD_", "OTEL_", "KUBERNETES_"))
            if is_the_users and name != "LOOPYARD_BINARY":
                patch.delenv(name)
        patch.setenv("LOOPYARD_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("DOCKER_HOST", "unix:///nonexistent")
        patch.setenv("KUBECONFIG", "/nonexistent")
        patch.setenv("PYTHONPATH", os.path.dirname(os.path.dirname(loopyard.__file__)))
        yield


@pytest.fixture(scope="session")
def _model():
    return Model()


@pytest.fixture
def model(_model):
    yield _model
    _model.gate.set()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, _model):
    with Cluster(tmp_path_factory.mktemp("cluster"), _model.providers) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def yard(cluster):
    with cluster.connect() as yard:
        yield yard


@pytest.fixture
def project(tmp_path, request):
    """The path of a sweep file that is named for the test."""
    return write_project(tmp_path / "project", request.node.originalname)


@pytest.fixture(scope="session", params=["server", "local"])
def place(request, tmp_path_factory, _model):
    """Each kind of yard, with the binary's own view of the same sweeps, and a sweep that has finished there."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "server":
        cluster = request.getfixturevalue("cluster")
        yard, ask = cluster.connect(), cluster.command
    else:
        (folder / "providers.toml").write_text(_model.providers)
        yard, ask = loopyard.local(providers=folder / "providers.toml"), command

    with yard:
        sweep = yard.submit(write_project(folder, "finished"), budget_usd=200)
        sweep.wait()
        yield SimpleNamespace(yard=yard, command=ask, sweep=sweep)
