import os
import socket

import pytest


@pytest.fixture(autouse=True)
def no_outbound_proxy(monkeypatch):
    """The developer's own proxy would take a test's requests off this machine."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def listener():
    """A server that takes connections and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(5)
        yield server


@pytest.fixture
def looked_up(monkeypatch):
    """Every name resolves to this machine. Gives the names that were asked for."""
    names, getaddrinfo = [], socket.getaddrinfo

    def resolve(host, *args, **options):
        names.append(host)
        return getaddrinfo("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names
