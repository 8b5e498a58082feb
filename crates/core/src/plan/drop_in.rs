//! kubelet's drop-in, beside the unit and the drop-ins that are already there.

use super::{Planner, kubelet::Additions};
use crate::model::finding::Code;
use crate::model::{args, args::Args, paths, proxy_env::Environment, secret};
use crate::unit::service::Service;
use crate::unit::{env_file, words};
use anyhow::Result;

const UNIT: &str = "[Unit]
Description=Kubernetes node agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Restart=always
RestartSec=2
";

/// How kubelet is started, up to where our arguments begin.
#[derive(Default)]
pub struct Launch {
    /// Words of `ExecStart=`, already quoted.
    pub command: Vec<String>,
    pub environment: Environment,
    /// Units to start first.
    pub wants: Vec<&'static str>,
    /// Further lines of `[Service]`.
    pub lines: Vec<String>,
}

impl Planner<'_> {
    /// Plans the drop-in, and returns the service as it will be.
    pub(super) fn drop_in(&mut self, ours: &Additions) -> Result<Service> {
        let path = paths::drop_in(paths::KUBELET);
        let earlier = Service::merge_while(paths::KUBELET, &self.facts.files, |file| {
            paths::file_name(file) < paths::DROP_IN_NAME
        });
        let mut launch = self.launch(&earlier, ours)?;
        if self.unit.masked {
            self.plan.notes.push(
                Code::UnitMasked
                    .found("kubelet.service is masked")
                    .remedy("Run `systemctl unmask kubelet.service` and apply again."),
            );
        }
        if !self.unit.exists {
            self.add(paths::KUBELET_UNIT, format!("{}{UNIT}", paths::HEADER), 0o644, &[paths::KUBELET])?;
        }
        if !self.unit.exists || self.config.cluster.is_some() {
            // This starts kubelet at boot even when nodestrap cannot run.
            self.add(
                &paths::drop_in("multi-user.target"),
                format!("{}[Unit]\nWants={}\n", paths::HEADER, paths::KUBELET),
                0o644,
                &[],
            )?;
        }
        if self.config.manages_containerd() && self.uses_containerd() {
            launch.wants.push(paths::CONTAINERD);
        }

        let mut text = format!("{}[Unit]\nConditionPathExists=!{}\n", paths::HEADER, paths::HOLD);
        launch.wants.iter().for_each(|unit| text += &format!("Wants={unit}\nAfter={unit}\n"));
        let mut environment = self
            .config
            .environment
            .get("kubelet")
            .or(self.config.environment.get(paths::KUBELET))
            .cloned()
            .unwrap_or_default();
        environment.extend(launch.environment.into_iter().chain(ours.environment.clone()));
        text += &format!("\n[Service]\n{}", self.environment_lines(paths::KUBELET, &environment)?);
        launch.lines.iter().for_each(|line| text += &format!("{line}\n"));
        let expands =
            !launch.command.first().is_some_and(|command| crate::unit::service::prefix_of(command).contains(':'));
        let command =
            launch.command.into_iter().chain(ours.args.iter().map(|argument| words::argument(argument, expands)));
        text += &format!("ExecStart=\nExecStart={}\n", command.collect::<Vec<_>>().join(" \\\n    "));
        self.add(&path, text, 0o644, &[paths::KUBELET])?;

        let mut files = self.facts.files.clone();
        files.extend(self.plan.files.iter().map(|(path, file)| (path.clone(), file.contents.clone())));
        let merged = Service::merge(paths::KUBELET, &files);
        self.say_who_wins(&merged, &environment, ours);
        Ok(merged)
    }

    /// `Environment=` lines. Any user can read those through systemd, so secrets go into a file that only root can.
    pub(super) fn environment_lines(&mut self, unit: &str, environment: &Environment) -> Result<String> {
        let (secrets, plain): (Vec<_>, Vec<_>) =
            environment.iter().partition(|(name, value)| secret::is_secret_variable(name, value));
        let mut lines: String =
            plain.iter().map(|(name, value)| format!("Environment={}\n", words::assignment(name, value))).collect();
        if !secrets.is_empty() {
            let path = format!("/etc/systemd/system/{unit}.d/20-nodestrap.env");
            let variables: String = secrets.iter().map(|(name, value)| env_file::line(name, value)).collect();
            self.add(&path, format!("{}{variables}", paths::HEADER), 0o600, &[unit])?;
            lines += &format!("EnvironmentFile={path}\n");
        }
        Ok(lines)
    }

    fn say_who_wins(&mut self, merged: &Service, environment: &Environment, ours: &Additions) {
        let path = paths::drop_in(paths::KUBELET);
        let mut say = |text: String| self.plan.notes.push(Code::SettingOverridden.found(text));
        for (name, value) in environment {
            match (merged.environment.get(name), self.unit.environment.get(name)) {
                (Some(winner), _) if winner.value != *value => {
                    say(format!("{name} is set by {}, which wins over nodestrap's {path}", winner.file))
                }
                (None, _) => say(format!(
                    "{name} is cleared by an empty Environment= in a drop-in after nodestrap's {path}, which wins"
                )),
                (_, Some(loser)) if loser.value != *value => {
                    say(format!("{name} is also set by {}; nodestrap's {path} wins", loser.file))
                }
                _ => {}
            }
        }
        if let Some(image) = merged
            .environment
            .get("KUBELET_IMAGE")
            .filter(|image| !image.value.is_empty() && environment.contains_key("KUBELET_IMAGE_URL"))
        {
            say(format!(
                "KUBELET_IMAGE is set by {}, which wins over nodestrap's KUBELET_IMAGE_URL and KUBELET_IMAGE_TAG",
                image.file
            ));
        }
        if let Some(command) = merged.command.as_ref().filter(|command| command.file != path) {
            return say(format!(
                "ExecStart is set by {}, which wins over nodestrap's {path}: kubelet gets none of nodestrap's arguments",
                command.file
            ));
        }
        let (added, words) = (Args::parse(ours.args.clone()), self.unit.arguments());
        let label = |text: &str| {
            text.split_once('=').map_or((text.to_owned(), String::new()), |(key, value)| (key.into(), value.into()))
        };
        let labels: Environment = added.all("node-labels").flat_map(args::items).map(label).collect();
        for flag in &self.theirs.flags {
            let (name, value, file) =
                (flag.name.as_str(), flag.value.as_deref().unwrap_or("true"), &words[flag.index].file);
            if name == "node-labels" {
                let differing = args::items(value)
                    .map(label)
                    .filter(|(key, value)| labels.get(key).is_some_and(|ours| ours != value));
                differing.for_each(|(key, _)| {
                    say(format!("the label {key} is also set by {file}; nodestrap's {path} wins"))
                });
            } else if !["register-with-taints", "feature-gates"].contains(&name)
                && added.all(name).last().is_some_and(|ours| ours != value)
            {
                say(format!("--{name} is also set by {file}; nodestrap's {path} wins"));
            }
        }
    }
}
