"""Configs on which kubelet 1.34 starts or exits, and what nodestrap makes of each. Most come in close pairs."""

import json
from dataclasses import dataclass, field

from bootstrap import Node

MAIN = "/etc/kubelet/config"
DROP_INS = "/etc/kubelet/config.d"
ROOT_DIR = "/var/lib/kubelet"
HEAD = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
# A kubelet without an API server can run no webhook, and the test must be able to read its /configz.
STANDALONE = {
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "systemd",
}
BASE = HEAD + "".join(f"{name}: {json.dumps(value)}\n" for name, value in STANDALONE.items())


@dataclass
class Case:
    """`fields` is YAML that is added to the main file, and `main` replaces that file. `exits` is a part of kubelet's
    last words, for a config that it refuses."""

    fields: str = ""
    flags: str = ""
    drop_ins: dict[str, str] = field(default_factory=dict)
    state: dict[str, str] = field(default_factory=dict)
    main: str | None = None
    reads_file: bool = True
    exits: str = ""

    def files(self):
        files = {MAIN: BASE + self.fields + "\n" if self.main is None else self.main}
        files |= {f"{DROP_INS}/{name}": text for name, text in self.drop_ins.items()}
        return files | {f"{ROOT_DIR}/{name}": text for name, text in self.state.items()}

    def arguments(self):
        config = [f"--config={MAIN}"] if self.reads_file else []
        config_dir = [f"--config-dir={DROP_INS}"] if self.drop_ins else []
        return [*config, *config_dir, *self.flags.split()]


def as_json(extra):
    """A main file in JSON, with this text among its fields."""
    fields = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", **STANDALONE}
    return f"{json.dumps(fields, indent=chr(9))[:-1]}, {extra}}}"


def drop_in(fields):
    return {"50-site.conf": HEAD + fields}


STATIC_CPU = "cpuManagerPolicy: static\n"
STATIC_MEMORY = "memoryManagerPolicy: Static\nkubeReserved: {memory: 100Mi}\n"
SOFT = "evictionSoft: {memory.available: 200Mi}\n"
NO_CPU_POLICY = {"cpu_manager_state": '{"policyName":"none","defaultCpuSet":"","checksum":1353318690}'}

