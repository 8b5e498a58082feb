"""moto, a mock of the AWS APIs, where AWS_ENDPOINT_URL points."""

from typing import Any

from .process import Process, Service

PORT = 5000


class Moto(Service):
    url = f"http://127.0.0.1:{PORT}"
    process: Process | None = None

    def start(self) -> None:
        # moto's thousand stock images take seconds to load, and launching works without them.
        self.process = Process(
            "moto_server", "-H", "127.0.0.1", "-p", PORT, env={"MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}
        )
        self.process.wait_for_port(PORT, 90)

    def stop(self) -> None:
        if self.process:
            self.process.kill()

    def client(self, service: str, region: str = "us-east-1") -> Any:
        import boto3  # slow to import, and few tests need it

        return boto3.client(service, endpoint_url=self.url, region_name=region)

    def launch(self, count: int = 1, *, spot: bool = False, **options: Any) -> list[Any]:
        """Start instances and return their descriptions. `options` go to RunInstances."""
        request = {"ImageId": "ami-0123456789abcdef0", "InstanceType": "m5.large", "MinCount": count, "MaxCount": count}
        if spot:
            request["InstanceMarketOptions"] = {"MarketType": "spot"}
        return list(self.client("ec2").run_instances(**request | options)["Instances"])
