"""Each part of the agent's work fails alone. The API server is real; a front before it makes what it cannot."""

import json
from collections import Counter
from contextlib import contextmanager

import pytest
import yaml
from api_front import api_front
from spot_node import EXCLUDE, MAINTENANCE, SPOT, SpotNode, light_control_plane, maintenance, spot
from webhook import admission

from testbed import kubeconfig, nodestrap, wait_for

LIFECYCLE = "node.kubernetes.io/lifecycle"
POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"


@pytest.fixture(scope="module")
def plane():
    with light_control_plane() as plane:
        yield plane


@pytest.fixture
def node(plane, imds, tmp_path):
    with SpotNode.made(plane, imds, tmp_path) as node:
        yield node


@contextmanager
def intercepted(node, intercept):
    """The agent's requests go to `intercept`, and to the API server if that returns None."""
    upstream = node.plane.client(node.plane.node_cert(node.name))

    def answer(request):
        return intercept(request) or upstream.request(request.method, request.target, request.body)

    with api_front(node.plane.ca, answer) as front:
        kubeconfig(front.url, node.plane.ca, "any-token", node.kubeconfig)
        yield front


@contextmanager
def forbidden_on(node, field, key):
    """An admission policy keeps a key out of the Node's `labels` or `annotations`."""
    admin, name = node.plane.admin, {"metadata": {"name": node.name}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule | {"resourceNames": [node.name]}]},
        "validations": [{"expression": f"!has(object.metadata.{field}) || !('{key}' in object.metadata.{field})"}],
    }
    admin.post(f"{POLICIES}ies", name | {"spec": policy})
    admin.post(f"{POLICIES}ybindings", name | {"spec": {"policyName": node.name, "validationActions": ["Deny"]}})
    probe = {"metadata": {field: {key: "x"}}}
    wait_for("the policy", lambda: admin.request("PATCH", f"{node.path}?dryRun=All", probe)[0] == 422)
    yield
    admin.delete(f"{POLICIES}ybindings/{node.name}")


def test_a_refused_label_holds_back_neither_the_cordon_nor_other_labels(node, imds):
    pod = node.pod("web")
    with forbidden_on(node, "labels", "banned"):
        node.start(labels='{ banned = "1", team = "a" }')
        imds.items[SPOT] = spot()
        node.wait_evicted(pod)
        assert node.cordoned()
        node.wait("the other labels", lambda: {EXCLUDE, "team"} <= node.labels().keys())
        del imds.items[SPOT]
        node.wait_cordon(False)
    assert "banned" not in node.labels() and "the label banned" in node.agent.output()


def test_a_refused_annotation_does_not_hold_back_the_cordon(node, imds):
    with forbidden_on(node, "annotations", "nodestrap/cordoned-for"):
        imds.items[SPOT] = spot()
        node.start()
        node.wait_cordon()
        node.wait_log("kubectl uncordon")


def test_refused_events_hold_back_neither_the_condition_nor_the_drain(node, imds):
    pod = node.pod("web")
    with intercepted(node, lambda request: request.path.endswith("/events") and (403, {"message": "no Events"})):
        node.start()
        imds.items[SPOT] = spot()
        assert node.wait_condition("SpotInterruption")["status"] == "True"
        node.wait_evicted(pod)
        node.wait_log("no Events")


def test_a_refused_condition_does_not_hold_back_events(node, imds):
    with intercepted(node, lambda request: request.path.endswith("/status") and (403, {"message": "no"})):
        imds.items[SPOT] = spot()
        node.start()
        node.wait("both", lambda: node.events() == [("Normal", "Drained"), ("Warning", "SpotInterruption")])


def throttle(seconds):
    return 429, {"message": "too many requests"}, {"Retry-After": seconds}


def test_each_job_obeys_retry_after(node, plane, imds):
    """The Node is cordoned already, so that the drain starts at once."""
    plane.admin.patch(node.path, {"spec": {"unschedulable": True}})
    with intercepted(node, lambda _: SPOT in imds.items and throttle(200)) as front:
        node.start()
        node.wait_condition("NoNotice")
        node.settle()
        front.requests.clear()
        imds.items[SPOT] = spot(600)
        for _ in range(7):  # longer than any job's own pause
            node.settle()
    asked = Counter(request.path for request in front.requests)
    assert asked == {node.path: 2, "/api/v1/pods": 1, "/api/v1/namespaces/default/events": 1}


def test_retry_after_is_cut_short_by_a_near_deadline(node, imds):
    pod, refused = node.pod("web"), set()

    def throttle_each_path_once(request):
        if SPOT in imds.items and request.path not in refused:
            refused.add(request.path)
            return throttle(200)
        return None

    with intercepted(node, throttle_each_path_once):
        node.start("delete-at-deadline = false")
        imds.items[SPOT] = spot(1)
        node.wait_evicted(pod)
        node.wait_cordon()


def test_a_list_past_the_limit_for_one_reply_is_read_in_pages_without_finished_pods(node, imds):
    def page(names, token):
        padding = {"a": "x" * 140_000}
        pods = [{"metadata": {"name": n, "namespace": "big", "uid": n, "annotations": padding}} for n in names]
        return 200, {"metadata": {"continue": token}, "items": pods}

    def answer(request):
        if request.path == "/api/v1/pods":
            if len(lists()) > 2:
                return throttle(200)  # one reading of so long a list is enough
            return page(names[250:], "") if "continue" in request.query else page(names[:250], "more")
        return request.path.endswith("/eviction") and (201, {})

    def lists():
        return [request.query for request in front.requests if request.path == "/api/v1/pods"]

    names = [f"pod-{index}" for index in range(255)]
    with intercepted(node, answer) as front:
        node.start()
        imds.items[SPOT] = spot(600)
        node.wait("the evictions", lambda: node.metrics()["evictions_total"] == len(names))
        node.kill()
    first, second = lists()[:2]
    assert first["fieldSelector"].endswith(",status.phase!=Succeeded,status.phase!=Failed") and "limit" in first
    assert "resourceVersion" not in second  # which the API server refuses beside a token


