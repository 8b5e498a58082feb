"""Facts from the metadata service and the EC2 API, their failures, and replaying them."""

import json
import socket
import threading
from socketserver import ThreadingTCPServer

import pytest
from bootstrap import CLUSTER, EKS_CLUSTER, Node, eks, node_config
from scratch_node import DROP_IN

from testbed import Moto
from testbed import imds as stand_in
from testbed.imds import DOCUMENT, INSTANCE_ID, MAC

LIFECYCLE = "node.kubernetes.io/lifecycle"
BRIEF = ["--set", "cloud.timeout=3s"]
PATIENT = ["--set", "cloud.timeout=90s"]


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


@pytest.fixture(scope="module")
def ec2():
    with Moto() as moto:
        moto.client("ec2").describe_instances()  # its first answer is slow
        yield moto


@pytest.fixture
def trap():
    """An address that nothing should connect to."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(BlockingIOError):
            server.accept()


def test_facts_are_what_metadata_says_under_one_token(node, imds):
    imds.items["instance-life-cycle"] = "capacity-block"
    facts = node.ask("facts")
    assert {name: value for name, value in facts["aws"].items() if value} == {
        "ami-id": "ami-0123456789abcdef0",
        "arch": "amd64",
        "instance-id": INSTANCE_ID,
        "instance-type": "m5.large",
        "lifecycle": "capacity-block",
        "local-hostname": "ip-10-0-2-15.ec2.internal",
        "local-ipv4": "10.0.2.15",
        "region": "us-east-1",
        "zone": "us-east-1a",
        "zone-id": "use1-az4",
    }
    assert (facts["host"]["hostname"], facts["host"]["kubelet-version"]) == ("node1", "1.34.3")
    assert imds.count("api/token") == 1


def test_a_bootstrap_takes_two_round_trips_and_no_ec2_call(node, imds, trap):
    """No item is answered until all have been asked for, which a client that asks in sequence would never reach."""
    node.put("/etc/nodestrap/config.toml", CLUSTER)
    node.call("plan")
    items = {request.path for request in imds.requests} - {"api/token"}
    answer, asked, all_asked = imds.answer, set(), threading.Event()

    def answer_together(request):
        if request.path != "api/token":
            asked.add(request.path)
            if asked == items:
                all_asked.set()
            if not all_asked.wait(60):
                return 500, ""
        return answer(request)

    imds.answer = answer_together
    imds.requests.clear()
    node.call("apply", env={"AWS_ENDPOINT_URL": trap})
    assert {"user-data", "instance-life-cycle"} <= items == asked
    assert node.labels() == {LIFECYCLE: "spot"}


def test_a_refused_token_is_renewed_once_for_all_items(node, imds):
    imds.fail("api/token", body="stale", times=1)
    assert node.ask("facts")["aws"]["lifecycle"] == "spot"
    assert imds.count("api/token") == 2


PASSING = {
    "500": {"status": 500, "times": 3},
    "503": {"status": 503, "times": 3},
    "429": {"status": 429, "times": 3},
    "reset": {"raw": b"", "times": 3},
    "not HTTP": {"raw": b"\x00\xffgarbage\r\n\r\n", "times": 1},
    "cut short": {"raw": b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\non-", "times": 1},
}


@pytest.mark.parametrize("path", ["api/token", "instance-life-cycle"])
@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried(node, imds, path, fault):
    imds.fail(path, **PASSING[fault])
    node.call("apply", *PATIENT, config="")
    assert node.labels() == {LIFECYCLE: "spot"}
    assert imds.count(path) > PASSING[fault]["times"]


def test_a_request_that_hangs_is_made_again(node, imds):
    imds.fail("instance-life-cycle", hang=True, times=1)
    assert node.ask("facts", *PATIENT)["aws"]["lifecycle"] == "spot"


LASTING = {
    "busy": ("instance-life-cycle", {"status": 503}, "instance-life-cycle got 503"),
    "user data busy": ("user-data", {"status": 500}, "user-data got 500"),
    "switched off": ("api/token", {"status": 403}, "--http-endpoint enabled"),
    "version 1 only": ("api/token", {"status": 404}, "IMDSv2 token got 404"),
    "redirect": ("instance-life-cycle", {"status": 302}, "302"),
    "web page": ("instance-life-cycle", {"body": "<html>Sign in</html>"}, "instance-life-cycle is garbled"),
    "empty": ("instance-life-cycle", {"body": ""}, "instance-life-cycle is garbled"),
    "binary": ("instance-id", {"body": b"\xff\xfe"}, "instance-id is garbled"),
    "two labels": ("instance-life-cycle", {"body": "spot,admin=true"}, "garbled"),
    "address": ("local-ipv4", {"body": "10.0.2"}, "garbled"),
    "identity": (DOCUMENT, {"body": "{"}, "identity document is garbled"),
    "absent": ("placement/region", {"status": 404}, "placement/region is missing"),
}


@pytest.mark.parametrize("fault", LASTING)
def test_a_lasting_fault_exits_1_with_its_cause_and_changes_nothing(node, imds, fault):
    path, options, cause = LASTING[fault]
    imds.fail(path, **options)
    deadline = BRIEF if options.get("status", 200) >= 500 else PATIENT  # the others are not tried again
    assert cause in node.refusal(*deadline, "--set", "node.name=a", status=1)
    assert all("x-aws-ec2-metadata-token" in request.headers for request in imds.requests if request.method == "GET")


def test_unreachable_metadata_exits_1_with_the_address_and_the_cause(node):
    message = node.refusal(*BRIEF, config="", status=1)
    assert "127.0.0.1:1338" in message and "refused" in message


def test_a_token_that_never_arrives_is_blamed_on_the_hop_limit(node, imds):
    imds.fail("api/token", hang=True)
    assert "hop-limit" in node.refusal("--set", "cloud.timeout=4s", config="", status=1)


def test_metadata_that_is_switched_off_is_not_asked_and_not_guessed(node, imds):
    off = {"AWS_EC2_METADATA_DISABLED": "True"}
    assert "AWS_EC2_METADATA_DISABLED" in node.refusal(config="cloud.provider = 'aws'", env=off, status=1)
    assert imds.requests == []


def test_without_a_provider_a_node_joins_with_no_metadata(node, imds):
    node.call("apply", "--set", "cloud.provider=none", config=CLUSTER)
    assert node.flags()["hostname-override"] == "node1"
    assert not {"node-labels", "provider-id"} & node.flags().keys()
    assert "not on AWS" in node.refusal("--set", "cloud.provider=none", config="node.name = '{instance-id}'")
    assert imds.requests == []


@pytest.fixture
def second_address(imds):
    """Serves the stand-in at another address of this machine, and gives the variable that points there."""
    servers = []

    def serve(family, host):
        server = type("Server", (ThreadingTCPServer,), {"address_family": family, "daemon_threads": True})
        server.request_queue_size, server.imds = 128, imds
        servers.append(server((host, 0), stand_in._Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://[{host}]:{servers[-1].server_address[1]}/"}

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def test_an_ipv6_endpoint_serves_facts_and_credentials(node, second_address):
    env = second_address(socket.AF_INET6, "::1") | {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    assert node.ask("facts", env=env)["aws"]["instance-id"] == INSTANCE_ID
    assert node.ask("token", "--cluster-name", "demo", env=env)["kind"] == "ExecCredential"


def test_proxy_variables_never_apply_to_metadata(node, second_address, trap):
    # Loopback is exempt from proxies anyway; written as a mapped address, it is not recognised as such.
    env = second_address(socket.AF_INET6, "::ffff:127.0.0.1")
    env |= {name: trap for name in ("http_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")}
    env |= {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    assert node.ask("facts", "--set", f"environment.default.HTTP_PROXY={trap}", env=env)["aws"]["lifecycle"] == "spot"
    assert node.ask("token", "--cluster-name", "demo", env=env)["kind"] == "ExecCredential"


@pytest.mark.parametrize("item", ["ipv6", f"network/interfaces/macs/{MAC}/ipv6s"])
def test_an_ipv6_only_instance_registers_its_first_address(node, imds, item):
    del imds.items["local-ipv4"]
    imds.items[item] = "2001:db8::15\n2001:db8::16"
    node.call("apply", config=f"{CLUSTER}service-cidr = 'fd00:96::/108'")
    assert node.flags()["node-ip"] == "2001:db8::15"
    assert node.kubelet_config()["clusterDNS"] == ["fd00:96::a"]


@pytest.mark.parametrize("template", ["{local-hostname}", "{hostname}"])
def test_a_host_name_with_several_domains_gives_the_first(node, imds, template):
    imds.items["local-hostname"] = "IP-10-0-0-7.a.example.test. b.example.test"
    node.put("/etc/hostname", "IP-10-0-0-7.a.example.test b.example.test\n")
    node.call("apply", "--set", f"node.name={template}", config=CLUSTER)
    assert node.flags()["hostname-override"] == "ip-10-0-0-7.a.example.test"
    assert node.state()["generations"][-1]["runtime"]["name"] == "ip-10-0-0-7.a.example.test"  # for agent and doctor


def test_recorded_facts_give_the_same_files_on_another_machine_with_no_network(node, imds, trap, tmp_path):
    node.copy_case("kubeadm-1.34-spot")
    config = "node.spot.taints = ['zone={zone}:NoSchedule']"
    (tmp_path / "facts.json").write_text(json.dumps(node.ask("facts", config=config)))
    node.call("apply", config=config)
    laptop = Node(tmp_path / "laptop", kubelet="1.20.0")
    offline = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": trap, "AWS_ENDPOINT_URL": trap}
    laptop.call("apply", "--facts", tmp_path / "facts.json", config=config, env=offline)
    assert laptop.read(DROP_IN) == node.read(DROP_IN)
    assert laptop.flags()["register-with-taints"] == "joined=yes:NoSchedule,zone=us-east-1a:NoSchedule"


@pytest.mark.parametrize("lifecycle", ["spot", "on-demand"])
def test_ec2_gives_the_lifecycle_where_metadata_has_none(node, imds, ec2, lifecycle):
    ec2.launch(spot=lifecycle != "spot")
    imds.items["instance-id"] = ec2.launch(spot=lifecycle == "spot")[0]["InstanceId"]
    del imds.items["instance-life-cycle"]
    node.call("apply", config="")
    assert node.labels() == {LIFECYCLE: lifecycle}


def test_the_private_dns_name_comes_from_ec2_with_the_instance_s_role(node, imds, ec2):
    (instance,) = ec2.launch()
    imds.items |= {"instance-id": instance["InstanceId"], "local-hostname": "a.custom.example.test"}
    imds.user_data = node_config(cluster=EKS_CLUSTER)
    node.call("apply", env={"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None})
    assert node.flags()["hostname-override"] == instance["PrivateDnsName"]
    assert node.labels() == {LIFECYCLE: "spot"}  # metadata's word stands
    assert imds.count("iam/security-credentials/node") >= 1


def test_an_instance_that_ec2_does_not_know_is_never_taken_for_on_demand(node, imds, ec2):
    del imds.items["instance-life-cycle"]
    message = node.refusal("--set", "cloud.api-timeout=4s", config="", status=1)
    assert "ec2-api-failed" in message and INSTANCE_ID in message


@pytest.mark.parametrize(
    ("status", "code", "calls", "cause"),
    [(403, "UnauthorizedOperation", 1, "UnauthorizedOperation: no"), (400, "RequestLimitExceeded", 3, "")],
)
def test_an_ec2_denial_is_final_and_throttling_is_retried(node, imds, status, code, calls, cause):
    """The stand-in plays EC2 here. Once the fault is used up, it answers 401."""
    del imds.items["instance-life-cycle"]
    body = f"<Response><Errors><Error><Code>{code}</Code><Message>no</Message></Error></Errors></Response>"
    imds.fail("/", status, body=body, times=2)
    assert f"DescribeInstances failed: {cause}" in node.refusal(config="", status=1, env={"AWS_ENDPOINT_URL": imds.url})
    assert imds.count("/") == calls


def test_an_instance_type_that_the_table_lacks_is_asked_of_ec2(node, imds):
    cards = "".join(
        f"<item><networkCardIndex>{index}</networkCardIndex>"
        f"<maximumNetworkInterfaces>{count}</maximumNetworkInterfaces></item>"
        for index, count in [(1, 12), (0, 4)]
    )
    reply = f"""<DescribeInstanceTypesResponse><instanceTypeSet><item><networkInfo>
        <maximumNetworkInterfaces>16</maximumNetworkInterfaces><defaultNetworkCardIndex>0</defaultNetworkCardIndex>
        <ipv4AddressesPerInterface>20</ipv4AddressesPerInterface><networkCards>{cards}</networkCards>
        </networkInfo></item></instanceTypeSet></DescribeInstanceTypesResponse>"""
    imds.items["instance-type"] = "z99.large"
    imds.fail("/", body=reply)
    node.call("apply", config=eks(), env={"AWS_ENDPOINT_URL": imds.url})
    config = node.kubelet_config()
    assert (config["maxPods"], config["kubeReserved"]["memory"]) == (4 * 19 + 2, "1113Mi")


def test_an_instance_type_that_nobody_knows_fails_with_a_way_round(node, imds, ec2):
    imds.items["instance-type"] = "z99.large"
    assert "kubelet.config.maxPods" in node.refusal(config=eks(), status=1)
