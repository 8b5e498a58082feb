//! Reads the files that the plan depends on, as they would be without nodestrap's changes.

use crate::host::files::{Root, is_denied};
use anyhow::{Context, Result};
use nodestrap_core::config::{Config, Login, Trust};
use nodestrap_core::facts::{Credentials, Facts, Originals};
use nodestrap_core::model::{args::Args, error::bad, limits, paths, secret::MASK, text};
use nodestrap_core::plan::environment;
use nodestrap_core::unit::{self, manager, service::Service};

const UTF8_BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Reads files below `root` into `facts`.
pub struct Reader<'a> {
    pub root: &'a Root,
    /// What each file held before nodestrap changed it. This is read in place of the file on disk, so that a plan never
    /// builds on the result of an earlier plan.
    pub originals: &'a Originals,
    pub facts: &'a mut Facts,
}

/// The units of kubelet and containerd, each merged with its drop-ins.
pub struct Services {
    pub kubelet: Service,
    pub containerd: Service,
}

#[derive(Clone, Copy, PartialEq)]
enum SystemdFile {
    /// A unit or one of its drop-ins.
    Unit,
    /// A file that `EnvironmentFile=` names.
    Environment,
}

impl Reader<'_> {
    /// Reads every file that planning for this config needs, and kubelet's credentials.
    pub fn all_files(&mut self, config: &Config) -> Result<Services> {
        let mut kubelet = self.service(paths::KUBELET)?;
        let containerd = self.service(paths::CONTAINERD)?;
        for table in config.environment.keys() {
            // These files serve only for warnings, so one that cannot be read must not stop the plan.
            let _ = self.rivals_of_environment(table);
        }
        // If nodestrap's state file is lost there are no originals, so the units and drop-ins that nodestrap wrote have
        // just been read like any others. They are known by their header, and dropped.
        self.facts.files.retain(|path, text| {
            let is_own_systemd_file = path.starts_with("/etc/systemd/") && text.starts_with(paths::HEADER);
            !is_own_systemd_file
        });
        let was_merged_with_dropped_file = kubelet.files.iter().any(|path| !self.facts.files.contains_key(path));
        if was_merged_with_dropped_file {
            kubelet = self.merged(paths::KUBELET);
        }

        let unit_arguments = kubelet.arguments().into_iter().map(|argument| argument.value);
        let args = Args::parse(unit_arguments.chain(config.kubelet.args.clone()));
        self.kubelet_config(&args)?;
        self.kubelet_surroundings(&args)?;
        super::containerd_files::read(self, Some(config))?;
        self.files_named_in_config(config)?;
        self.facts.credentials = kubelet_credentials(self.root, config, &args);
        Ok(Services { kubelet, containerd })
    }

    /// Reads the unit `name` with its drop-ins and environment files, and merges them as systemd does.
    pub fn service(&mut self, name: &str) -> Result<Service> {
        let mut unit_files: Vec<String> =
            unit::DIRECTORIES.iter().map(|directory| format!("{directory}/{name}")).collect();
        for directory in unit::drop_in_directories(name) {
            unit_files.extend(self.drop_ins(&directory)?);
        }
        for path in &unit_files {
            // With a merged /usr, /lib holds the same files again.
            let is_repeat = path.starts_with("/lib/") && self.root.exists(&format!("/usr{path}"));
            if !is_repeat {
                self.read_for_systemd(path, SystemdFile::Unit)?;
            }
        }
        // Only the merged unit tells which environment files there are, and they must then be merged in too.
        for setting in self.merged(name).environment_files {
            self.environment_files(&setting)?;
        }
        Ok(self.merged(name))
    }

    /// The unit `name` as the files read so far make it.
    fn merged(&self, name: &str) -> Service {
        Service::merge_on_host(name, &self.facts.files, &self.facts.host.hostname)
    }

    /// Reads the files that may set the same variables as this table of the config's `[environment]`.
    fn rivals_of_environment(&mut self, table: &str) -> Result<()> {
        if let Some(unit) = environment::unit_of(table) {
            return self.service(&unit).map(drop);
        }
        for directory in manager::DROP_IN_DIRECTORIES {
            for path in self.drop_ins(directory)? {
                self.read_for_systemd(&path, SystemdFile::Unit)?;
            }
        }
        Ok(())
    }

    /// Reads the files that one `EnvironmentFile=` names: a path or a glob, after a `-` if it may be absent.
    fn environment_files(&mut self, setting: &str) -> Result<()> {
        let pattern = setting.trim_start_matches('-');
        let candidates = if pattern.contains('*') {
            self.unless_denied(pattern, self.root.list(paths::parent(pattern)))?
        } else {
            vec![pattern.to_owned()]
        };
        for path in &candidates {
            if unit::matches(pattern, path) {
                self.read_for_systemd(path, SystemdFile::Environment)?;
            }
        }
        Ok(())
    }

    /// Reads the files that the config names, unless recorded facts already hold them. A recorded file whose secrets
    /// are masked is read again, since this machine may have it whole.
    pub fn files_named_in_config(&mut self, config: &Config) -> Result<()> {
        let mut to_read: Vec<String> = Vec::new();
        for (path, text) in &self.facts.files {
            if text.contains(MASK) {
                to_read.push(path.clone());
            }
        }
        for path in trust_and_login_files(config) {
            if !self.facts.files.contains_key(path) {
                to_read.push(path.to_owned());
            }
        }
        for path in &to_read {
            self.read(path)?;
        }
        // kubelet reads its CA from `paths::CA`. A CA file elsewhere is copied there in a clean form, but one that is
        // there already is not rewritten, so it must suit kubelet as it is.
        if cluster_ca_file(config) == Some(paths::CA) {
            self.check_kubelet_can_read_ca()?;
        }
        for addon in &config.addon {
            self.addon_manifests(&addon.source)?;
        }
        Ok(())
    }

    fn check_kubelet_can_read_ca(&mut self) -> Result<()> {
        let Some(bytes) = self.bytes(paths::CA)? else { return Ok(()) };
        let mut lines = bytes.split(|&byte| byte == b'\n');
        if lines.any(|line| line.starts_with(b"-----BEGIN CERTIFICATE-----")) {
            return Ok(());
        }
        Err(bad!(
            "kubelet finds no certificate in {}; save it as PEM in plain UTF-8, unindented and without a byte order mark",
            paths::CA
        ))
    }

    /// Reads the manifest at `source`, or those in that directory. Unlike `read`, it keeps their line ends.
    fn addon_manifests(&mut self, source: &str) -> Result<()> {
        for path in self.unless_denied(source, self.root.manifests(source))? {
            let Some(bytes) = self.bytes(&path)? else { continue };
            if self.facts.files.contains_key(&path) {
                continue;
            }
            let manifest = text::utf8(&bytes).with_context(|| path.clone())?;
            self.facts.files.insert(path, manifest.into());
        }
        Ok(())
    }

    /// The paths of the `.conf` files in a directory.
    fn drop_ins(&mut self, directory: &str) -> Result<Vec<String>> {
        let mut entries = self.unless_denied(directory, self.root.list(directory))?;
        entries.retain(|path| path.ends_with(".conf"));
        Ok(entries)
    }

    /// Adds a file's text to the facts, if the file exists.
    pub fn read(&mut self, path: &str) -> Result<()> {
        if let Some(bytes) = self.bytes(path)? {
            let text = text::decode(&bytes).with_context(|| path.to_owned())?;
            self.facts.files.insert(path.into(), text);
        }
        Ok(())
    }

    /// Like `read`, but refuses an encoding that systemd misreads. The plan would otherwise count on settings that
    /// systemd never sees.
    fn read_for_systemd(&mut self, path: &str, kind: SystemdFile) -> Result<()> {
        let Some(bytes) = self.bytes(path)? else { return Ok(()) };
        // In an environment file a byte order mark spoils the first line, which is harmless only if that is a comment.
        let hides_variable = kind == SystemdFile::Environment
            && bytes.strip_prefix(UTF8_BYTE_ORDER_MARK).is_some_and(|rest| !rest.starts_with(b"#"));
        if text::is_utf16(&bytes) || hides_variable {
            return Err(bad!(
                "{path} is UTF-16 or starts with a byte order mark, which systemd misreads; save it as plain UTF-8"
            ));
        }
        // Bytes that are not UTF-8 are replaced first, since `decode` would refuse the whole file for them.
        let valid_utf8 = String::from_utf8_lossy(&bytes);
        let text = text::decode(valid_utf8.as_bytes())?;
        self.facts.files.insert(path.into(), text);
        Ok(())
    }

    /// A file's contents before nodestrap changed it. None if it did not exist, or this user may not read it.
    pub fn bytes(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        match self.originals.get(path) {
            Some(original) => Ok(original.clone()),
            None => self.unless_denied(path, self.root.bytes(path, &limits::HOST_FILE)),
        }
    }

    /// Passes on the result of reading `path`. If this user may not read it, notes that in the facts and gives an empty
    /// result in place of failing, so that a preview works without root.
    pub fn unless_denied<T: Default>(&mut self, path: &str, result: Result<T>) -> Result<T> {
        match result {
            Err(error) if is_denied(&error) => {
                self.facts.unreadable.insert(path.into());
                Ok(T::default())
            }
            result => result,
        }
    }
}

