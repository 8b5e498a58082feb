"""How long `image pull` keeps trying, against a stand-in for containerd. test_guest_images.py has the real one."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from testbed import Container

PULL = "nodestrap --set cloud.provider=none --set images.pull=a.test/app:1 image pull"
CALLS_BEFORE_THE_PULL = 2  # whether containerd is up, and whether it has the image


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream + payload


def reply(stream, error):
    """An empty gRPC message, or the status Unknown with the text `error`."""
    fields = {b"grpc-status": b"2", b"grpc-message": error} if error else {b"grpc-status": b"0"}
    trailers = b"".join(bytes([0, len(name)]) + name + bytes([len(value)]) + value for name, value in fields.items())
    return frame(1, 4, stream, b"\x88") + frame(0, 0, stream, bytes(5)) + frame(1, 5, stream, trailers)


@contextmanager
def failing_pulls(node, error, seconds):
    """A containerd whose pulls fail for some seconds from the first. Yields the times of the calls that it gets."""
    calls = []

    def answer(client, reader):
        reader.read(24)
        client.sendall(frame(4, 0, bytes(4)))
        while len(head := reader.read(9)) == 9:
            reader.read(int.from_bytes(head[:3]))
            if head[3:5] == b"\0\1":  # the request's last DATA
                calls.append(time.monotonic())
                pulls = calls[CALLS_BEFORE_THE_PULL:]
                client.sendall(reply(head[5:], error if pulls and pulls[-1] < pulls[0] + seconds else None))

    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0] as client, client.makefile("rb") as reader, suppress(ConnectionError):
                    answer(client, reader)

    path = node.share / "containerd.sock"
    with socket.create_server(str(path), family=socket.AF_UNIX) as server:
        node.run("mkdir -p /run/containerd; ln -sf /share/containerd.sock /run/containerd/")
        threading.Thread(target=serve, daemon=True).start()
        yield calls
        server.shutdown(socket.SHUT_RDWR)
    path.unlink()


@pytest.fixture(scope="module")
def node():
    with Container() as node:
        yield node


def test_a_pull_outlasts_a_registry_that_fails_for_some_seconds(node):
    with failing_pulls(node, b"503 Service Unavailable", 5):
        assert "pulled" in node.out(PULL)


def test_a_refused_login_is_not_tried_again(node):
    with failing_pulls(node, b"401 Unauthorized", 5) as calls:
        assert "401 Unauthorized" in node.run(PULL, status=1).stdout
    assert len(calls) == CALLS_BEFORE_THE_PULL + 1
