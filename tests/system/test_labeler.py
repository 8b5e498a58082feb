"""The labeler, with the shipped role, against a real API server."""

import itertools
import json
from contextlib import ExitStack

import pytest
from webhook import admission

from testbed import REPOSITORY, ControlPlane, nodestrap, spawn_nodestrap, wait_for
from testbed.aws_api import AwsApi

EXAMPLES = REPOSITORY / "examples/labeler"
SPOT, SCHEDULED = "node-role.kubernetes.io/spot-worker", "node-role.kubernetes.io/scheduled-worker"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controllers=["serviceaccount"]) as plane:
        plane.kubectl("apply", "-f", EXAMPLES / "rbac.yaml")
        cert = plane.ca.issue("nodestrap-labeler")
        plane.kubeconfig(cert, plane.dir / "labeler.kubeconfig")
        wait_for("the role", lambda: plane.client(cert).get("/api/v1/nodes"))
        yield plane


@pytest.fixture(autouse=True)
def no_nodes(plane):
    plane.admin.delete("/api/v1/nodes")


@pytest.fixture
def aws():
    with AwsApi() as aws:
        yield aws


@pytest.fixture
def start(plane):
    with ExitStack() as stack:
        yield lambda: stack.enter_context(spawn_nodestrap("labeler", "--kubeconfig", plane.dir / "labeler.kubeconfig"))


def once(plane, *args, **options):
    return nodestrap("labeler", "--once", "--kubeconfig", plane.dir / "labeler.kubeconfig", *args, **options)


def join(plane, aws, name, lifecycle, zone="us-east-1a", **options):
    instance = f"i-{next(_numbers):017x}"
    aws.instances[instance] = lifecycle
    plane.create_node(name, providerID=f"aws:///{zone}/{instance}", **options)
    return instance


def labels(plane):
    nodes = plane.admin.get("/api/v1/nodes")["items"]
    return {node["metadata"]["name"]: node["metadata"].get("labels", {}) for node in nodes}


def test_against_moto_only_spot_instances_get_the_role(plane, moto):
    instances = {"spot": moto.launch(spot=True)[0]["InstanceId"], "plain": moto.launch()[0]["InstanceId"]}
    for name, instance in (instances | {"unknown": "i-0000000000000dead"}).items():
        plane.create_node(name, providerID=f"aws:///us-east-1a/{instance}")
    once(plane)
    assert labels(plane) == {"spot": {SPOT: "true"}, "plain": {}, "unknown": {}}


def test_ec2_is_believed_over_the_nodes_labels(plane, aws):
    claim = {"node.kubernetes.io/lifecycle": "spot"}
    join(plane, aws, "liar", None, labels=claim | {SPOT: "true", "node-role.kubernetes.io/web": ""})
    join(plane, aws, "scheduled", "scheduled", labels=claim | {SPOT: "true"})
    join(plane, aws, "spot", "spot", labels={SPOT: "false"})
    join(plane, aws, "block", "capacity-block")
    once(plane)
    assert labels(plane) == {
        "liar": claim | {"node-role.kubernetes.io/web": ""},
        "scheduled": claim | {SCHEDULED: "true"},
        "spot": {SPOT: "true"},
        "block": {},
    }
    assert len(aws.calls) == 1


def test_nodes_that_are_not_ec2_instances_are_left_alone(plane, aws):
    ids = {"bare": "", "gce": "gce://project/zone/i-1", "fargate": "aws:///us-east-1a/0a1b/fargate-ip-10-0-0-1"}
    for name, provider in ids.items():
        plane.create_node(name, providerID=provider, labels={SPOT: "true"})
    once(plane)
    assert labels(plane) == dict.fromkeys(ids, {SPOT: "true"}) and aws.calls == []


def test_batches_survive_paging_throttling_and_an_unknown_instance(plane, aws):
    instances = [join(plane, aws, f"n{index}", "spot") for index in range(260)]
    del aws.instances[instances[7]]
    aws.page_size, aws.errors = 150, [(503, "RequestLimitExceeded"), (400, "Throttling")]
    once(plane)
    assert labels(plane) == {f"n{index}": {} if index == 7 else {SPOT: "true"} for index in range(260)}
    assert len(aws.calls) == 2 + 3


def test_each_node_is_asked_about_in_its_own_region_unless_one_is_set(plane, aws):
    join(plane, aws, "east", "spot")
    join(plane, aws, "local-zone", "spot", "us-west-2-lax-1a")
    once(plane)
    once(plane, "--set", "labeler.region=eu-west-1")
    assert [call["region"] for call in aws.calls] == ["us-east-1", "us-west-2", "eu-west-1"]


def test_a_node_whose_region_cannot_be_told_is_reported(plane, aws):
    join(plane, aws, "zoneless", "spot", "")
    assert "labeler.region" in once(plane).stderr
    assert (aws.calls, labels(plane)) == ([], {"zoneless": {}})


def test_missing_rights_and_a_missing_kubeconfig_are_named(plane, aws, tmp_path):
    join(plane, aws, "spot", "spot", labels={SPOT: "true"})
    aws.errors = [(403, "UnauthorizedOperation")]
    assert "DescribeInstances failed: UnauthorizedOperation" in once(plane, status=1).stderr
    assert labels(plane) == {"spot": {SPOT: "true"}}
    assert "/etc/nodestrap/labeler.kubeconfig" in nodestrap("labeler", "--root", tmp_path, status=2).stderr