fn cluster_ca_file(config: &Config) -> Option<&str> {
    match config.cluster.as_ref()?.trust()? {
        Trust::File(path) => Some(path.as_str()),
        Trust::Certificates(_) | Trust::Hash(_) => None,
    }
}

/// The CA files, token file and kubeconfig that the config names for the cluster and for registry mirrors.
fn trust_and_login_files(config: &Config) -> Vec<&str> {
    let mut files: Vec<&str> = Vec::new();
    files.extend(cluster_ca_file(config));
    if let Some(cluster) = &config.cluster {
        if let Some(Login::TokenFile(path)) = cluster.login() {
            files.push(path);
        }
        files.extend(cluster.kubeconfig());
    }
    files.extend(config.images.mirror.iter().filter_map(|mirror| mirror.ca_file.as_deref()));
    files
}

/// What kubelet, started with `args`, has kept from an earlier join.
fn kubelet_credentials(root: &Root, config: &Config, args: &Args) -> Credentials {
    // With a `[cluster]` in the config nodestrap joins the node, and chooses the kubeconfig's path itself.
    let kubeconfig = if config.cluster.is_some() { Some(paths::KUBECONFIG) } else { args.last("kubeconfig") };
    let bootstrap_kubeconfig = args.last("bootstrap-kubeconfig");
    let has_kubeconfig = [kubeconfig, bootstrap_kubeconfig].into_iter().flatten().any(|path| root.exists(path));
    if let Some(path) = kubeconfig {
        // Loading a kubeconfig has its token masked in all later output. One that does not load has none to mask.
        let _ = crate::kube::load(root, path);
    }
    let contents_of = |path: &str| root.text(path).ok().flatten();
    Credentials { kubeconfig: has_kubeconfig, ..Credentials::read(contents_of, kubeconfig, &args.cert_dir()) }
}

/// kubelet's unit as it is now, with nodestrap's own drop-in.
pub fn current_kubelet_service(root: &Root) -> Result<Service> {
    let mut facts = Facts::default();
    facts.host.hostname = super::host::hostname(root).unwrap_or_default();
    let mut reader = Reader { root, originals: &Originals::new(), facts: &mut facts };
    reader.service(paths::KUBELET)
}
