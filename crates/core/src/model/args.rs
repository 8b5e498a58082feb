//! kubelet's command line, read as kubelet reads it.

use super::paths;

/// The flags that take no separate value: a word after one of them is a stray argument.
const SWITCHES: &str = "\
    add-dir-header allow-privileged alsologtostderr anonymous-auth authentication-token-webhook cgroups-per-qos \
    containerized contention-profiling cpu-cfs-quota docker-only docker-tls enable-cadvisor-json-endpoints \
    enable-controller-attach-detach enable-debugging-handlers enable-load-reader enable-server \
    exit-on-lock-contention experimental-allocatable-ignore-eviction \
    experimental-check-node-capabilities-before-mount experimental-kernel-memcg-notification \
    experimental-logging-sanitization fail-cgroupv1 fail-swap-on keep-terminated-pod-volumes \
    kernel-memcg-notification local-storage-capacity-isolation log-cadvisor-usage log-json-split-stream \
    log-text-split-stream logtostderr make-iptables-util-chains one-output protect-kernel-defaults \
    really-crash-for-testing redirect-container-streaming register-node register-schedulable require-kubeconfig \
    rotate-certificates rotate-server-certificates runonce seccomp-default serialize-image-pulls skip-headers \
    skip-log-headers storage-driver-secure";

/// Whether the flag of this name, without its dashes, takes no separate value.
pub fn is_switch(name: &str) -> bool {
    SWITCHES.split_whitespace().any(|switch| switch == name)
}

/// One `--name=value`, `--name value` or `--name` of a command line.
#[derive(Clone, Debug)]
pub struct Flag {
    /// Without dashes, and with `-` for `_`.
    pub name: String,
    pub value: Option<String>,
    /// Its place among the words.
    pub index: usize,
}

/// A command line without its program.
#[derive(Clone, Debug, Default)]
pub struct Args {
    pub flags: Vec<Flag>,
    /// The places of words that are neither a flag nor a flag's value.
    pub stray: Vec<usize>,
}

impl Args {
    pub fn parse(words: impl IntoIterator<Item = String>) -> Self {
        let mut args = Self::default();
        let mut words = words.into_iter().enumerate().peekable();
        while let Some((index, word)) = words.next() {
            // `-` and `--` alone name no flag.
            let is_flag = word.starts_with('-') && !word.trim_matches('-').is_empty();
            if !is_flag {
                args.stray.push(index);
                continue;
            }
            let flag = word.trim_start_matches('-');
            let (name, mut value) = match flag.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (flag, None),
            };
            let name = name.replace('_', "-");
            if value.is_none() && !is_switch(&name) {
                // The next word is this flag's value, unless it is a flag itself. One dash may start a value, as in -1.
                let next_word = words.next_if(|(_, next)| !next.starts_with("--"));
                value = next_word.map(|(_, next)| next);
            }
            args.flags.push(Flag { name, value, index });
        }
        args
    }

    /// Every value of a flag, in order. A flag that has no value counts as "true".
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let named = self.flags.iter().filter(move |flag| flag.name == name);
        named.map(|flag| flag.value.as_deref().unwrap_or("true"))
    }

    /// The value in force, for a flag of which the last one wins. An empty value unsets the flag.
    pub fn last(&self, name: &str) -> Option<&str> {
        self.all(name).last().filter(|value| !value.is_empty())
    }

    /// The directory in which kubelet keeps its certificates.
    pub fn cert_dir(&self) -> String {
        self.last("cert-dir").unwrap_or(paths::KUBELET_CERTS).trim_end_matches('/').into()
    }
}

/// The items of a comma-separated value.
pub fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').map(str::trim).filter(|item| !item.is_empty())
}
