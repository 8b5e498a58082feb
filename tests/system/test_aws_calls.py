"""Calls to AWS's APIs: how they ask, how long they wait, and which settings they obey."""

import json
import time
from itertools import pairwise

import pytest
from bootstrap import EKS_CLUSTER, Node, eks, node_config

from testbed import REPOSITORY, run
from testbed.aws_api import AwsApi
from testbed.imds import INSTANCE_ID

NAME = "ip-10-0-2-15.ec2.internal"
ELSEWHERE = "http://127.0.0.1:9"
FROM_ROLE = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.fixture
def node(tmp_path, imds):
    return Node(tmp_path)


@pytest.fixture
def ec2():
    with AwsApi() as api:
        api.instances[INSTANCE_ID] = None
        api.private_dns_name = NAME
        yield api


def needs_name(**variables):
    """A NodeConfig whose node has to ask EC2 for its name."""
    return node_config(cluster=EKS_CLUSTER, instance={"environment": {"default": variables}})


def test_a_node_asks_for_itself_by_id_until_ec2_knows_it(node, ec2):
    ec2.errors = [(400, "InvalidInstanceID.NotFound")]
    node.call("apply", config=needs_name())
    assert node.flags()["hostname-override"] == NAME
    asked = [{name: call[name] for name in call if name.startswith(("Inst", "Filter", "Max"))} for call in ec2.calls]
    assert asked == [{"InstanceId.1": INSTANCE_ID}] * 2


def test_a_slow_reply_is_used(node, ec2):
    ec2.delay = 8
    node.call("apply", config=needs_name())
    assert (node.flags()["hostname-override"], len(ec2.calls)) == (NAME, 1)


def test_a_reply_is_awaited_no_longer_than_the_timeout(node, ec2):
    ec2.delay = 3
    message = node.refusal("--set", "cloud.api-timeout=500ms", config=needs_name(), status=1)
    assert "no answer within 500ms" in message and "ec2-api-failed" in message


def test_under_throttling_the_pauses_are_long_and_grow(node, ec2):
    ec2.errors = [(503, "RequestLimitExceeded")] * 2
    times, answer = [], ec2.answer
    ec2.answer = lambda call: times.append(time.monotonic()) or answer(call)
    node.call("apply", config=needs_name())
    pauses = [later - earlier for earlier, later in pairwise(times)]
    assert len(pauses) == 2 and pauses[0] >= 1 and pauses[1] >= 2, pauses


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL"])
def test_the_config_s_endpoint_wins_over_the_process_s(node, ec2, variable):
    node.call("apply", config=needs_name(**{variable: ec2.url}), env={"AWS_ENDPOINT_URL": ELSEWHERE})
    assert node.flags()["hostname-override"] == NAME


def test_the_config_s_access_key_signs_the_call(node, ec2):
    node.call("apply", config=needs_name(AWS_ACCESS_KEY_ID="INCONFIG", AWS_SECRET_ACCESS_KEY="s3cr3t-of-the-config"))
    assert ec2.access_keys == ["INCONFIG"]


def test_the_config_s_profile_gives_the_key(node, ec2, tmp_path):
    (tmp_path / "keys").write_text("[blue]\naws_access_key_id = INPROFILE\naws_secret_access_key = s3cr3t\n")
    config = needs_name(AWS_PROFILE="blue", AWS_SHARED_CREDENTIALS_FILE=f"{tmp_path}/keys")
    node.call("apply", config=config, env=FROM_ROLE)
    assert ec2.access_keys == ["INPROFILE"]


def test_the_config_s_web_identity_is_traded_for_a_key(node, ec2, imds, tmp_path):
    """The stand-in for the metadata service plays STS here."""
    reply = """<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
        <AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>s3cr3t</SecretAccessKey><SessionToken>t</SessionToken>
        <Expiration>2099-01-01T00:00:00Z</Expiration>
        </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""
    imds.fail("/", body=reply)
    (tmp_path / "identity").write_text("a.b.c")
    config = needs_name(AWS_WEB_IDENTITY_TOKEN_FILE=f"{tmp_path}/identity", AWS_ROLE_ARN="arn:aws:iam::1:role/node")
    node.call("apply", config=config, env=FROM_ROLE | {"AWS_ENDPOINT_URL_STS": imds.url})
    assert ec2.access_keys == ["ASSUMED"]


def test_the_config_s_ca_bundle_makes_a_private_endpoint_trusted(node, ca):
    with AwsApi(ca.issue("ec2", sans=["127.0.0.1"])) as ec2:
        ec2.instances[INSTANCE_ID], ec2.private_dns_name = None, NAME
        untrusting = needs_name(AWS_ENDPOINT_URL_EC2=ec2.url)
        node.refusal("--set", "cloud.api-timeout=400ms", config=untrusting, status=1)
        assert ec2.calls == []
        node.call("apply", config=needs_name(AWS_ENDPOINT_URL_EC2=ec2.url, AWS_CA_BUNDLE=str(ca.path)))
    assert node.flags()["hostname-override"] == NAME


@pytest.mark.parametrize(("instance_type", "pods"), [("g4ad.xlarge", 8), ("a1.large", 29), ("dl1.24xlarge", 737)])
def test_a_type_that_aws_has_stopped_listing_needs_no_call(node, imds, ec2, instance_type, pods):
    imds.items["instance-type"] = instance_type
    node.call("apply", config=eks())
    assert (node.kubelet_config()["maxPods"], ec2.calls) == (pods, [])


def test_renewing_the_table_of_interface_limits_drops_no_type():
    def described(name, interfaces):
        card = {"NetworkCardIndex": 0, "MaximumNetworkInterfaces": interfaces}
        network = {"DefaultNetworkCardIndex": 0, "Ipv4AddressesPerInterface": 7, "NetworkCards": [card]}
        return {"InstanceType": name, "NetworkInfo": network}

    listing = json.dumps({"InstanceTypes": [described("a1.large", 9), described("zz9.large", 2)]})
    renewed = run("python3", REPOSITORY / "packaging/eni-limits.py", input=listing).stdout
    table = (REPOSITORY / "src/cloud/aws/eni-limits.txt").read_text()
    assert renewed == table.replace(" large:3:10", " large:9:7", 1) + "zz9 large:2:7\n"
