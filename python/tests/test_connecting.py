"""Addresses, tokens and certificates."""

import socket
import subprocess
import sys

import loopyard
import pytest
from processes import TOKENS, command


def test_the_command_lines_variables_are_enough(cluster, monkeypatch, project):
    monkeypatch.setenv("LOOPYARD_SERVER", cluster.address)
    monkeypatch.setenv("LOOPYARD_TOKEN", TOKENS["reader"] + "\n")
    monkeypatch.setenv("LOOPYARD_CA_FILE", str(cluster.ca_file))

    with loopyard.connect() as yard:
        assert TOKENS["reader"] not in repr(yard)
        with pytest.raises(loopyard.AccessError, match="Ask the operator"):
            yard.submit(project)


def test_an_unknown_token_is_refused_at_once(cluster):
    with pytest.raises(loopyard.AccessError, match="Set LOOPYARD_TOKEN"):
        loopyard.connect(cluster.address, token="another", ca_file=cluster.ca_file)


def test_a_certificate_must_have_a_known_authority_and_the_servers_name(cluster):
    with pytest.raises(loopyard.UnavailableError, match="is not trusted"):
        loopyard.connect(cluster.address, token=TOKENS["reader"])

    by_name = cluster.address.replace("127.0.0.1", "localhost")
    with pytest.raises(loopyard.UnavailableError, match="is not trusted"):
        loopyard.connect(by_name, token=TOKENS["reader"], ca_file=cluster.ca_file)


def test_a_server_that_is_not_there_is_given_up():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(loopyard.UnavailableError, match="`loopyard serve` is running"):
            loopyard.connect(f"127.0.0.1:{closed.getsockname()[1]}", patience=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "set LOOPYARD_SERVER"),
        ({"server": "ftp://127.0.0.1:0"}, "Write http://HOST:PORT"),
        ({"server": "http://127.0.0.1:port"}, "Write http://HOST:PORT"),
        ({"server": "http://127.0.0.1:0", "token": "two\nlines"}, "one line"),
        ({"server": "https://127.0.0.1:0", "ca_file": __file__}, "holds no PEM certificate"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(loopyard.InputError, match=message):
        loopyard.connect(**arguments)


def test_the_import_loads_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import loopyard; "
        "print({name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'loopyard'}\n"


def test_the_package_has_the_binarys_version():
    assert command("--version") == f"loopyard {loopyard.__version__}\n"
