//! The ways to start kubelet: its binary, Container Linux's wrapper, docker and podman.

use super::{Planner, drop_in::Launch, images, kubelet::Additions};
use crate::config::Launcher;
use crate::model::{args::Args, paths};
use crate::unit::service::{Service, prefix_of, program_of};
use crate::unit::words;
use anyhow::Result;

const INSECURE: &str = "--insecure-options=image";

impl Planner<'_> {
    /// `earlier` is the unit as it stands before our drop-in.
    pub(super) fn launch(&mut self, earlier: &Service, ours: &Additions) -> Result<Launch> {
        let existing = earlier.command.as_ref().map(|command| command.value.as_str());
        let is_container = matches!(self.config.kubelet.launcher, Launcher::Docker | Launcher::Podman);
        if !is_container && !self.keeps_arguments() && self.config.kubelet.path.is_none() {
            let why = format!(
                "kubelet's unit runs {}, to which arguments for kubelet cannot be added; set kubelet.launcher or kubelet.path",
                earlier.program().unwrap_or_default()
            );
            return Err(self.config.wrong("kubelet.launcher", why));
        }
        // Kept as written, with their variables, so that later edits of environment files still count.
        let skipped = if existing.is_some_and(|command| prefix_of(command).contains('@')) { 2 } else { 1 };
        let kept = existing.filter(|_| self.keeps_arguments()).map(words::split).unwrap_or_default();
        let kept: Vec<&str> = kept.iter().skip(skipped).map(|word| word.raw).collect();
        let kept = Some(kept.join(" ")).filter(|kept| !kept.is_empty());

        let (mut launch, program) = match self.config.kubelet.launcher {
            Launcher::Binary => (Launch::default(), earlier.program().unwrap_or_else(|| self.program("kubelet"))),
            Launcher::Wrapper => self.wrapper(earlier)?,
            Launcher::Docker => return self.container("docker", kept, ours),
            Launcher::Podman => return self.container("podman", kept, ours),
        };
        let program = self.config.kubelet.path.clone().unwrap_or(program);
        self.need_program(&program);
        launch.command = match existing.filter(|command| program_of(command).as_ref() == Some(&program)) {
            Some(command) => vec![words::split(command).iter().map(|word| word.raw).collect::<Vec<_>>().join(" ")],
            None => [words::argument(&program, false)].into_iter().chain(kept).collect(),
        };
        Ok(launch)
    }

    fn wrapper(&mut self, earlier: &Service) -> Result<(Launch, String)> {
        let settings = &self.config.kubelet.image;
        let image = images::kubelet_image(self.config, self.facts, &self.resolver)?;
        let tag = image.tag.clone().ok_or_else(|| {
            self.config.wrong("kubelet.image.url", "kubelet-wrapper needs a tag; add kubelet.image.tag")
        })?;
        // rkt finds a name without a scheme by ACI discovery, which only quay.io offers.
        let is_aci =
            image.registry == "quay.io" && !settings.url.as_ref().is_some_and(|url| url.starts_with("docker://"));
        let mut launch = Launch::default();
        launch
            .environment
            .insert("KUBELET_IMAGE_URL".into(), format!("{}{}", if is_aci { "" } else { "docker://" }, image.name()));
        launch
            .environment
            .insert("KUBELET_IMAGE_TAG".into(), image.digest.iter().fold(tag, |tag, digest| format!("{tag}@{digest}")));
        for (name, added) in [("RKT_GLOBAL_ARGS", &settings.runtime_args), ("RKT_RUN_ARGS", &settings.run_args)] {
            let theirs = earlier.environment.get(name).map_or("", |setting| setting.value.trim());
            let mut all: Vec<&str> =
                [theirs].into_iter().chain(added.iter().map(String::as_str)).filter(|text| !text.is_empty()).collect();
            let skips_check = |word: &str| {
                word.strip_prefix("--insecure-options=")
                    .is_some_and(|list| list.split(',').any(|item| matches!(item, "image" | "all" | "all-fetch")))
            };
            if name == "RKT_GLOBAL_ARGS"
                && !is_aci
                && !all.iter().flat_map(|text| text.split_whitespace()).any(skips_check)
            {
                all.push(INSECURE);
            }
            if all.len() > usize::from(!theirs.is_empty()) {
                launch.environment.insert(name.into(), all.join(" "));
            }
        }
        // kubeadm's drop-in replaces the unit's wrapper with the bare binary, so look behind it.
        let wrapper = earlier
            .commands
            .iter()
            .rev()
            .filter_map(|command| program_of(command))
            .find(|program| paths::file_name(program) != "kubelet");
        let installed = self.facts.programs.get(paths::WRAPPER).cloned();
        let in_unit = earlier.program().filter(|program| self.facts.programs.contains(program));
        Ok((launch, wrapper.or(installed).or(in_unit).unwrap_or_else(|| paths::WRAPPER.into())))
    }

    fn container(&mut self, engine: &'static str, kept: Option<String>, ours: &Additions) -> Result<Launch> {
        let settings = &self.config.kubelet;
        let program = settings.path.clone().unwrap_or_else(|| self.program(engine));
        self.need_program(&program);
        let line = |words: &[&str]| words.iter().map(|word| words::argument(word, true)).collect::<Vec<_>>().join(" ");
        let client =
            line(&[&program].into_iter().chain(&settings.image.runtime_args).map(String::as_str).collect::<Vec<_>>());
        let data = self.given("root-dir").unwrap_or(paths::KUBELET_DATA).to_owned();

        // The volumes that kubelet mounts for pods must reach the host, where the runtime looks for them.
        let mut mounts = vec![
            (data.clone(), "rshared"),
            ("/run".into(), "rslave"),
            ("/var/lib/containerd".into(), "rslave"),
            ("/var/log".into(), "rslave"),
        ];
        mounts.extend(
            [("/sys/fs/cgroup", "rw"), ("/etc/kubernetes", "rw"), ("/dev", "rw"), ("/lib/modules", "ro")]
                .map(|(path, mode)| (path.into(), mode)),
        );
        let args =
            Args::parse(self.unit.arguments().into_iter().map(|argument| argument.value).chain(ours.args.clone()));
        let named = ["config", "kubeconfig", "bootstrap-kubeconfig", "image-credential-provider-config"]
            .iter()
            .filter_map(|flag| args.last(flag));
        for directory in named.map(|path| paths::parent(path).to_owned()).chain([args.cert_dir()]) {
            if directory != "/"
                && !mounts.iter().any(|(mounted, _)| std::path::Path::new(&directory).starts_with(mounted))
            {
                mounts.push((directory, "rw"));
            }
        }
        if let Some((path, _)) = mounts.iter().find(|(path, _)| path.contains(':')) {
            return Err(self.config.wrong(
                "kubelet.launcher",
                format!("{engine} cannot mount {path}, as it holds a colon; use another path"),
            ));
        }
        let directories: Vec<&str> = mounts.iter().map(|(path, _)| path.as_str()).collect();
        let mut lines = vec![
            format!("ExecStartPre=-/bin/mkdir -p {}", line(&directories)),
            format!("ExecStartPre=-{client} rm --force kubelet"),
            "ExecStop=".into(),
            format!("ExecStop=-{client} stop --time 30 kubelet"),
            format!("ExecStopPost=-{client} rm --force kubelet"),
        ];
        // The client stays attached: its output is kubelet's, and it ends when kubelet does.
        let mut command = vec![format!(
            "{client} run --name kubelet --privileged --pid host --network host --uts host --cgroupns host --log-driver none"
        )];
        mounts.extend([("/etc/machine-id", "ro"), ("/etc/os-release", "ro")].map(|(path, mode)| (path.into(), mode)));
        command.extend(mounts.iter().map(|(path, mode)| line(&["--volume", &format!("{path}:{path}:{mode}")])));
        // By name only, so that no value shows in a command line.
        let tables =
            ["default", "kubelet", paths::KUBELET].into_iter().filter_map(|name| self.config.environment.get(name));
        let names: std::collections::BTreeSet<&String> =
            tables.chain([&ours.environment]).flat_map(|table| table.keys()).collect();
        command.extend(names.into_iter().map(|name| line(&["--env", name])));
        // For logind. An image need not have the link from /var/run to /run.
        command.push(line(&["--env", "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/dbus/system_bus_socket"]));
        command.extend(settings.image.run_args.iter().map(|argument| line(&[argument])));
        let image = images::kubelet_image(self.config, self.facts, &self.resolver)?.to_string();
        command.push(line(&[&image]));
        self.plan.own_image = Some(([program].into_iter().chain(settings.image.runtime_args.clone()).collect(), image));
        command.extend(kept);
        if engine == "podman" {
            lines.push("Delegate=yes".into());
        }
        Ok(Launch {
            command,
            lines,
            wants: if engine == "docker" { vec!["docker.service"] } else { Vec::new() },
            ..Launch::default()
        })
    }
}