def test_a_pod_that_comes_back_is_left_and_other_late_pods_go(node, imds):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
    like_first = {"metadata": {"ownerReferences": [owner]}, "tolerations": [{"operator": "Exists"}]}
    first = node.pod("web-1", **like_first)
    imds.items[SPOT] = spot(600)
    node.start()
    node.wait_evicted(first)
    successor, late = node.pod("web-2", **like_first), node.pod("late")
    node.finish(first)
    node.wait_evicted(late)
    node.finish(late)
    node.wait_log(f"drained {node.name}")
    assert node.grace(successor) is None and f"leaving default/{successor}" in node.agent.output()


def test_a_pod_whose_eviction_is_answered_with_403_is_deleted_at_the_deadline(node, plane, imds):
    pod = node.pod("web", 10)
    with admission(plane, "pods/eviction", "CREATE", lambda _: 403):
        node.start()
        imds.items[SPOT] = spot(18)
        assert 1 <= node.wait_evicted(pod) <= 10
    node.wait_log(f"deleted default/{pod}")
    assert "answered 403" in node.agent.output()


def test_a_pod_in_a_namespace_that_is_being_deleted_stops_before_the_deadline(node, plane, imds):
    """The API server refuses every eviction there, with 403."""
    namespace = "/api/v1/namespaces/ending"
    plane.admin.post("/api/v1/namespaces", {"metadata": {"name": "ending"}})
    spec = {"nodeName": node.name, "containers": [{"name": "a", "image": "a"}], "terminationGracePeriodSeconds": 600}
    wait_for(
        "a service account", lambda: plane.admin.post(f"{namespace}/pods", {"metadata": {"name": "a"}, "spec": spec})
    )
    plane.admin.delete(namespace)
    imds.items[SPOT] = spot(30)
    node.start()
    node.wait_log("deleted ending/a")
    assert plane.admin.get(f"{namespace}/pods/a")["metadata"]["deletionGracePeriodSeconds"] <= 25


@pytest.mark.parametrize("is_applied", [True, False])
def test_an_optional_metadata_item_that_fails_does_not_stop_the_agent(node, imds, is_applied):
    node.configure(labels='{ zone = "{zone-id}" }')
    if is_applied:
        nodestrap("apply", "--root", node.root)
    for item in ("placement/availability-zone-id", "dynamic/instance-identity/document"):
        imds.fail(item, 500)
    imds.items[MAINTENANCE] = [{"Code": "instance-stop", "EventId": "no-start"}, *maintenance(600)]
    node.spawn()
    node.wait_cordon()
    assert node.labels().get("zone") == ("use1-az4" if is_applied else None)


def kubelet_unit(node, lines):
    (path := node.root / "etc/systemd/system/kubelet.service").parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"[Service]\n{lines}\n")


def test_a_lifecycle_label_on_kubelets_command_line_is_not_overwritten(node, plane):
    kubelet_unit(node, f"ExecStart=/usr/bin/kubelet --node-labels={LIFECYCLE}=normal")
    plane.admin.patch(node.path, {"metadata": {"labels": {LIFECYCLE: "normal"}}})
    node.start(labels='{ team = "a" }')
    node.wait("its other label", lambda: "team" in node.labels())
    assert node.labels()[LIFECYCLE] == "normal"


def test_a_credential_plugin_gets_kubelets_whole_environment(node, plane, imds):
    version, cert = "client.authentication.k8s.io/v1", plane.node_cert(node.name)
    status = {"clientCertificateData": cert.pem, "clientKeyData": cert.key_pem}
    (reply := node.root / "reply").write_text(json.dumps({"apiVersion": version, "status": status}))
    (plugin := node.root / "plugins/login").parent.mkdir()
    plugin.write_text(f'#!/bin/sh\n[ "$A $B $C $D" = "config unit file default" ] && cat {reply}\n')
    plugin.chmod(0o755)
    (node.root / "kubelet.env").write_text("C=file\n")
    kubelet_unit(
        node, "Environment=B=unit PATH=/plugins:/usr/bin\nEnvironmentFile=/kubelet.env\nExecStart=/usr/bin/kubelet"
    )
    exec_ = {"apiVersion": version, "command": "login", "interactiveMode": "Never"}
    file = yaml.safe_load(node.kubeconfig.read_text())
    file["users"][0]["user"] = {"exec": exec_}
    (node.root / "ready.kubeconfig").write_text(yaml.safe_dump(file))
    node.configure()
    settings = ["cluster.kubeconfig=/ready.kubeconfig", "kubelet.environment.A=config", "environment.default.D=default"]
    settings = [f"--set={setting}" for setting in settings]
    nodestrap("apply", "--root", node.root, *settings)

    imds.items[SPOT] = spot()
    node.spawn()
    node.wait_cordon()

    def doctor():
        return nodestrap("doctor", "--root", node.root, *settings, status=None).stdout

    assert "exec-failed" not in doctor()
    (node.root / "kubelet.env").write_text("C=other\n")
    assert "exec-failed" in doctor()
