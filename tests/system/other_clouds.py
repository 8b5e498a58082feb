"""What the tests of Azure and Compute Engine share."""

from bootstrap import Node
from spot_node import SpotNode

from testbed.metadata import BY_FIRMWARE

DMI_DIRECTORY = "/sys/class/dmi/id"
LIFECYCLE = "node.kubernetes.io/lifecycle"


class CloudNode(Node):
    """A machine with the firmware of the `cloud`, by which alone nodestrap is to tell where it is."""

    def __init__(self, directory, cloud):
        super().__init__(directory)
        self.cloud = cloud
        for name, value in {**cloud.dmi, "product_uuid": "11111111-1111-1111-1111-111111111111"}.items():
            self.put(f"{DMI_DIRECTORY}/{name}", f"{value}\n")

    def call(self, *args, env=None, **options):
        return super().call(*args, env=BY_FIRMWARE | (env or {}), **options)

    def instance(self, *args, **options):
        return self.ask("facts", *args, **options)[self.cloud.provider]


class WatchedNode(SpotNode):
    """A Node whose agent is on the cloud of the stand-in that it is given."""

    def __init__(self, plane, cloud, directory):
        super().__init__(plane, cloud, directory)
        self.provider = cloud.provider

    def settle(self):
        """Lets the agent hear from every source, and act on that."""
        self.wait("the condition", self.condition)

    def stays_uncordoned(self):
        """Whether the Node is still schedulable once the agent has reported what it knows."""
        self.wait("an Event", self.events)
        return not self.cordoned()
