//! kubelet as its files have it now, whoever wrote them.

use crate::facts::Facts;
use crate::model::proxy_env::{Environment, is_proxy_variable};
use crate::model::{args::Args, paths, version::Version};
use crate::plan::{self, Runtime};
use crate::unit::{self, service::Service};
use serde_json::Value;

const DEFAULT_PORT: u16 = 10250;
const DEFAULT_HEALTHZ_PORT: u16 = 10248;

/// How kubelet would run if it were started now.
pub struct KubeletSetup {
    /// The host, and the unit, environment and config files of kubelet and containerd.
    pub facts: Facts,
    pub args: Args,
    /// kubelet's config file, merged with its drop-ins.
    pub settings: Value,
    pub runtime: Runtime,
}

impl KubeletSetup {
    /// `service` is kubelet's merged unit, `version` is the one recorded by the last apply, and `default_proxies` are
    /// the proxy variables that systemd gives to every unit.
    pub fn new(facts: Facts, service: &Service, version: Option<Version>, default_proxies: Environment) -> Self {
        let args = service.args();
        let settings = plan::effective_config(&args, &facts.files);
        let minor = version.map_or(plan::NEWEST, |version| version.minor);
        let mut runtime = Runtime::observe(service, &settings, &facts.files, minor);
        // Unless it is given a name, kubelet names its Node after the host, in lower case.
        if runtime.name.is_empty() {
            runtime.name = facts.host.hostname.to_lowercase();
        }
        runtime.kubelet_version = version;
        // A variable that the unit sets wins over systemd's default.
        for (name, value) in default_proxies {
            runtime.proxies.entry(name).or_insert(value);
        }
        Self { facts, args, settings, runtime }
    }

    /// A value that kubelet takes from a flag, or else from a field of its config file.
    pub fn setting(&self, flag: &str, field: &str) -> Option<String> {
        plan::setting(&self.args, &self.settings, flag, field)
    }

    /// The ports on which kubelet must be able to listen: its API's and its health endpoint's.
    pub fn ports(&self) -> [u16; 2] {
        let port = |flag, field| self.setting(flag, field)?.parse::<u16>().ok();
        let api = port("port", "port").unwrap_or(DEFAULT_PORT);
        let healthz = port("healthz-port", "healthzPort").unwrap_or(DEFAULT_HEALTHZ_PORT);
        [api, healthz]
    }

    pub fn data_directory(&self) -> &str {
        self.args.last("root-dir").unwrap_or(paths::KUBELET_DATA)
    }

    /// The program that the unit starts, if that is kubelet itself and not a wrapper or a container engine.
    pub fn binary(&self) -> Option<String> {
        let program = Service::merge(paths::KUBELET, &self.facts.files).program();
        program.filter(|path| paths::file_name(path) == "kubelet")
    }
}

/// The proxy variables that `DefaultEnvironment=` gives to every unit, from the texts of systemd's `system.conf` and
/// its drop-ins in the order in which they are read.
pub fn default_proxies(manager_configs: &[String]) -> Environment {
    let mut proxies = Environment::new();
    let assignments = manager_configs.iter().flat_map(|text| unit::assignments(text, "Manager"));
    for (key, line) in assignments {
        if key != "DefaultEnvironment" {
            continue;
        }
        for word in unit::words::split(&line) {
            // `%%` is systemd's escape for `%`.
            let variable = word.text.replace("%%", "%");
            if let Some((name, value)) = variable.split_once('=')
                && is_proxy_variable(name)
            {
                proxies.insert(name.to_owned(), value.to_owned());
            }
        }
    }
    proxies
}
