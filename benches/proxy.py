"""The health proxy beside nginx and haproxy, all to one mTLS upstream. Run it with `benches/run proxy`.

Each proxy is one thread on one core; wrk and the upstream share another. Single rounds scatter, so the
contestants take turns and each one's best round counts. Whole runs scatter too, so the figures are medians of several,
each with new processes.
"""

import os
import urllib.request
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from measure import Memory, cpu_seconds, hardware, met, table

from testbed import BINARY, Cert, Process, run
from testbed.paths import scratch
from testbed.process import Argument

RUNS = 5
ROUNDS = int(os.environ.get("ROUNDS", 3))
CORES = sorted(os.sched_getaffinity(0))
PROXY_CORE, LOAD_CORE = CORES[0], CORES[-1]
UPSTREAM_PORT, STATUS_PORT = 6443, 6444
PORTS = {"nodestrap": 3990, "nginx": 3991, "haproxy": 3992}
PEERS = ("nginx", "haproxy")
ONE, MANY = "1 connection", "64 connections"
LOADS = {ONE: ["-c1"], MANY: ["-c64"], "A connection per probe, 16 at a time": ["-c16", "-HConnection: close"]}

REPORT = """done = function(summary, latency)
  local e = summary.errors
  print(summary.requests, summary.duration, latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout)
end"""
NGINX = """daemon off; master_process off; pid {pid}; error_log stderr;
events {{ worker_connections 1024; }}
http {{ access_log off; keepalive_requests 1000000000; {servers} }}"""


@dataclass
class Round:
    rate: float
    p99_ms: float
    cpu_us: float
    upstream_per_1000: float


@dataclass
class Run:
    """The best round by load and proxy, and what each proxy holds afterwards."""

    best: dict[str, dict[str, Round]]
    memory: dict[str, Memory]

    def lead(self, load: str) -> float:
        """nodestrap's rate against that of the faster peer."""
        return self.best[load]["nodestrap"].rate / max(self.best[load][peer].rate for peer in PEERS)


def start_nginx(core: int, servers: str) -> Process:
    directory = scratch("nginx")
    (directory / "conf").write_text(NGINX.format(pid=directory / "pid", servers=servers))
    return Process("taskset", "-c", core, "nginx", "-e", "stderr", "-c", directory / "conf")


def start_upstream(ca: Cert) -> Process:
    serving = ca.issue("upstream", sans=["localhost"])
    servers = f"""server {{
        listen 127.0.0.1:{UPSTREAM_PORT} ssl; ssl_protocols TLSv1.3;
        ssl_certificate {serving.path}; ssl_certificate_key {serving.key_path};
        ssl_client_certificate {ca.path}; ssl_verify_client on;
        location = /healthz {{ return 200 ok; }}
    }}
    server {{ listen 127.0.0.1:{STATUS_PORT}; location / {{ stub_status; }} }}"""
    return start_nginx(LOAD_CORE, servers)


def start_nginx_proxy(ca: Cert, client: Cert) -> Process:
    servers = f"""upstream api {{ server 127.0.0.1:{UPSTREAM_PORT}; keepalive 128; keepalive_requests 1000000000; }}
    server {{
        listen 127.0.0.1:{PORTS["nginx"]} backlog=4096;
        location = /healthz {{
            proxy_pass https://api; proxy_http_version 1.1; proxy_set_header Connection "";
            proxy_pass_request_headers off; proxy_ssl_protocols TLSv1.3;
            proxy_ssl_certificate {client.path}; proxy_ssl_certificate_key {client.key_path};
            proxy_ssl_verify on; proxy_ssl_trusted_certificate {ca.path}; proxy_ssl_name localhost;
        }}
    }}"""
    return start_nginx(PROXY_CORE, servers)


def start_haproxy(ca: Cert, client: Cert) -> Process:
    directory = scratch("haproxy")
    (directory / "pair").write_text(client.pem + client.key_pem)
    tls = f"ssl crt {directory}/pair ca-file {ca.path} verify required verifyhost localhost"
    (directory / "conf").write_text(f"""global
        nbthread 1
        maxconn 1024
    listen health
        mode http
        timeout connect 5s
        timeout server 5s
        timeout client 10s
        bind 127.0.0.1:{PORTS["haproxy"]}
        http-request deny unless {{ path /healthz }}
        http-reuse always
        server api 127.0.0.1:{UPSTREAM_PORT} {tls} pool-purge-delay 5m\n""")
    return Process("taskset", "-c", PROXY_CORE, "haproxy", "-db", "-f", directory / "conf")