VALID = {
    "defaults": Case(),
    "no config file": Case(reads_file=False, flags="--cgroup-driver=systemd --max_pods 0x20 -v2"),
    "zeros mean defaults": Case('maxPods: 0\nsyncFrequency: 0s\nhairpinMode: ""\nmemorySwap: {}\nregistryPullQPS: 0'),
    "unknown and repeated keys": Case("maxPods: 10\nnoSuchField: 1\nMaxPods: 5\nmaxPods: 20"),
    "YAML's other spellings": Case("maxPods: 30.0\nfailSwapOn: no\npodsPerCore: 010\nclusterDomain:\n---\nkind: Other"),
    "JSON with tabs and a repeated key": Case(main=as_json('"maxPods": 1, "maxPods": 40')),
    "relative paths": Case("staticPodPath: ../manifests\npodLogsDir: logs/"),
    "durations": Case("nodeStatusUpdateFrequency: 90s\nimageMaximumGCAge: 1.5h\nlogging: {flushFrequency: 5000000000}"),
    "order of drop-ins": Case(
        "clusterDNS: [10.0.0.1, 10.0.0.2]\nkubeReserved: {cpu: 10m}",
        drop_ins={
            "a-b.conf": HEAD + "maxPods: 41\nclusterDNS: [10.0.0.3]",
            "a/z.conf": HEAD + "maxPods: 42\nkubeReserved: {memory: 1Mi}\npodsPerCore: 50",
            "z.yaml": "not read: [",
        },
    ),
    "null in a drop-in": Case("maxPods: 9\nsyncFrequency: 5s", drop_ins=drop_in("maxPods:\nsyncFrequency:\nnew: 1")),
    "drop-in mends a drop-in": Case(drop_ins={"1.conf": HEAD + "maxPods: many", "2.conf": HEAD + "maxPods: 7"}),
    "flag mends a file": Case("imageGCHighThresholdPercent: 70", "--image-gc-low-threshold=50"),
    "repeated flags": Case(
        "kubeReserved: {pid: '9'}\nclusterDNS: [10.0.0.1]\nfeatureGates: {MemoryQoS: true}",
        "--kube-reserved=cpu=10m --kube-reserved=memory=1Mi --cluster-dns=10.0.0.2 --cluster-dns=10.0.0.3 "
        "--register-with-taints=a=b:NoSchedule --register-with-taints=c:NoExecute --feature-gates=QOSReserved=t",
    ),
    "parallel pulls alone": Case("maxParallelImagePulls: 4\nimageGCHighThresholdPercent: 100"),
    "quantities": Case("systemReserved: {cpu: '.1', memory: '1e6', pid: 1k}\ncontainerLogMaxSize: 1.5G"),
    "soft eviction": Case(SOFT + "evictionSoftGracePeriod: {memory.available: 1m}"),
    "eviction switched off": Case("evictionHard: {nodefs.available: 0%}\nevictionSoft: {nodefs.available: 100%}"),
    "merged eviction defaults": Case("mergeDefaultEvictionSettings: true\nevictionHard: {memory.available: 50Mi}"),
    "static CPUs by amount": Case(
        STATIC_CPU + "kubeReserved: {cpu: 100m}\ncpuManagerPolicyOptions: {strict-cpu-reservation: 'false'}"
    ),
    "static CPUs by list": Case(STATIC_CPU + "reservedSystemCPUs: '0'"),
    "static memory": Case(STATIC_MEMORY, "--reserved-memory=0:memory=200Mi"),
    "checkpoint of the same policy": Case(state=NO_CPU_POLICY),
    "no QoS cgroups": Case("cgroupsPerQOS: false\nenforceNodeAllocatable: []"),
    "no QoS cgroups, with none": Case("cgroupsPerQOS: false\nenforceNodeAllocatable: [none]"),
    "equal shutdown periods": Case("shutdownGracePeriod: 5s\nshutdownGracePeriodCriticalPods: 5s"),
    "locked gate at its default": Case("featureGates: {SidecarContainers: true, AllAlpha: false, KMSv1: true}"),
    "gated fields with their gates": Case(
        "cpuCFSQuotaPeriod: 10ms\nfeatureGates: {KubeletCrashLoopBackOffMax: true}",
        "--feature-gates=CustomCPUCFSQuotaPeriod=true",
    ),
    "dual stack": Case(flags="--node-ip=10.0.0.1,10.0.0.2 --node-ip=10.0.2.15,fd00::1"),
    "sysctls of a pod": Case("allowedUnsafeSysctls: [net.*, kernel.msg*, kernel/sem]"),
    "TLS": Case("tlsMinVersion: VersionTLS12\ntlsCipherSuites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]"),
    "seldom set fields": Case(
        "showHiddenMetricsForVersion: '1.33'\nmemorySwap: {swapBehavior: NoSwap}\nqosReserved: {memory: 50%}\n"
        "registerWithTaints: [{key: a}]\nuserNamespaces: {idsPerPod: 131072}\nclusterDNS: [no-address]\n"
        "podPidsLimit: -5\nsingleProcessOOMKill: true\nlogging: {options: {json: {infoBufferSize: '0'}}}"
    ),
}

