//! Reads the files and finds the programs that the plan depends on.

use super::{Credentials, Facts, host};
use crate::clients::credential_providers::Providers;
use crate::host::files::{Root, is_denied};
use nodestrap_core::config::{Config, Launcher};
use nodestrap_core::model::{args::Args, error::bad, error::describe, limits, paths, secret::MASK, text};
use nodestrap_core::unit::{self, service::Service};
use anyhow::{Context, Result};
use std::collections::BTreeMap;

/// What each path that we have changed held before; none if it did not exist.
pub type Originals = BTreeMap<String, Option<Vec<u8>>>;

const PROGRAM_DIRECTORIES: [&str; 5] = ["/usr/bin", "/usr/local/bin", "/opt/bin", "/usr/sbin", "/bin"];
pub const NODEADM_UNITS: [&str; 2] = ["nodeadm-config.service", "nodeadm-run.service"];

pub struct Reader<'a> {
    pub root: &'a Root,
    pub originals: &'a Originals,
    pub facts: &'a mut Facts,
}

impl Reader<'_> {
    /// Notes what this user may not read, in place of failing.
    fn allowed<T: Default>(&mut self, path: &str, result: Result<T>) -> Result<T> {
        match result {
            Err(error) if is_denied(&error) => {
                self.facts.unreadable.insert(path.into());
                Ok(T::default())
            }
            result => result,
        }
    }

    fn bytes(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        match self.originals.get(path) {
            Some(original) => Ok(original.clone()),
            None => self.allowed(path, self.root.bytes(path, &limits::HOST_FILE)),
        }
    }

    fn read(&mut self, path: &str) -> Result<()> {
        if let Some(bytes) = self.bytes(path)? {
            self.facts.files.insert(path.into(), text::decode(&bytes).with_context(|| path.to_owned())?);
        }
        Ok(())
    }

    /// A file that systemd reads. Where systemd would stumble on how it was saved, so must we.
    fn read_for_systemd(&mut self, path: &str, is_environment: bool) -> Result<()> {
        let Some(bytes) = self.bytes(path)? else { return Ok(()) };
        let hides_variable =
            is_environment && bytes.strip_prefix(b"\xef\xbb\xbf").is_some_and(|rest| !rest.starts_with(b"#"));
        if text::is_utf16(&bytes) || hides_variable {
            return Err(bad!(
                "{path} is UTF-16 or starts with a byte order mark, which systemd misreads; save it as plain UTF-8"
            ));
        }
        let text = text::decode(String::from_utf8_lossy(&bytes).as_bytes())?;
        self.facts.files.insert(path.into(), text);
        Ok(())
    }

    pub fn service(&mut self, name: &str) -> Result<Service> {
        let mut paths: Vec<String> = unit::DIRECTORIES.iter().map(|directory| format!("{directory}/{name}")).collect();
        for directory in unit::drop_in_directories(name) {
            paths.extend(
                self.allowed(&directory, self.root.list(&directory))?
                    .into_iter()
                    .filter(|path| path.ends_with(".conf")),
            );
        }
        // With a merged /usr, /lib holds the same files again.
        let is_repeat = |root: &Root, path: &str| path.starts_with("/lib/") && root.exists(&format!("/usr{path}"));
        for path in paths.iter().filter(|path| !is_repeat(self.root, path)).collect::<Vec<_>>() {
            self.read_for_systemd(path, false)?;
        }
        for path in Service::merge(name, &self.facts.files).environment_files {
            let pattern = path.trim_start_matches('-');
            let files = if pattern.contains('*') {
                self.allowed(pattern, self.root.list(paths::parent(pattern)))?
            } else {
                vec![pattern.into()]
            };
            files
                .iter()
                .filter(|file| unit::matches(pattern, file))
                .try_for_each(|file| self.read_for_systemd(file, true))?;
        }
        Ok(Service::merge(name, &self.facts.files))
    }

    /// The config files that kubelet's arguments name.
    pub fn kubelet_config(&mut self, args: &Args) -> Result<()> {
        let directory = args.last("config-dir");
        let drop_ins = directory.map(|directory| self.allowed(directory, self.root.list(directory))).transpose()?;
        args.last("config")
            .into_iter()
            .chain(drop_ins.iter().flatten().map(String::as_str).filter(|path| path.ends_with(".conf")))
            .try_for_each(|path| self.read(path))
    }

    fn find(&mut self, name: &str, first: Option<String>) -> Option<String> {
        let candidates = first.into_iter().chain(PROGRAM_DIRECTORIES.map(|directory| format!("{directory}/{name}")));
        let found = candidates.into_iter().find(|path| self.root.exists(path))?;
        self.facts.programs.insert(found.clone());
        Some(found)
    }

    pub async fn gather(&mut self, config: &Config) -> Result<()> {
        let (kubelet, containerd) = (self.service(paths::KUBELET)?, self.service(paths::CONTAINERD)?);
        // Without the state, our own earlier files can only be told by their header.
        self.facts.files.retain(|path, text| !(path.starts_with("/etc/systemd/") && text.starts_with(paths::HEADER)));
        let kubelet = if kubelet.files.iter().all(|path| self.facts.files.contains_key(path)) {
            kubelet
        } else {
            Service::merge(paths::KUBELET, &self.facts.files)
        };
        let args = Args::parse(
            kubelet.arguments().into_iter().map(|argument| argument.value).chain(config.kubelet.args.clone()),
        );
        self.kubelet_config(&args)?;
        self.read(paths::CONTAINERD_CONFIG)?;
        self.inputs(config)?;
        self.credentials(config, &args);

        let fixed = [paths::WRAPPER, paths::NVIDIA_RUNTIME]
            .into_iter()
            .chain(config.ecr_provider())
            .chain(config.kubelet.path.as_deref());
        let commands = kubelet.commands.iter().filter_map(|command| unit::service::program_of(command));
        self.facts.programs.extend(fixed.map(String::from).chain(commands).filter(|path| self.root.exists(path)));
        self.find("docker", None);
        self.find("podman", None);
        let in_unit = |service: &Service, name: &str| service.program().filter(|path| paths::file_name(path) == name);
        let kubelet = self.find(
            "kubelet",
            config
                .kubelet
                .path
                .clone()
                .filter(|_| config.kubelet.launcher == Launcher::Binary)
                .or(in_unit(&kubelet, "kubelet")),
        );
        let containerd = self.find("containerd", in_unit(&containerd, "containerd"));
        let asks_kubelet = config.kubelet_version().is_none() && config.kubelet.launcher == Launcher::Binary;
        let asks_containerd = config.containerd.version.is_none() && config.manages_containerd();
        let (kubelet, containerd) = tokio::join!(
            host::version(self.root, "kubelet", kubelet.as_ref().filter(|_| asks_kubelet)),
            host::version(self.root, "containerd", containerd.as_ref().filter(|_| asks_containerd)),
        );
        let host = &mut self.facts.host;
        (host.kubelet_version, host.containerd_version) =
            (host.kubelet_version.or(kubelet), host.containerd_version.or(containerd));
        Ok(())
    }

    /// The files that the config names, unless recorded facts already hold them whole.
    pub fn inputs(&mut self, config: &Config) -> Result<()> {
        let masked: Vec<String> =
            self.facts.files.iter().filter(|(_, text)| text.contains(MASK)).map(|(path, _)| path.clone()).collect();
        let cluster = config
            .cluster
            .iter()
            .flat_map(|cluster| [&cluster.ca_file, &cluster.bootstrap_token_file, &cluster.kubeconfig]);
        let mirrors = config.images.mirror.iter().map(|mirror| &mirror.ca_file);
        let named: Vec<&String> =
            cluster.chain(mirrors).flatten().filter(|path| !self.facts.files.contains_key(*path)).collect();
        masked.iter().chain(named).try_for_each(|path| self.read(path))?;
        // Any other CA is copied in a clean form; this one kubelet reads as it is.
        if config.cluster.as_ref().is_some_and(|cluster| cluster.ca_file.as_deref() == Some(paths::CA))
            && let Some(bytes) = self.bytes(paths::CA)?
            && !bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"-----BEGIN CERTIFICATE-----"))
        {
            return Err(bad!(
                "kubelet finds no certificate in {}; save it as PEM in plain UTF-8, unindented and without a byte order mark",
                paths::CA
            ));
        }
        for addon in &config.addon {
            for path in self.allowed(&addon.source, self.root.manifests(&addon.source))? {
                // Not decoded: a manifest keeps its line ends.
                if let Some(bytes) = self.bytes(&path)?.filter(|_| !self.facts.files.contains_key(&path)) {
                    self.facts.files.insert(path.clone(), text::utf8(&bytes).with_context(|| path.clone())?.into());
                }
            }
        }
        Ok(())
    }

    fn credentials(&mut self, config: &Config, args: &Args) {
        let own = if config.cluster.is_some() { Some(paths::KUBECONFIG) } else { args.last("kubeconfig") };
        let text = |path: &str| self.root.text(path).ok().flatten();
        self.facts.credentials = Credentials {
            kubeconfig: own.into_iter().chain(args.last("bootstrap-kubeconfig")).any(|path| self.root.exists(path)),
            ..Credentials::read(text, own, &args.cert_dir())
        };
    }
}

