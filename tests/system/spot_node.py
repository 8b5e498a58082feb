"""A Node whose agent runs below a scratch root with the node's own credentials. No kubelet runs, so an evicted pod
stays, marked for deletion, until `finish` removes it."""

import itertools
import json
import time
import urllib.request
from contextlib import contextmanager

from testbed import BUSYBOX_IMAGE, ControlPlane, spawn_nodestrap

SPOT, REBALANCE = "spot/instance-action", "events/recommendations/rebalance"
MAINTENANCE, LIFECYCLE_STATE = "events/maintenance/scheduled", "autoscaling/target-lifecycle-state"
EXCLUDE = "node.kubernetes.io/exclude-from-external-load-balancers"
PODS = "/api/v1/namespaces/default/pods"
METRICS = "127.0.0.1:9913"
_numbers = itertools.count()


def light_control_plane():
    return ControlPlane(controllers=["disruption", "serviceaccount"])


def after(seconds, form="%Y-%m-%dT%H:%M:%SZ"):
    return time.strftime(form, time.gmtime(time.time() + seconds))


def spot(seconds=120, action="terminate"):
    return {"action": action, "time": after(seconds)}


def maintenance(start, end=7200, state="active"):
    start, end = (after(seconds, "%-d %b %Y %H:%M:%S GMT") for seconds in (start, end))
    return [{"Code": "system-reboot", "State": state, "EventId": "event-1", "NotBefore": start, "NotAfter": end}]


def start_polite_pod(plane, name, node="node1"):
    """A pod that leaves a file on its node once it listens for SIGTERM, and another when that comes."""
    script = f"trap 'touch /out/{name}.stopped; exit' TERM; touch /out/{name}.started; sleep 9999 & wait"
    pod = {"name": "main", "image": BUSYBOX_IMAGE, "command": ["sh", "-c", script]}
    plane.create_pod(
        name,
        node,
        containers=[pod | {"volumeMounts": [{"name": "out", "mountPath": "/out"}]}],
        volumes=[{"name": "out", "hostPath": {"path": "/var/out", "type": "DirectoryOrCreate"}}],
        terminationGracePeriodSeconds=600,
    )


class SpotNode:
    provider = "aws"

    def __init__(self, plane, imds, directory):
        self.plane, self.imds, self.root = plane, imds, directory
        self.name = f"n{next(_numbers)}.example.test"
        self.path = f"/api/v1/nodes/{self.name}"
        self.kubeconfig = directory / "var/lib/kubelet/kubeconfig"
        self.agent = None
        # Without a field to record at its creation, the API server never tracks who sets what on an object.
        plane.create_node(self.name, labels={"kubernetes.io/hostname": self.name})
        plane.node_kubeconfig(self.name, self.kubeconfig)

    @classmethod
    @contextmanager
    def made(cls, *args):
        node = cls(*args)
        try:
            yield node
        finally:
            node.kill()

    def configure(self, settings="", labels="{}", *, diagnose=False):
        """`settings` go in [agent]. The diagnosis is off unless asked for, since no kubelet makes this Node Ready."""
        config = self.root / "etc/nodestrap/config.toml"
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(
            f'cloud.provider = "{self.provider}"\nkubelet.version = "1.34.3"\n'
            f'[node]\nname = "{self.name}"\nlabels = {labels}\n'
            f'[agent]\npoll-interval = "20ms"\nmetrics-listen = "{METRICS}"\n'
            f"diagnose = {json.dumps(diagnose)}\n{settings}\n"
        )

    def spawn(self, *args):
        self.kill()
        self.agent = spawn_nodestrap("agent", "--root", self.root, *args, log=self.root / "agent.log")

    def start(self, settings="", labels="{}"):
        self.configure(settings, labels)
        self.spawn()
        self.wait("its labels", lambda: self.labels()["node.kubernetes.io/lifecycle"])
        self.settle()

    def kill(self):
        if self.agent:
            self.agent.kill()

    def wait(self, what, probe, timeout=60):
        return self.agent.wait_for(what, probe, timeout)

    def wait_log(self, text):
        self.wait(repr(text), lambda: text in self.agent.output())

    def settle(self):
        """Let the agent ask every source that it follows twice more."""
        before = self.metrics_when_served().get(polls := 'polls_total{source="spot"}', 0)
        self.wait("more polls", lambda: self.metrics()[polls] >= before + 25)

    def metrics_when_served(self):
        return self.wait("metrics", self.metrics)

    def metrics(self):
        with urllib.request.urlopen(f"http://{METRICS}/metrics", timeout=10) as reply:
            samples = (line.split() for line in reply.read().decode().splitlines() if not line.startswith("#"))
            return {name.removeprefix("nodestrap_agent_"): int(value) for name, value in samples}

    def get(self):
        return self.plane.node(self.name)

    def labels(self):
        return self.get()["metadata"].get("labels", {})

    def cordoned(self):
        return self.get()["spec"].get("unschedulable", False)

    def wait_cordon(self, wanted=True):
        self.wait("a cordon" if wanted else "the cordon to be lifted", lambda: self.cordoned() == wanted)

    def condition(self):
        (found,) = (item for item in self.get()["status"]["conditions"] if item["type"] == "InterruptionNotice")
        return found

    def wait_condition(self, reason):
        return self.wait(reason, lambda: (found := self.condition())["reason"] == reason and found)

    def events(self):
        found = self.plane.admin.get(f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={self.name}")
        return sorted((event["type"], event["reason"]) for event in found["items"])

    def notices(self):
        return json.loads((self.root / "run/nodestrap/notices.json").read_text())

    def pod(self, name, grace=30, *, held=False, **options):
        """A running pod, which a disruption budget protects if it is `held`. Returns its full name."""
        name = f"{name}-{self.name.partition('.')[0]}"
        self.plane.create_pod(name, self.name, fake_ready=True, terminationGracePeriodSeconds=grace, **options)
        if held:
            self.hold(name)
        return name

    def hold(self, pod, budget=None):
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": pod}}}
        budgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
        self.plane.admin.post(budgets, {"metadata": {"name": budget or pod}, "spec": spec})

    def release(self, pod):
        self.plane.admin.delete(f"/apis/policy/v1/namespaces/default/poddisruptionbudgets/{pod}")

    def grace(self, pod):
        """The grace period with which the pod was told to go, or None."""
        return self.plane.pod(pod)["metadata"].get("deletionGracePeriodSeconds")

    def wait_evicted(self, pod):
        return self.wait(f"{pod} to be told to go", lambda: self.grace(pod))

    def finish(self, pod):
        self.plane.admin.delete(f"{PODS}/{pod}", {"gracePeriodSeconds": 0})
