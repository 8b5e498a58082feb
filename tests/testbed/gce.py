"""A stand-in for Compute Engine's metadata server. By default it is a Spot VM in a managed instance group."""

import time
import zlib
from collections.abc import Mapping
from typing import Any, ClassVar

from .metadata import MetadataService, Reply, Request

ROOT = "/computeMetadata/v1/"
FLAVOR = {"Metadata-Flavor": "Google"}
NO_MAINTENANCE = {"error": "no notifications have been received yet, try again later"}


class GceMetadata(MetadataService):
    provider = "gce"
    dmi: ClassVar[Mapping[str, str]] = {"product_name": "Google Compute Engine", "sys_vendor": "Google"}
    node_name = "web-x7k2"
    provider_id = "gce://my-proj/us-central1-a/web-x7k2"
    spot_labels: ClassVar[Mapping[str, str]] = {
        "cloud.google.com/gke-spot": "true",
        "cloud.google.com/gke-provisioning": "spot",
    }

    def __init__(self) -> None:
        super().__init__()
        self.keys: dict[str, Any] = {
            "instance/id": "12345678901234567891",
            "instance/name": "web-x7k2",
            "instance/hostname": "web-x7k2.us-central1-a.c.my-proj.internal",
            "instance/machine-type": "projects/123/machineTypes/e2-medium",
            "instance/zone": "projects/123/zones/us-central1-a",
            "instance/network-interfaces/0/ip": "10.0.2.15",
            "instance/scheduling/preemptible": "TRUE",
            "instance/scheduling/on-host-maintenance": "TERMINATE",
            "instance/preempted": "FALSE",
            "instance/maintenance-event": "NONE",
            "project/project-id": "my-proj",
        }

    def set_user_data(self, data: bytes) -> None:
        self.keys["instance/attributes/user-data"] = data

    def preempt(self, seconds: int = 30) -> None:
        self.keys["instance/preempted"] = "TRUE"

    def withdraw(self) -> None:
        self.keys |= {"instance/preempted": "FALSE", "instance/maintenance-event": "NONE"}
        self.keys.pop("instance/upcoming-maintenance", None)
        self.keys.pop("instance/shutdown-details/", None)

    def replace_machine(self) -> None:
        self.keys["instance/id"] = str(int(self.keys["instance/id"]) + 1)
        self.withdraw()

    def answer(self, request: Request) -> Reply:
        if request.headers.get("metadata-flavor") != "Google" or "x-forwarded-for" in request.headers:
            return Reply(403, "Missing Metadata-Flavor:Google header.", FLAVOR)
        if request.method != "GET":
            return Reply(405, "", FLAVOR)
        key = request.path.removeprefix(ROOT)
        if request.query.get("wait_for_change") == "true":
            self._await_change(key, request.query.get("last_etag", self._etag(key)), request.query.get("timeout_sec"))
        if key in self.keys:
            return Reply(200, self.keys[key], FLAVOR | {"ETag": self._etag(key)})
        if key == "instance/upcoming-maintenance":
            return Reply(503, NO_MAINTENANCE, FLAVOR)
        return Reply(301 if f"{key}/" in self.keys else 404, "<html>Error</html>", FLAVOR)

    def _etag(self, key: str) -> str:
        return f"{zlib.crc32(repr(self.keys.get(key)).encode()):016x}"

    def _await_change(self, key: str, etag: str, timeout: str | None) -> None:
        deadline = time.monotonic() + float(timeout or "inf")
        while self._etag(key) == etag and time.monotonic() < deadline and not self.stopped.wait(0.005):
            pass