/// The credential providers of kubelet's unit as it is now. Without them, images that need no login can still be had.
pub fn credential_providers(root: &Root) -> Providers {
    let mut reader = Reader { root, originals: &Originals::new(), facts: &mut Facts::default() };
    let providers =
        reader.service(paths::KUBELET).and_then(|service| Providers::read(root, &service.args(), service.variables()));
    providers.unwrap_or_else(|error| {
        tracing::warn!("kubelet's credential providers are not used: {}", describe(&error));
        Providers::default()
    })
}

/// nodeadm's units that would run at boot.
pub fn enabled_nodeadm_units(root: &Root) -> Vec<&'static str> {
    let wanted_by: Vec<String> = root
        .list("/etc/systemd/system")
        .unwrap_or_default()
        .into_iter()
        .filter(|path| path.ends_with(".wants") || path.ends_with(".requires"))
        .collect();
    let is_masked =
        |unit: &str| root.text(&format!("/etc/systemd/system/{unit}")).is_ok_and(|text| text.as_deref() == Some(""));
    let is_wanted = |unit: &str| {
        wanted_by.iter().any(|directory| root.place(&format!("{directory}/{unit}")).symlink_metadata().is_ok())
    };
    NODEADM_UNITS.into_iter().filter(|unit| is_wanted(unit) && !is_masked(unit)).collect()
}
