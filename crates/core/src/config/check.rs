//! What can be refused from the merged config alone, before any fact is known.

use super::{Cluster, Config, Launcher, layer::join, layer::leaves};
use crate::image::{Reference, reference};
use crate::model::{cert::Cert, secret::MASK};
use crate::unit::{is_variable_name, words};
use anyhow::Result;
use std::net::{IpAddr, SocketAddr};
use url::Url;

pub const TOKEN_FORM: &str = "a bootstrap token is 6 lower-case letters or digits, a dot, and 16 more";

pub fn is_bootstrap_token(text: &str) -> bool {
    let plain =
        |part: &str, length| part.len() == length && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    text.split_once('.').is_some_and(|(id, secret)| plain(id, 6) && plain(secret, 16))
}

/// The first range of a comma-separated list.
pub fn service_range(text: &str) -> Option<ipnet::IpNet> {
    let ranges: Vec<ipnet::IpNet> = text.split(',').map(|range| range.trim().parse().ok()).collect::<Option<_>>()?;
    ranges.first().map(ipnet::IpNet::trunc).filter(|range| range.max_prefix_len() - range.prefix_len() >= 4)
}

/// `host:port`, or `:port` for every address.
pub fn listen_address(text: &str) -> Option<SocketAddr> {
    match text.split_once(':')? {
        ("", port) if !port.contains(':') => format!("0.0.0.0:{port}").parse().ok(),
        ("localhost", port) => format!("127.0.0.1:{port}").parse().ok(),
        _ => text.parse().ok(),
    }
}

fn is_url(text: &str, schemes: &[&str]) -> bool {
    let plain = |url: Url| {
        schemes.contains(&url.scheme()) && url.has_host() && url.password().is_none() && url.query().is_none()
    };
    text.contains("://") && !text.contains(char::is_whitespace) && Url::parse(text).is_ok_and(plain)
}

struct Checker<'a>(&'a Config);

pub fn check(config: &Config) -> Result<()> {
    let checker = Checker(config);
    if let Some((key, _)) = leaves("", &config.origins.merged)
        .into_iter()
        .find(|(_, value)| value.as_str().is_some_and(|text| text.contains(MASK)))
    {
        return Err(
            config.wrong(&key, format!("it holds {MASK}, as `config show` prints it; put the real secret back"))
        );
    }
    config.cluster.iter().try_for_each(|cluster| checker.cluster(cluster))?;
    checker.kubelet()?;
    checker.images()?;
    checker.host()?;
    checker.services()
}

