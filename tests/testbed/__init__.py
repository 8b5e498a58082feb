"""Real components and stand-ins to test nodestrap against. Use them under `tests/testbed/run`."""

from .azure import AzureImds
from .container import Container
from .control_plane import ControlPlane
from .gce import GceMetadata
from .guest import Guest
from .imds import Imds, simulate
from .kube import Kube
from .machine import Machine
from .mirror import Mirror
from .moto import Moto
from .paths import BINARY, BUSYBOX_ARCHIVE, BUSYBOX_IMAGE, HOST_FROM_GUEST, KUBELET_ARCHIVE, REPOSITORY
from .pki import Cert, kubeconfig
from .process import Process, nodestrap, run, spawn_nodestrap, wait_for, wait_for_port
from .registry import Registry

__all__ = [
    "BINARY",
    "BUSYBOX_ARCHIVE",
    "BUSYBOX_IMAGE",
    "HOST_FROM_GUEST",
    "KUBELET_ARCHIVE",
    "REPOSITORY",
    "AzureImds",
    "Cert",
    "Container",
    "ControlPlane",
    "GceMetadata",
    "Guest",
    "Imds",
    "Kube",
    "Machine",
    "Mirror",
    "Moto",
    "Process",
    "Registry",
    "kubeconfig",
    "nodestrap",
    "run",
    "simulate",
    "spawn_nodestrap",
    "wait_for",
    "wait_for_port",
]