INVALID = {
    "broken YAML": Case("maxPods: [", exits="yaml"),
    "no kind": Case(main="maxPods: 9\n", exits="'Kind' is missing"),
    "YAML in braces": Case(main=f"{{{HEAD.strip().replace(chr(10), ', ')}}}", exits="invalid character"),
    "fraction in JSON": Case(main=as_json('"maxPods": 30.0'), exits="cannot unmarshal number"),
    "number for a text": Case("kubeReserved: {cpu: 1}", exits="cannot unmarshal number"),
    "empty duration": Case("shutdownGracePeriod:", exits="invalid duration"),
    "repeated key in a drop-in": Case(drop_ins=drop_in("maxPods: 1\nmaxPods: 2"), exits="already set"),
    "drop-in without a kind": Case(drop_ins={"a/b.conf": "maxPods: 9\n"}, exits="'Kind' is missing"),
    "threshold below the default": Case("imageGCHighThresholdPercent: 70", exits="must be less than"),
    "parallel pulls in a drop-in": Case(drop_ins=drop_in("maxParallelImagePulls: 4"), exits="cannot be larger than 1"),
    "empty list beside drop-ins": Case(
        "cgroupsPerQOS: false\nenforceNodeAllocatable: []", drop_ins=drop_in("maxPods: 9"), exits="cgroupsPerQOS"
    ),
    "fraction in a flag": Case(flags="--max-pods=110.0", exits="invalid argument"),
    "unit in a flag": Case(flags="--system-reserved=cpu=250m,memory=1GB", exits="quantities must match"),
    "taint in lower case": Case(flags="--register-with-taints=a=b:noschedule", exits="invalid taint effect"),
    "two CPU options in a flag": Case(
        STATIC_CPU + "kubeReserved: {cpu: 100m}",
        "--cpu-manager-policy-options=full-pcpus-only=false,strict-cpu-reservation=false",
        exits="bad value for option",
    ),
    "binary log size with a fraction": Case("containerLogMaxSize: 1.5Gi", exits="max log size"),
    "soft eviction without a period": Case(SOFT, exits="grace period must be specified"),
    "threshold of zero bytes": Case("evictionHard: {memory.available: '0'}", exits="must be positive"),
    "static CPUs with nothing reserved": Case(STATIC_CPU, exits="unable to determine reserved CPU"),
    "reserved CPUs beside a cgroup": Case("reservedSystemCPUs: '0'\nkubeReservedCgroup: /a", exits="can't use"),
    "static memory without the threshold": Case(
        STATIC_MEMORY, "--reserved-memory=0:memory=100Mi", exits="is not equal to the value"
    ),
    "checkpoint of another policy": Case(
        STATIC_CPU + "kubeReserved: {cpu: 100m}", state=NO_CPU_POLICY, exits="differs from state checkpoint policy"
    ),
    "empty checkpoint": Case(state={"memory_manager_state": ""}, exits="could not restore state from checkpoint"),
    "enforced without a cgroup": Case("enforceNodeAllocatable: [pods, system-reserved]", exits="systemReservedCgroup"),
    "long share of a shutdown": Case("shutdownGracePeriodCriticalPods: 5s", exits="must be <= shutdownGracePeriod"),
    "removed gate": Case("featureGates: {CPUManager: true}", exits="unrecognized feature gate"),
    "locked gate that a flag mends": Case(
        "featureGates: {SidecarContainers: false}", "--feature-gates=SidecarContainers=true", exits="locked to true"
    ),
    "gate off for a default of the main file": Case(
        "featureGates: {KubeletCrashLoopBackOffMax: true}",
        drop_ins=drop_in("featureGates: {KubeletCrashLoopBackOffMax: false}"),
        exits="KubeletCrashLoopBackOffMax not enabled",
    ),
    "two IPv4 addresses": Case(flags="--node-ip=10.0.2.15,10.0.2.16", exits="bad --node-ip"),
    "sysctl of the host": Case("allowedUnsafeSysctls: [vm.max_map_count]", exits="not known to be namespaced"),
    "host name for an address": Case("address: localhost", exits="Failed to listen and serve"),
}

CASES = VALID | INVALID


def judge(directory, case):
    """nodestrap's reason for refusing a machine with this case's files, and the config that it expects of kubelet."""
    node = Node(directory, containerd="1.6.20")
    for path, text in case.files().items():
        node.put(path, text)
    command = " ".join(["/usr/bin/kubelet", *case.arguments()])
    node.put("/usr/lib/systemd/system/kubelet.service", f"[Service]\nExecStart={command}\n")
    config = 'cloud.provider = "none"\ncontainerd.manage = false\nnode.labels.team = "web"\n'
    plan = node.ask("plan", config=config, status=None)
    if "kubelet-config" not in plan:
        return plan["finding"]["summary"], None
    stale = [finding["summary"] for finding in plan["findings"] if finding["code"] == "checkpoint-stale"]
    return "; ".join(stale), plan["kubelet-config"]