impl Checker<'_> {
    fn need(&self, holds: bool, key: &str, why: &str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.0.wrong(key, why)) }
    }

    fn path(&self, key: &str, path: Option<&str>) -> Result<()> {
        let clean = |path: &str| {
            path.starts_with('/') && !path.contains(char::is_control) && !path.split('/').any(|part| part == "..")
        };
        self.need(path.is_none_or(clean), key, "give an absolute path, without `..`")
    }

    /// At most one of these keys of [cluster] may be set; returns it.
    fn one_of(&self, keys: &[&'static str]) -> Result<Option<&'static str>> {
        let mut set = keys.iter().filter(|key| !self.0.origins.merged["cluster"][**key].is_null());
        match (set.next(), set.next()) {
            (Some(first), Some(second)) => {
                let why = format!("it cannot go with {}; keep one", self.0.at(&format!("cluster.{first}")));
                Err(self.0.wrong(&format!("cluster.{second}"), why))
            }
            (only, _) => Ok(only.copied()),
        }
    }

    fn cluster(&self, cluster: &Cluster) -> Result<()> {
        let trust = self.one_of(&["ca-file", "ca-data", "ca-hash"])?;
        // A NodeConfig's author knows its fields, not our keys.
        let required = ["eks-name", "api-server", "ca-data", "service-cidr"].map(|key| format!("cluster.{key}"));
        for key in required.iter().filter(|_| self.0.origins.is_from_nodeconfig("cluster")) {
            let is_set = self.0.origins.of(key).is_some() || (key.ends_with("ca-data") && trust.is_some());
            self.need(is_set, "cluster", &format!("{} is required", super::nodeconfig::field_of(key).unwrap_or(key)))?;
        }
        self.need(
            cluster.eks_name.is_none() || cluster.service_cidr.is_some(),
            "cluster",
            "add service-cidr; on EKS it has no default",
        )?;
        let login = self.one_of(&["bootstrap-token", "bootstrap-token-file", "eks-name", "kubeconfig", "exec"])?;
        self.need(
            login.is_some(),
            "cluster",
            "add one of bootstrap-token, bootstrap-token-file, eks-name, kubeconfig and exec",
        )?;
        if cluster.kubeconfig.is_none() {
            self.need(cluster.api_server.is_some(), "cluster", "add api-server")?;
            self.need(trust.is_some(), "cluster", "add one of ca-file, ca-data and ca-hash")?;
        }
        let server = cluster.api_server.as_deref();
        self.need(
            server.is_none_or(|url| is_url(url, &["https"])),
            "cluster.api-server",
            "write it as https://HOST:PORT",
        )?;
        if let Some(hash) = &cluster.ca_hash {
            let valid = hash.trim().len() == 71 && reference::is_digest(&hash.trim().to_lowercase());
            self.need(valid, "cluster.ca-hash", "write `sha256:` and 64 hex digits, as kubeadm prints it")?;
            let has_token = login.is_some_and(|key| key.starts_with("bootstrap-token"));
            self.need(has_token, "cluster.ca-hash", "it needs a bootstrap token; without one, give ca-data")?;
        }
        if let Some(data) = &cluster.ca_data {
            Cert::from_data(data).map_err(|why| self.0.wrong("cluster.ca-data", why))?;
        }
        let token = cluster.bootstrap_token.as_ref();
        self.need(
            token.is_none_or(|token| is_bootstrap_token(token.expose().trim())),
            "cluster.bootstrap-token",
            TOKEN_FORM,
        )?;
        let range = cluster.service_cidr.as_deref().is_none_or(|text| service_range(text).is_some());
        self.need(range, "cluster.service-cidr", "write a range of at least 16 addresses, such as 10.96.0.0/12")?;
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(|c| c.is_ascii_graphic())
        };
        self.need(cluster.eks_name.as_deref().is_none_or(is_name), "cluster.eks-name", "give the cluster's name")?;
        self.need(cluster.exec.as_ref().is_none_or(|exec| !exec.command.is_empty()), "cluster.exec", "add command")?;
        let is_known = |exec: &super::Exec| exec.api_version.starts_with("client.authentication.k8s.io/v1");
        self.need(
            cluster.exec.as_ref().is_none_or(is_known),
            "cluster.exec.api-version",
            "write client.authentication.k8s.io/v1 or its v1beta1",
        )?;
        self.path("cluster.ca-file", cluster.ca_file.as_deref())?;
        self.path("cluster.bootstrap-token-file", cluster.bootstrap_token_file.as_deref())?;
        self.path("cluster.kubeconfig", cluster.kubeconfig.as_deref())
    }

    fn kubelet(&self) -> Result<()> {
        const UNCARRIED: &str = "it holds a NUL or a Unicode noncharacter, which systemd cannot pass on; remove it";
        let kubelet = &self.0.kubelet;
        let image = &kubelet.image;
        for (key, list) in
            [("args", &kubelet.args), ("image.runtime-args", &image.runtime_args), ("image.run-args", &image.run_args)]
        {
            for (index, text) in list.iter().enumerate() {
                let key = format!("kubelet.{key}[{index}]");
                self.need(words::can_carry(text), &key, UNCARRIED)?;
                let is_split =
                    kubelet.launcher == Launcher::Wrapper && key.contains("image") && text.contains(['\n', '"', '\'']);
                self.need(!is_split, &key, "kubelet-wrapper splits this on spaces and knows no quotes; remove them")?;
            }
        }
        for (table, variables) in self.0.environments() {
            for (name, value) in variables {
                self.need(
                    is_variable_name(name),
                    &join(&table, name),
                    "a variable's name takes letters, digits and `_`",
                )?;
                self.need(words::can_carry(value), &join(&table, name), UNCARRIED)?;
            }
        }
        if kubelet.launcher == Launcher::Binary {
            self.need(
                image.url.is_none(),
                "kubelet.image.url",
                "set kubelet.launcher to wrapper, docker or podman to use an image",
            )?;
        } else {
            self.need(image.url.is_some(), "kubelet.launcher", "this launcher needs kubelet.image.url")?;
        }
        self.path("kubelet.path", kubelet.path.as_deref())?;
        self.path("kubelet.ecr-credential-provider", self.0.ecr_provider())
    }

    fn images(&self) -> Result<()> {
        let images = &self.0.images;
        self.0.resolver("amd64")?;
        let pulls = images.pull.iter().enumerate().map(|(index, text)| (format!("images.pull[{index}]"), text));
        for (key, text) in pulls.chain(images.sandbox.iter().map(|text| ("images.sandbox".to_owned(), text))) {
            text.replace("{arch}", "amd64").parse::<Reference>().map_err(|why| self.0.wrong(&key, why))?;
        }
        for (index, mirror) in images.mirror.iter().enumerate() {
            let key = format!("images.mirror[{index}]");
            let is_registry =
                ["*", "_default"].contains(&mirror.registry.as_str()) || reference::is_host(&mirror.registry);
            self.need(is_registry, &key, "`registry` must be a host such as docker.io, with no scheme or path")?;
            let valid =
                !mirror.endpoints.is_empty() && mirror.endpoints.iter().all(|url| is_url(url, &["http", "https"]));
            self.need(valid, &key, "`endpoints` must list http:// or https:// URLs, without passwords")?;
            self.need(
                mirror.client_cert.is_some() == mirror.client_key.is_some(),
                &key,
                "give client-cert and client-key together",
            )?;
            [&mirror.ca_file, &mirror.client_cert, &mirror.client_key]
                .iter()
                .try_for_each(|path| self.path(&key, path.as_deref()))?;
        }
        for (index, addon) in self.0.addon.iter().enumerate() {
            let key = format!("addon[{index}]");
            [&addon.source, &addon.target].iter().try_for_each(|path| self.path(&key, Some(path)))?;
            let (source, target) = (std::path::Path::new(&addon.source), std::path::Path::new(&addon.target));
            self.need(
                !source.starts_with(target) && !target.starts_with(source),
                &key,
                "keep the source and the target apart",
            )?;
        }
        Ok(())
    }

    fn host(&self) -> Result<()> {
        let config = self.0;
        for service in config.environment.keys() {
            let valid = service.starts_with(|c: char| c.is_ascii_alphanumeric())
                && service.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@:".contains(c));
            let twin = format!("{service}.service");
            self.need(
                !config.environment.contains_key(&twin),
                &join("environment", &twin),
                "this service also has a table without `.service`; keep one",
            )?;
            self.need(
                valid,
                &join("environment", service),
                "give a service's name, such as containerd, or \"default\"",
            )?;
        }
        self.need(
            config.dns.nameservers.iter().all(|text| text.parse::<IpAddr>().is_ok()),
            "dns.nameservers",
            "list IP addresses",
        )?;
        let is_domain = |text: &String| text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c));
        self.need(config.dns.domains.iter().all(is_domain), "dns.domains", "list domain names")?;
        self.path("storage.mount-path", Some(&config.storage.mount_path))
    }

    fn services(&self) -> Result<()> {
        let Config { proxy, agent, apply, .. } = self.0;
        for (key, address) in [
            ("proxy.listen", Some(&proxy.listen)),
            ("proxy.metrics-listen", proxy.metrics_listen.as_ref()),
            ("agent.metrics-listen", agent.metrics_listen.as_ref()),
        ] {
            self.need(
                address.is_none_or(|text| listen_address(text).is_some()),
                key,
                "write ADDRESS:PORT, such as 127.0.0.1:3990 or [::]:3990",
            )?;
        }
        self.need(is_url(&proxy.upstream, &["https"]), "proxy.upstream", "write it as https://HOST:PORT")?;
        self.need(proxy.tls_cert.is_some() == proxy.tls_key.is_some(), "proxy", "give tls-cert and tls-key together")?;
        for (key, span) in [
            ("proxy.timeout", proxy.timeout),
            ("agent.poll-interval", agent.poll_interval),
            ("apply.interval", apply.interval),
        ] {
            self.need(!span.0.is_zero(), key, "it must be more than zero")?;
        }
        for (index, hook) in agent.hook.iter().enumerate() {
            let valid = match &hook.url {
                Some(url) => {
                    hook.command.is_empty()
                        && Url::parse(url.expose()).is_ok_and(|url| url.scheme().starts_with("http"))
                }
                None => !hook.command.is_empty(),
            };
            self.need(valid, &format!("agent.hook[{index}]"), "give either `command` or an http(s) `url`")?;
        }
        Ok(())
    }
}
