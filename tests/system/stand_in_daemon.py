"""Stands in for kubelet or containerd, whichever it is installed as. Its arguments or config can ask it to fail."""

import os
import signal
import socket
import sys


def kubelet():
    arguments = " ".join(sys.argv)
    if "=exits" in arguments or os.path.exists("/run/kubelet-cannot-run"):
        sys.exit('E0101 00:00:00.000000 1 run.go:72] "command failed" err="the stand-in was told to exit"')
    if "=late" in arguments:
        signal.alarm(3)
    port = arguments.partition("--healthz-port=")[2].partition(" ")[0] or 10248
    server = socket.create_server(("127.0.0.1", int(port)))
    while True:
        with server.accept()[0] as client:
            client.recv(4096)
            status = b"500 Unwell" if "=unwell" in arguments else b"200 OK"
            client.sendall(b"HTTP/1.1 %b\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok" % status)
        if "=brief" in arguments:
            sys.exit("panic: the stand-in was healthy only once")


def containerd():
    """Answers every gRPC call with an empty message."""
    with open("/etc/containerd/config.toml") as config:
        if "exits" in config.read():
            sys.exit("containerd: failed to load TOML: the stand-in was told to exit")

    def frame(kind, flags, stream, payload=b""):
        return len(payload).to_bytes(3) + bytes([kind, flags]) + stream + payload

    server = socket.create_server("/run/containerd/containerd.sock", family=socket.AF_UNIX)
    while True:
        with server.accept()[0] as client, client.makefile("rb") as reader:
            try:
                reader.read(24)
                client.sendall(frame(4, 0, bytes(4)))
                while len(head := reader.read(9)) == 9:
                    reader.read(int.from_bytes(head[:3]))
                    if head[3:5] == b"\0\1":  # the request's last DATA
                        stream, trailer = head[5:], b"\0\x0bgrpc-status\x010"
                        client.sendall(
                            frame(1, 4, stream, b"\x88") + frame(0, 0, stream, bytes(5)) + frame(1, 5, stream, trailer)
                        )
            except OSError:
                continue


{"kubelet": kubelet, "containerd": containerd}[os.path.basename(sys.argv[0])]()
