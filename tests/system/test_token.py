"""`token`, against botocore's signer and endpoint rules."""

import base64
import json
from datetime import datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import botocore.session
import pytest
from bootstrap import eks
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.loaders import Loader
from botocore.regions import EndpointResolver

from testbed import nodestrap
from testbed.imds import CREDENTIALS

FROM_ROLE = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


def token(*args, **options):
    """The ExecCredential, and the URL and query in it."""
    credential = json.loads(nodestrap("token", *args, **options).stdout)
    prefix, _, packed = credential["status"]["token"].partition(".")
    assert prefix == "k8s-aws-v1" and not set(packed) & set("=+/")
    url = urlsplit(base64.urlsafe_b64decode(packed + "==").decode())
    return credential, url, dict(parse_qsl(url.query))


def signed_by_botocore(host, region, cluster, credentials, date):
    url = f"https://{host}/?Action=GetCallerIdentity&Version=2011-06-15"
    request = AWSRequest("GET", url, headers={"x-k8s-aws-id": cluster})
    signer = SigV4QueryAuth(credentials, "sts", region, expires=60)
    request.context["timestamp"] = date  # add_auth would read the clock
    signer._modify_request_before_signing(request)
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    return dict(parse_qsl(urlsplit(request.url).query)) | {"X-Amz-Signature": signature}


@pytest.mark.parametrize("session", [None, "a+b/c=="])
@pytest.mark.parametrize("region", ["eu-west-1", "cn-northwest-1", "us-gov-west-1", "us-iso-east-1", "us-isob-east-1"])
def test_the_token_is_what_botocore_signs(region, session):
    env = {"AWS_SECRET_ACCESS_KEY": "se/cr+et", "AWS_SESSION_TOKEN": session}
    credential, url, query = token("--cluster-name", "demo_1", "--region", region, env=env)
    host = EndpointResolver(Loader().load_data("endpoints")).construct_endpoint("sts", region)["hostname"]
    assert (url.scheme, url.netloc, url.path) == ("https", host, "/")
    keys = Credentials("testing", "se/cr+et", session)
    assert query == signed_by_botocore(host, region, "demo_1", keys, query["X-Amz-Date"])
    expires = datetime.fromisoformat(credential["status"]["expirationTimestamp"])
    assert abs(expires - datetime.fromisoformat(query["X-Amz-Date"]) - timedelta(minutes=14)) < timedelta(seconds=50)


@pytest.mark.parametrize(
    ("region", "settings"),
    [
        ("us-east-1", {"AWS_USE_FIPS_ENDPOINT": "true"}),
        ("us-gov-west-1", {"AWS_USE_FIPS_ENDPOINT": "TRUE"}),
        ("eu-west-1", {"AWS_USE_DUALSTACK_ENDPOINT": "true"}),
        ("eu-west-1", {"AWS_ENDPOINT_URL_STS": "https://sts.eu-west-2.amazonaws.com"}),
    ],
)
def test_the_token_is_for_the_endpoint_that_botocore_chooses(region, settings, monkeypatch):
    _, url, query = token("--cluster-name", "demo", "--region", region, env=settings)
    # botocore only signs here, and sends nothing.
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    client = botocore.session.get_session().create_client("sts", region_name=region)
    assert url.netloc == urlsplit(client.generate_presigned_url("get_caller_identity")).netloc
    keys = Credentials("testing", "testing")
    assert query == signed_by_botocore(url.netloc, region, "demo", keys, query["X-Amz-Date"])


def test_name_region_and_credentials_come_from_the_instance(imds, tmp_path):
    imds.user_data, imds.items["placement/region"] = eks(), "cn-north-1"
    _, url, query = token("--root", tmp_path, env=FROM_ROLE)
    keys = Credentials(*(CREDENTIALS[name] for name in ("AccessKeyId", "SecretAccessKey", "Token")))
    assert url.netloc == "sts.cn-north-1.amazonaws.com.cn"
    assert query == signed_by_botocore(url.netloc, "cn-north-1", "demo", keys, query["X-Amz-Date"])


@pytest.mark.parametrize(("asked", "version"), [(None, "v1beta1"), ("v1", "v1")])
def test_the_credential_has_the_version_that_the_client_asks_for(asked, version):
    info = asked and json.dumps({"kind": "ExecCredential", "apiVersion": f"client.authentication.k8s.io/{asked}"})
    credential, *_ = token("--cluster-name", "a", env={"KUBERNETES_EXEC_INFO": info, "AWS_REGION": "us-east-2"})
    assert (credential["kind"], credential["apiVersion"]) == (
        "ExecCredential",
        f"client.authentication.k8s.io/{version}",
    )


def test_an_instance_without_a_role_is_told_so(imds):
    del imds.items["iam/security-credentials/node"]
    result = nodestrap("token", "--cluster-name", "a", env=FROM_ROLE, status=1)
    assert result.stdout == "" and "give the instance a role" in result.stderr


def test_without_a_cluster_s_name_it_asks_for_one(imds, tmp_path):
    assert "--cluster-name" in nodestrap("token", "--root", tmp_path, status=2).stderr