def start_nodestrap(ca: Cert, client: Cert) -> Process:
    files: list[Argument] = ["--ca-cert", ca.path, "--client-cert", client.path, "--client-key", client.key_path]
    command: list[Argument] = [BINARY, "proxy", "--root", scratch("root"), "--server-name=localhost", *files]
    return Process("taskset", "-c", PROXY_CORE, *command)


def upstream_requests() -> int:
    with urllib.request.urlopen(f"http://127.0.0.1:{STATUS_PORT}/") as reply:
        return int(reply.read().splitlines()[2].split()[2])


def one_round(name: str, proxy: Process, flags: list[str], script: Path) -> Round:
    asked, cpu = upstream_requests(), cpu_seconds(proxy.pid)
    url = f"http://127.0.0.1:{PORTS[name]}/healthz"
    output = run("taskset", "-c", LOAD_CORE, "wrk", "-t1", "-d1s", "-s", script, *flags, url).stdout
    requests, duration_us, p99_us, errors = map(float, output.splitlines()[-1].split())
    requests = max(requests, 1)  # on a busy machine, a first round can go on handshakes alone
    if errors:
        raise RuntimeError(f"{name} failed probes:\n{output}{proxy.output()}")
    cpu, asked = cpu_seconds(proxy.pid) - cpu, upstream_requests() - asked - 1  # the count includes our own question
    return Round(requests / duration_us * 1e6, p99_us / 1000, cpu / requests * 1e6, asked / requests * 1000)


def median_round(rounds: Iterable[Round]) -> Round:
    """The round with the median rate. The number of runs is odd."""
    by_rate = sorted(rounds, key=lambda each: each.rate)
    return by_rate[len(by_rate) // 2]


def report(runs: list[Run]) -> None:
    header = ["Load", "Proxy", "Probes/s", "p99", "CPU per probe", "Upstream requests per 1,000 probes"]
    rows = []
    for load in LOADS:
        for name in PORTS:
            typical = median_round(each.best[load][name] for each in runs)
            costs = [f"{typical.p99_ms:.2f} ms", f"{typical.cpu_us:.1f} µs", f"{typical.upstream_per_1000:,.0f}"]
            rows.append([load, name, f"{typical.rate:,.0f}", *costs])
    print(table(header, rows))

    anonymous = {name: median(each.memory[name].anonymous for each in runs) for name in PORTS}
    resident = {name: median(each.memory[name].resident for each in runs) for name in PORTS}
    rows = [[name, f"{anonymous[name]:.1f} MiB", f"{resident[name]:.1f} MiB"] for name in PORTS]
    print(table(["Proxy", "Anonymous memory after the load", "Resident size"], rows))

    targets = []
    for load, factor in ((ONE, 1), (MANY, 2.5)):
        leads = [each.lead(load) for each in runs]
        figure = f"{median(leads):.2f}× ({min(leads):.2f} to {max(leads):.2f})"
        targets.append([f"At least {factor}× the faster peer on {load}", figure, met(median(leads) >= factor)])
    ratio = anonymous["nodestrap"] / min(anonymous[peer] for peer in PEERS)
    targets.append(["Less anonymous memory than the smaller peer", f"{ratio:.2f}×", met(ratio < 1)])
    print(table(["Target", "Median (range)", "Result"], targets))


def one_run(ca: Cert, client: Cert, script: Path) -> Run:
    with ExitStack() as stack:
        stack.enter_context(start_upstream(ca)).wait_for_port(STATUS_PORT)
        starts = {"nodestrap": start_nodestrap, "nginx": start_nginx_proxy, "haproxy": start_haproxy}
        proxies = {name: stack.enter_context(start(ca, client)) for name, start in starts.items()}
        for name, proxy in proxies.items():
            proxy.wait_for_port(PORTS[name])
        best = {}
        for load, flags in LOADS.items():
            turns = [{n: one_round(n, proxy, flags, script) for n, proxy in proxies.items()} for _ in range(ROUNDS)]
            best[load] = {name: max((turn[name] for turn in turns), key=lambda r: r.rate) for name in proxies}
        return Run(best, {name: Memory.of(proxy.pid) for name, proxy in proxies.items()})


def main() -> None:
    print(f"## Health proxy\n\n{hardware()}. {RUNS} runs, each the best of {ROUNDS} rounds of 1 s.\n", flush=True)
    ca = Cert.authority()
    client = ca.issue("proxy")
    script = scratch("wrk") / "report.lua"
    script.write_text(REPORT)
    report([one_run(ca, client, script) for _ in range(RUNS)])


if __name__ == "__main__":
    main()
