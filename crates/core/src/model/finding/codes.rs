//! The one list of findings. It feeds errors, `MESSAGE_ID`s, the journal catalog, the manual and `explain`.
//!
//! Codes are stable. The order is that of cause before symptom, and decides what `doctor` puts first.

use super::Severity;
use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident $meaning:literal $remedy:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Code { $(#[serde(rename = $name)] $variant,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant,)*];
            pub fn name(self) -> &'static str { match self { $(Code::$variant => $name,)* } }
            pub fn severity(self) -> Severity { match self { $(Code::$variant => Severity::$severity,)* } }
            pub fn meaning(self) -> &'static str { match self { $(Code::$variant => $meaning,)* } }
            pub fn remedy(self) -> &'static str { match self { $(Code::$variant => $remedy,)* } }
        }
    };
}

codes! {
    ConfigInvalid "config-invalid" Error
        "The config or another input is wrong."
        "Correct it, and check it with `nodestrap config check`.";
    StateDamaged "state-damaged" Error
        "nodestrap's record of earlier changes cannot be read."
        "Restore /var/lib/nodestrap/state.json from a backup, or move it away to start afresh without history or saved originals.";
    StateNewer "state-newer" Error
        "The state was written by a newer nodestrap."
        "Install that release again.";
    LockBusy "lock-busy" Error
        "Another nodestrap is changing this node."
        "Let it finish, or raise apply.lock-timeout.";
    NodeadmEnabled "nodeadm-enabled" Error
        "nodeadm manages this node too."
        "Run `systemctl disable nodeadm-config.service nodeadm-run.service`, best when building the image.";
    MetadataDisabled "metadata-disabled" Error
        "The instance metadata service is switched off."
        "Enable it (on EC2, run `aws ec2 modify-instance-metadata-options --http-endpoint enabled` and unset AWS_EC2_METADATA_DISABLED), or set cloud.provider = \"none\".";
    MetadataHopLimit "metadata-hop-limit" Error
        "The metadata service takes requests, but its token never arrives."
        "Run nodestrap in the host's network, or raise the instance's --http-put-response-hop-limit to 2.";
    MetadataUnreachable "metadata-unreachable" Error
        "The instance metadata service gives no usable answer."
        "Check the network and firewall; to do without a cloud, set cloud.provider = \"none\".";
    Ec2ApiFailed "ec2-api-failed" Error
        "A call to the EC2 or Auto Scaling API failed."
        "Give the instance a role that allows the call, and a route to the API.";
    SystemdUnreachable "systemd-unreachable" Error
        "systemd does not answer on D-Bus."
        "Run as root on a machine booted with systemd and dbus, or use --root to write files only.";
    DiskFull "disk-full" Error
        "A file system that the node needs is full or read-only."
        "Free space on it, enlarge it, or mount it writable.";
    InodesFull "inodes-full" Error
        "A file system that the node needs has no inodes left."
        "Remove small files from it, such as old logs and unused images.";
    InotifyFull "inotify-full" Error
        "The kernel's limit on inotify instances or watches is reached."
        "Raise the sysctls fs.inotify.max_user_instances and fs.inotify.max_user_watches, and restart kubelet.";
    PidsFull "pids-full" Error
        "No more processes or threads can be started."
        "Find the pod that leaks them with `ps -eLf`, set kubelet's podPidsLimit, and check kernel.pid_max and the unit's TasksMax.";
    OpenFilesFull "open-files-full" Error
        "kubelet or containerd has reached its limit on open files."
        "Raise LimitNOFILE in its unit, and the sysctl fs.file-max if the whole machine is short.";
    DiskPressure "disk-pressure" Error
        "A disk is nearly full, so kubelet evicts pods and refuses new ones."
        "Free disk space below /var/lib/kubelet, /var/lib/containerd and /var/log, or enlarge the disk.";
    MemoryPressure "memory-pressure" Error
        "The machine is short of memory."
        "Give pods memory limits, reserve more in kubelet's kubeReserved and systemReserved, or use a larger machine.";
    NotAFile "not-a-file" Error
        "A directory, named pipe, socket or device lies where a file is expected."
        "Remove it, or put a regular file in its place.";
    WriteFailed "write-failed" Error
        "A file could not be written."
        "Make the path a regular file on a writable disk with free space, and apply again as root.";
    StorageFailed "storage-failed" Error
        "The instance-store disks could not be prepared."
        "Install mdadm and xfsprogs; if a disk holds data that can go, run `wipefs -a` on it and zero its first MiB with dd.";
    DownloadFailed "download-failed" Error
        "A component could not be downloaded from any mirror or from its own URL."
        "Check its version and URL, components.mirrors, and the machine's DNS, proxy and CAs.";
    HashMismatch "hash-mismatch" Error
        "A download is not the file that the config pins, so it was thrown away."
        "If you changed the version, run `nodestrap components pin` for its hash; otherwise the mirror has another file.";
    ComponentUnusable "component-unusable" Error
        "A component has the pinned hash, but is not what this machine can run, so it was not installed."
        "Correct its version, URL and hash in [components].";
    ComponentMissing "component-missing" Error
        "A program that nodestrap installed, such as kubelet, is missing from /opt/nodestrap/store or is damaged."
        "Run `nodestrap apply`, or `nodestrap components fetch` with a config that names that version.";
    SwapOn "swap-on" Error
        "Swap is on, and kubelet refuses to run with it."
        "Run `swapoff -a` and take swap out of /etc/fstab, or set kubelet.config.failSwapOn = false.";
    CgroupV1 "cgroup-v1" Error
        "The machine uses cgroup v1, which this kubelet refuses."
        "Boot with systemd.unified_cgroup_hierarchy=1, or set kubelet.config.failCgroupV1 = false.";
    CgroupController "cgroup-controller" Error
        "A cgroup controller that kubelet needs is switched off or not mounted."
        "Enable the controller that the message names; for memory, boot with cgroup_enable=memory.";
    CgroupSetup "cgroup-setup" Error
        "A cgroup that kubelet needs does not exist or cannot be made."
        "Create the cgroup or slice that the message names, or correct kubelet's cgroupRoot, kubeReservedCgroup or systemReservedCgroup.";
    KernelFeature "kernel-feature" Error
        "The kernel or the container around kubelet denies it something that it needs."
        "Give kubelet the device or the right that the message names.";
    PortTaken "port-taken" Error
        "Another program holds a port that kubelet needs."
        "Find it with `ss -ltnp` and stop it.";
    UnitMasked "unit-masked" Error
        "A unit that the node needs is masked."
        "Run `systemctl unmask` on it and apply again.";
    ProgramMissing "program-missing" Error
        "A program that the node needs is not installed."
        "Install it, add it to [components], or name it in kubelet.path.";
    ProgramUnusable "program-unusable" Error
        "A program that the node needs is there, but cannot be executed."
        "Install a build for this machine, and make it executable.";
    UnitMissing "unit-missing" Error
        "A unit that the node needs is missing or does not load."
        "Install its package, or run `nodestrap apply`; `systemd-analyze verify` shows what is wrong with a unit.";
    UnitDependency "unit-dependency" Error
        "kubelet or containerd is not started, because a unit that it depends on has failed."
        "Find that unit with `systemctl --failed`, repair it, and start kubelet.";
    UnitSetup "unit-setup" Error
        "systemd fails to prepare the process of kubelet or containerd."
        "Find the setting for the failed step with `systemctl cat kubelet containerd`, and correct it.";
    VersionUnknown "version-unknown" Error
        "The version of kubelet or containerd cannot be found out, and their settings depend on it."
        "Install a program that runs, or set kubelet.version or containerd.version.";
    NodeIpMissing "node-ip-missing" Error
        "kubelet is told to report an address that it cannot use, and would report none."
        "Set node.ip to an address that `ip address` shows on this machine.";
    KubeletHeld "kubelet-held" Error
        "nodestrap keeps kubelet from starting, because kubelet's files may be another machine's or half written."
        "Run `nodestrap apply`; once it succeeds, kubelet starts.";
    ContainerdConfig "containerd-config" Error
        "containerd cannot use its config."
        "If `nodestrap plan` shows that /etc/containerd/config.toml was edited, run `nodestrap apply` to restore it. Otherwise correct containerd.config, or that file itself.";
    DatabaseDamaged "database-damaged" Error
        "containerd cannot use its database, as often after a power loss."
        "containerd cannot repair its database. Drain the node, stop containerd, move /var/lib/containerd away and reboot; images are then pulled again.";
    SnapshotterFailed "snapshotter-failed" Error
        "containerd's snapshotter cannot make containers' file systems."
        "Use a snapshotter that is running and that the file system below /var/lib/containerd supports; `ctr plugins ls` shows each one's state.";
    CriDisabled "cri-disabled" Error
        "containerd runs without its CRI plugin."
        "Take \"cri\" out of disabled_plugins, or see `journalctl -u containerd` for why the plugin did not load.";
    ContainerdDown "containerd-down" Error
        "containerd does not answer on its socket."
        "Run `systemctl start containerd`, and see `journalctl -u containerd`.";
    ShimMismatch "shim-mismatch" Error
        "The running containerd starts a shim of another release."
        "Restart containerd if it was upgraded; otherwise remove the shim that belongs to another containerd.";
    WrapperImage "wrapper-image" Error
        "kubelet's own image cannot be fetched."
        "Check kubelet.image.url and tag; rkt needs docker:// and --insecure-options=image for any registry but quay.io.";
    KubeletFlag "kubelet-flag" Error
        "kubelet does not accept one of its arguments."
        "Remove or correct it; `systemctl cat kubelet` shows where it is set.";
    KubeletLabel "kubelet-label" Error
        "kubelet refuses one of its labels."
        "Use a prefix outside kubernetes.io and k8s.io, or node.kubernetes.io; `nodestrap labeler` sets role labels.";
    KubeletFeatureGate "kubelet-feature-gate" Error
        "kubelet does not know one of its feature gates."
        "Remove the gate; gates go away some releases after they become stable.";
    KubeletConfigFile "kubelet-config-file" Error
        "kubelet's config file is missing or does not parse."
        "Correct kubelet.config and run `nodestrap apply`; on a kubeadm node, run `kubeadm join`.";
    KubeletConfigValue "kubelet-config-value" Error
        "A value in kubelet's config is not allowed."
        "Correct the field that the message names, in kubelet.config or kubelet.args.";
    ReservedTooLarge "reserved-too-large" Error
        "kubelet is told to reserve more than the machine has."
        "Lower kubeReserved, systemReserved or evictionHard, or use a larger machine.";
    RuntimeEndpoint "runtime-endpoint" Error
        "kubelet is not told where the container runtime listens."
        "Give kubelet --container-runtime-endpoint=unix:///run/containerd/containerd.sock.";
    CloudProvider "cloud-provider" Error
        "kubelet's cloud provider cannot start or cannot find this instance."
        "Check the instance's role and its route to the cloud's API. A kubelet from 1.31 on takes only --cloud-provider=external.";
    CredentialsFile "credentials-file" Error
        "A kubeconfig or CA file that kubelet needs is missing or damaged."
        "Run `nodestrap apply` to write it again, or put the file in place.";
    KernelFlag "kernel-flag" Error
        "protectKernelDefaults is on, and a kernel setting differs from what kubelet wants."
        "Set the sysctl that the message names; `nodestrap apply` does so when kubelet.config turns protectKernelDefaults on.";
    CheckpointStale "checkpoint-stale" Error
        "kubelet's CPU or memory manager state belongs to another policy."
        "Drain the node, then delete the checkpoint file that the message names.";
    CriUnreachable "cri-unreachable" Error
        "kubelet cannot reach the container runtime."
        "Start containerd with its CRI plugin, and check kubelet's runtime endpoint.";
    UnitKilled "unit-killed" Error
        "kubelet or containerd is killed by a signal or by one of systemd's deadlines."
        "Look in `journalctl -k` for the OOM killer, and for a slow disk if a deadline passed.";
    UnitFatal "unit-fatal" Error
        "kubelet or containerd exits, for a reason that nodestrap does not know."
        "The quoted line is the program's own reason; `journalctl -b -u kubelet -u containerd` shows what led to it.";
    UnitCrashLoop "unit-crash-loop" Error
        "kubelet or containerd keeps exiting."
        "See `journalctl -b -u kubelet -u containerd`.";
    KubeletStopped "kubelet-stopped" Error
        "kubelet is not running."
        "Run `nodestrap apply` or `systemctl start kubelet`.";
    ApiProxy "api-proxy" Error
        "The HTTP proxy that kubelet uses for the API server does not work."
        "Add the API server's name to NO_PROXY, or repair the proxy.";
    ApiDns "api-dns" Error
        "The API server's name does not resolve."
        "Check cluster.api-server, /etc/resolv.conf and, for a private endpoint, the network's DNS settings.";
    ApiUnreachable "api-unreachable" Error
        "No connection can be made to the API server."
        "Check cluster.api-server and its port, then routes, security groups and firewalls.";
    ClockWrong "clock-wrong" Error
        "This machine's clock is wrong."
        "Set the time, and enable chrony or systemd-timesyncd.";
    ApiWrongCa "api-wrong-ca" Error
        "The API server's certificate is not from the configured CA."
        "Give this cluster's CA in cluster.ca-data, ca-file or ca-hash.";
    ApiWrongName "api-wrong-name" Error
        "The API server's certificate does not cover the address in use."
        "Use a name from the certificate in cluster.api-server, or add this one to the certificate.";
    ApiCertExpired "api-cert-expired" Error
        "The API server's certificate has expired."
        "Renew it on the control plane; if the time shown is wrong, set this machine's clock.";
    ApiTls "api-tls" Error
        "The API server's address does not speak TLS as expected."
        "Check the port in cluster.api-server, and any load balancer in between.";
    ApiUnwell "api-unwell" Error
        "The API server answers with errors."
        "Look at the control plane; the node keeps trying.";
    DiscoveryRefused "discovery-refused" Error
        "The cluster does not show its CA to anonymous clients."
        "Give the CA itself in cluster.ca-data, in place of ca-hash.";
    TokenRejected "token-rejected" Error
        "The bootstrap token is wrong or has expired."
        "Create a new one (`kubeadm token create`) and put it in the config.";
    ClientCertExpired "client-cert-expired" Error
        "kubelet's client certificate has expired."
        "Give the node a fresh bootstrap token and restart kubelet.";
    ClientCertRejected "client-cert-rejected" Error
        "The API server does not accept kubelet's credentials."
        "They are revoked or from another cluster; run `nodestrap apply` with this cluster's CA and fresh credentials.";
    ExecFailed "exec-failed" Error
        "kubelet's credential plugin fails."
        "Run the command by hand as root; on EKS, check that the instance has a role.";
    EksRoleNotAdmitted "eks-role-not-admitted" Error
        "The cluster has not been told to admit this instance's role."
        "Create an access entry of type EC2_LINUX for the role, or add it to the aws-auth ConfigMap; also check cluster.eks-name.";
    CsrForbidden "csr-forbidden" Error
        "The bootstrap token may not ask for a certificate."
        "Bind its group to the ClusterRole system:node-bootstrapper.";
    CsrDenied "csr-denied" Error
        "The node's certificate request was denied."
        "Find out why from the approver, delete the request, and restart kubelet.";
    CsrPending "csr-pending" Error
        "The node's certificate request has not been approved and signed."
        "Run `kubectl certificate approve`, or bind the token's group to the ClusterRole system:certificates.k8s.io:certificatesigningrequests:nodeclient.";
    ApiForbidden "api-forbidden" Error
        "kubelet's identity may not act as this node."
        "Make the node's name match its credentials: the user must be system:node:NAME, in the group system:nodes.";
    NodeDenied "node-denied" Error
        "The API server refuses the Node or its pods, by an admission policy, a webhook or its own validation."
        "Change the node's name, labels or taints as the message asks, or repair the policy or webhook that it names.";
    VersionSkew "version-skew" Error
        "kubelet's version does not fit the API server's."
        "Use a kubelet that is no newer than the API server, and at most three minor releases older.";
    NameTaken "name-taken" Error
        "The Node of this name belongs to another machine."
        "Give this machine its own node.name, or delete the old Node.";
    KubeletUnhealthy "kubelet-unhealthy" Error
        "kubelet runs but does not report itself healthy."
        "See `journalctl -b -u kubelet`.";
    NodeNotRegistered "node-not-registered" Error
        "kubelet has not registered its Node."
        "See `journalctl -b -u kubelet` for the API server's answer to its request.";
    RuntimeStuck "runtime-stuck" Error
        "The container runtime answers too slowly, so kubelet's PLEG is not healthy."
        "Look for a hung runc or shim and for a saturated disk, then restart containerd.";
    ResolvConf "resolv-conf" Error
        "The DNS file that kubelet gives to pods cannot be read, so no pod starts."
        "Point kubelet's resolvConf at a file that exists.";
    CgroupDriver "cgroup-driver" Error
        "kubelet and containerd use different cgroup drivers, so pods keep restarting."
        "Make kubelet's cgroupDriver agree with containerd's SystemdCgroup.";
    SandboxMissing "sandbox-missing" Error
        "The sandbox image is not on the node, and no pod starts without it."
        "Run `nodestrap image pull`; if that fails, correct images.sandbox or add a mirror.";
    CniPluginMissing "cni-plugin-missing" Error
        "The pod network's config names a plugin that containerd cannot find, so no pod gets a network."
        "Install the plugin, or set containerd's CNI bin_dir to the directory that holds it.";
    PodAddressesFull "pod-addresses-full" Error
        "The network plugin has no address left for a pod."
        "Enlarge the pod range or the subnet, lower maxPods, or remove the leases of pods that are gone from /var/lib/cni/networks.";
    CniFailed "cni-failed" Error
        "The CNI network plugin fails, so pods get no network."
        "See the log of the network plugin's pod on this node, and remove configs of other plugins from /etc/cni/net.d.";
    SandboxFailed "sandbox-failed" Error
        "containerd cannot start a pod's sandbox, so no new pod starts."
        "Correct containerd.config or images.sandbox; `journalctl -u containerd` has the whole error.";
    CniMissing "cni-missing" Error
        "No network plugin is configured, so the Node stays NotReady."
        "Install a CNI plugin in the cluster, and check that its pod runs on this node.";
    StaticPodInvalid "static-pod-invalid" Error
        "A static pod's manifest cannot be read, so that pod does not run."
        "Correct the file that the message names, or move it out of the manifests' directory.";
    ServingCertMissing "serving-cert-missing" Error
        "kubelet has no serving certificate, so `kubectl logs`, exec and metrics fail."
        "Approve its kubelet-serving request with `kubectl certificate approve`, or run an approver; the control plane approves none by itself.";
    NodeNotReady "node-not-ready" Error
        "The Node is registered but not Ready."
        "See its conditions with `kubectl describe node`.";
    ServiceDown "service-down" Error
        "One of nodestrap's own services has failed, or does not run where it is needed."
        "Find the cause with `journalctl -b -u 'nodestrap*'`, and start the service with `systemctl start`.";
    DrainNeeded "drain-needed" Error
        "Running pods would not survive the change, and apply.drain forbids a drain."
        "Set apply.drain = \"auto\". On a node that is drained already, it evicts nothing.";
    DrainFailed "drain-failed" Error
        "The node could not be drained for a change, so nothing was changed."
        "Check those pods and their PodDisruptionBudgets, or raise apply.drain-timeout; apply.drain = \"never\" makes the change without a drain.";
    UpgradeInterrupted "upgrade-interrupted" Error
        "The cloud is about to take the machine away, so a change was given up before it began."
        "There is nothing to do: nodestrap-agent.service drains the node.";
    CordonLeft "cordon-left" Error
        "The Node was cordoned for a change, and could not be uncordoned."
        "nodestrap-agent.service uncordons it once the API server answers; so do `nodestrap apply` and `kubectl uncordon`.";
    RolledBack "rolled-back" Error
        "The new config broke the node, so nodestrap put the previous files and programs back."
        "Correct the config and apply again.";
    GenerationRejected "generation-rejected" Error
        "This config was rolled back before, so it is not tried again."
        "Correct the config, or run `nodestrap apply --force`.";
    StrictFailed "strict-failed" Error
        "With --strict, a warning is a failure, and so is having no config."
        "Remove the cause, or leave out --strict.";
    ApplyFailed "apply-failed" Error
        "A command failed, for the reason given."
        "Remove the cause and try again; `nodestrap doctor` looks further.";
    DiskLow "disk-low" Warning
        "A file system is nearly full, and kubelet will evict pods."
        "Free space on it or enlarge it.";
    ModuleMissing "module-missing" Warning
        "A kernel module that pod networking or storage needs is not loaded."
        "Run `nodestrap apply`, or `modprobe` it.";
    PackageMissing "package-missing" Warning
        "A tool that the node needs from its distribution is not installed."
        "Install the package that the message names.";
    SysctlWrong "sysctl-wrong" Warning
        "A kernel setting that the node needs is not in force."
        "Run `nodestrap apply`, and look in /etc/sysctl.d for a file that sets it back.";
    ProxyInTheWay "proxy-in-the-way" Warning
        "kubelet will reach the API server through an HTTP proxy."
        "If that is not meant, add the API server's name to NO_PROXY; an address range does not match a name.";
    SettingOverridden "setting-overridden" Warning
        "nodestrap and another file set the same thing."
        "Remove one of the two.";
    ShutdownDelay "shutdown-delay" Warning
        "logind allows less time for a shutdown than kubelet wants to give pods."
        "Remove InhibitDelayMaxSec from the file that wins, or raise it there.";
    SandboxUnpinned "sandbox-unpinned" Warning
        "The sandbox image is not pinned, so kubelet may remove it when the disk fills."
        "Use containerd 1.6.22 or later, and let it pull the image itself or through `nodestrap image pull`.";
    PullFailed "pull-failed" Warning
        "An image could not be pulled ahead of time."
        "Run `nodestrap image check`.";
    RegistryFailed "registry-failed" Warning
        "Pods' images cannot be pulled, for a reason that may lie with the node."
        "Check the node's DNS, proxy and CAs for the registry; `nodestrap image check` tries each step.";
    Drift "drift" Warning
        "A file that nodestrap wrote has been edited or removed."
        "`nodestrap plan` shows the edit, and `nodestrap apply` undoes it and keeps a copy. To keep the edit, put it into nodestrap's config first.";
    ProgramReplaced "program-replaced" Warning
        "The kubelet or containerd on disk is not the one that runs."
        "Run `nodestrap apply`, which restarts it and checks the node; otherwise the next crash or reboot does so unchecked.";
    TaintsDiffer "taints-differ" Warning
        "The Node's taints are not those of the config. kubelet sets them only when it creates the Node."
        "Change them with `kubectl taint`.";
    CredentialsSetAside "credentials-set-aside" Warning
        "kubelet's credentials belong to another cluster, name or machine."
        "nodestrap moves them into its history, and the node joins anew; `nodestrap rollback` brings back those of this machine.";
    RunUndone "run-undone" Warning
        "An earlier run was cut short, and its changes were undone."
        "";
    CertExpiring "cert-expiring" Warning
        "A certificate is close to its end."
        "Renew it.";
    PlanNote "plan-note" Warning
        "Something in the plan may not be what was meant."
        "";
    ErrorsRepeat "errors-repeat" Warning
        "kubelet or containerd keeps logging an error that nodestrap does not know."
        "The quoted line is the program's own; search its issues for those words.";
    CheckIncomplete "check-incomplete" Warning
        "A check could not be made."
        "Run `nodestrap doctor` as root on the node.";
    NoticesBlind "notices-blind" Warning
        "nodestrap-agent.service cannot read the cloud's interruption notices."
        "Check the metadata service; until it answers, an interruption comes without a drain.";
    Notice "notice" Warning
        "The cloud has announced an interruption."
        "";
    UpstreamUnwell "upstream-unwell" Warning
        "The API server behind the health proxy is failing."
        "For a certificate error, check proxy.server-name and proxy.ca-cert; otherwise see the API server's own log.";
    AwaitingJoin "awaiting-join" Info
        "The node is prepared, and kubelet waits for `kubeadm join`."
        "Run `kubeadm join`.";
    NodeStarting "node-starting" Info
        "kubelet has only just started, and its Node is not Ready yet."
        "`nodestrap apply --wait ready` waits for it.";
    WarmPool "warm-pool" Info
        "The instance is in a warm pool: it is prepared, and joins when it enters service."
        "";
    CredentialsKept "credentials-kept" Info
        "kubelet has a certificate for this cluster already, so it needs no bootstrap token."
        "";
    ComponentTakesOver "component-takes-over" Info
        "A component is used in place of a program that the machine has from elsewhere."
        "";
    Applied "applied" Info
        "`apply` reached its goal."
        "";
}