@pytest.mark.parametrize("code", [404, 409, 422])
def test_a_refused_label_is_reported_and_tried_again(plane, aws, start, code):
    """These are also the answers for a Node that has gone. An admission policy refuses with 422."""
    join(plane, aws, "spot", "spot")
    with admission(plane, "nodes", "UPDATE", lambda _: code):
        assert f"cannot label spot: the API server answered {code}" in once(plane, status=1).stderr
        labeler = start()
        labeler.wait_for("the refusal", lambda: "trying again" in labeler.output())
    labeler.wait_for("the label", lambda: labels(plane) == {"spot": {SPOT: "true"}}, 60)


@pytest.mark.parametrize("left", [{}, {"spot": {}}], ids=["deleted", "replaced"])
def test_a_node_that_goes_before_its_label_is_no_error(plane, aws, left):
    def go(name):
        plane.admin.delete(f"/api/v1/nodes/{name}")
        for successor in left:
            plane.create_node(successor)

    join(plane, aws, "spot", "spot")
    with admission(plane, "nodes", "UPDATE", go):
        assert "labelled" not in once(plane).stderr
    assert labels(plane) == left


def test_it_follows_new_changed_and_replaced_nodes(plane, aws, start):
    def wait(**wanted):
        labeler.wait_for(str(wanted), lambda: labels(plane) == wanted, 60)

    labeler = start()
    plane.create_node("late")
    join(plane, aws, "spot", "spot")
    wait(spot={SPOT: "true"}, late={})
    plane.admin.patch("/api/v1/nodes/spot", {"metadata": {"labels": {SPOT: None}}})
    wait(spot={SPOT: "true"}, late={})
    assert len(aws.calls) == 1

    plane.admin.delete("/api/v1/nodes/spot")
    join(plane, aws, "spot", "scheduled")
    plane.admin.patch("/api/v1/nodes/late", {"spec": {"providerID": "aws:///us-east-1a/i-0abc"}})
    labeler.wait_for("EC2 to be asked", lambda: "EC2 does not know i-0abc yet" in labeler.output())
    aws.instances["i-0abc"] = "spot"
    wait(spot={SCHEDULED: "true"}, late={SPOT: "true"})
    assert labeler.stop() == 0


def test_two_replicas_agree_and_outlast_an_api_outage(plane, aws, start):
    replicas = [start(), start()]
    for index in range(20):
        join(plane, aws, f"n{index}", "spot")
    for replica in replicas:
        replica.wait_for("the labels", lambda: list(labels(plane).values()) == [{SPOT: "true"}] * 20, 60)
        assert "warning" not in replica.output()
    settled = plane.admin.get("/api/v1/nodes")["items"]
    plane.stop_apiserver()
    plane.start_apiserver()
    join(plane, aws, "z", "spot")
    for replica in replicas:
        replica.wait_for("the new Node's label", lambda: labels(plane)["z"] == {SPOT: "true"}, 60)
    assert plane.admin.get("/api/v1/nodes")["items"][:20] == settled


def test_in_a_pod_it_uses_the_deployments_service_account(plane, aws, tmp_path):
    created = plane.kubectl("create", "--dry-run=server", "-ojson", "-f", EXAMPLES / "deployment.yaml")
    deployment = json.loads(created.stdout)
    pod = deployment["spec"]["template"]["spec"]
    token = plane.kubectl("create", "token", "-n", deployment["metadata"]["namespace"], pod["serviceAccountName"])
    account = tmp_path / "var/run/secrets/kubernetes.io/serviceaccount"
    account.mkdir(parents=True)
    (account / "token").write_text(token.stdout)
    (account / "ca.crt").write_text(plane.ca.pem)
    join(plane, aws, "spot", "spot")
    service = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"}
    nodestrap(*pod["containers"][0]["args"], "--once", "--root", tmp_path, env=service)
    assert labels(plane) == {"spot": {SPOT: "true"}}


def test_a_bare_instance_id_is_a_provider_id(plane, aws):
    aws.instances["i-0123456789abcdef0"] = "spot"
    plane.create_node("bare", providerID="i-0123456789abcdef0")
    once(plane, "--set", "labeler.region=eu-west-1")
    assert labels(plane) == {"bare": {SPOT: "true"}}


def test_one_round_ends_on_sigterm_and_says_that_it_is_not_done(plane, aws):
    join(plane, aws, "spot", "spot")
    aws.errors = [(503, "RequestLimitExceeded")] * 1000
    with spawn_nodestrap("labeler", "--once", "--kubeconfig", plane.dir / "labeler.kubeconfig") as labeler:
        labeler.wait_for("a call to EC2", lambda: aws.calls)
        assert labeler.stop() == 1 and "stopped before" in labeler.output()


def test_nodes_on_other_clouds_are_taken_at_their_word_only_if_that_is_asked_for(plane, aws):
    claim, lifecycle = {"node.kubernetes.io/lifecycle": "spot"}, "node.kubernetes.io/lifecycle"
    plane.create_node("azure", labels=claim, providerID="azure:///subscriptions/a")
    plane.create_node("gce", labels=claim, providerID="gce://project/zone/gce")
    plane.create_node("regular", labels={lifecycle: "on-demand", SPOT: "true"}, providerID="gce://project/zone/b")
    plane.create_node("nowhere", labels=claim)
    join(plane, aws, "ec2", None, labels=claim)

    def spot_workers():
        return {name for name, found in labels(plane).items() if SPOT in found}

    once(plane)
    assert spot_workers() == {"regular"}
    # EC2 is still asked about its own, wherever the labeler runs.
    once(plane, "--set", "labeler.trust-lifecycle-label=true", "--set", "cloud.provider=azure")
    assert spot_workers() == {"azure", "gce"} and aws.calls
