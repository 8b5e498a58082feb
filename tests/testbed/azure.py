"""A stand-in for Azure's instance metadata service. By default it is a spot VM in a uniform scale set."""

import base64
import json
import time
import uuid
from collections.abc import Mapping, Sequence
from email.utils import formatdate
from typing import Any, ClassVar

from .metadata import MetadataService, Reply, Request

GROUP = "/subscriptions/AB12CD34-0000-4000-8000-00000000000F/resourceGroups/My-RG/providers/Microsoft.Compute"
GROUP_IN_PROVIDER_ID = (
    "azure:///subscriptions/ab12cd34-0000-4000-8000-00000000000f/resourceGroups/my-rg/providers/Microsoft.Compute"
)
REQUESTS_PER_SECOND = 5


class AzureImds(MetadataService):
    provider = "azure"
    dmi: ClassVar[Mapping[str, str]] = {
        "chassis_asset_tag": "7783-7084-3265-9085-8269-3286-77",
        "sys_vendor": "Microsoft Corporation",
    }
    node_name = "pool00000b"
    provider_id = f"{GROUP_IN_PROVIDER_ID}/virtualMachineScaleSets/pool/virtualMachines/11"
    spot_labels: ClassVar[Mapping[str, str]] = {
        "kubernetes.azure.com/scalesetpriority": "spot",
        "kubernetes.azure.com/priority": "spot",
    }

    def __init__(self) -> None:
        super().__init__()
        self.compute: dict[str, Any] = {
            "azEnvironment": "AzurePublicCloud",
            "customData": "",
            "evictionPolicy": "Deallocate",
            "location": "WestEurope",
            "name": "pool_11",
            "osProfile": {"computerName": "pool00000B"},
            "platformFaultDomain": "0",
            "priority": "Spot",
            "resourceGroupName": "My-RG",
            "resourceId": f"{GROUP}/virtualMachineScaleSets/pool/virtualMachines/11",
            "tagsList": [{"name": "team", "value": "a;b"}],
            "userData": "",
            "virtualMachineScaleSet": {"id": ""},
            "vmId": "0f1e2d3c-0000-4000-8000-0123456789ab",
            "vmScaleSetName": "pool",
            "vmSize": "Standard_D4s_v5",
            "zone": "2",
        }
        ipv4 = {"ipAddress": [{"privateIpAddress": "10.0.2.15", "publicIpAddress": ""}]}
        self.interfaces = [{"ipv4": ipv4, "ipv6": {"ipAddress": []}, "macAddress": "000D3A0A0B0C"}]
        self.events: list[dict[str, Any]] = []
        self.approved: list[str] = []
        self.throttled = 0

    def document(self) -> dict[str, Any]:
        return {"compute": self.compute, "network": {"interface": self.interfaces}}

    def schedule(self, kind: str, seconds: int, resources: Sequence[str] = ()) -> dict[str, Any]:
        event = {
            "EventId": str(uuid.uuid4()),
            "EventType": kind,
            "EventStatus": "Scheduled",
            "ResourceType": "VirtualMachine",
            "Resources": list(resources) or [self.compute["name"]],
            "NotBefore": formatdate(time.time() + seconds, usegmt=True),
            "EventSource": "Platform",
            "DurationInSeconds": -1,
            "Description": "",
        }
        self.events.append(event)
        return event

    def set_user_data(self, data: bytes) -> None:
        self.compute["userData"] = base64.b64encode(data).decode()

    def preempt(self, seconds: int = 30) -> None:
        self.schedule("Preempt", seconds)

    def withdraw(self) -> None:
        self.events = []

    def replace_machine(self) -> None:
        self.compute["vmId"] = str(uuid.uuid4())
        self.withdraw()

    def answer(self, request: Request) -> Reply:
        if request.headers.get("metadata") != "true" or "x-forwarded-for" in request.headers:
            return Reply(400, {"error": "Bad request. Required metadata header not specified"})
        if sum(0 <= request.time - each.time < 1 for each in self.requests[-20:]) > REQUESTS_PER_SECOND:
            self.throttled += 1
            return Reply(429)
        match request.method, request.path, request.query.get("api-version"):
            case "GET", "/metadata/instance", "2021-10-01":
                return Reply(body=self.document())
            case "GET", "/metadata/scheduledevents", "2020-07-01":
                return Reply(body={"DocumentIncarnation": len(self.requests), "Events": self.events})
            case "POST", "/metadata/scheduledevents", "2020-07-01":
                self._start([each["EventId"] for each in json.loads(request.body)["StartRequests"]])
                return Reply()
        return Reply(400, {"error": "Bad request. api-version is invalid", "newest-versions": ["2021-10-01"]})

    def _start(self, ids: Sequence[str]) -> None:
        self.approved += ids
        for event in self.events:
            if event["EventId"] in ids:
                event |= {"EventStatus": "Started", "NotBefore": ""}
