//! What client-go, and so kubelet, refuses in a kubeconfig.

use super::{Entries, Kubeconfig, non_empty};
use crate::model::{error::bad, json};
use anyhow::Result;
use serde_json::Value;
use std::collections::BTreeSet;

const EXEC_GROUP: &str = "client.authentication.k8s.io/";
const EXEC_VERSIONS: [&str; 3] = ["v1", "v1beta1", "v1alpha1"];

impl Kubeconfig {
    /// Says why kubelet could not use this kubeconfig, if it could not. `parse` accepts more, since it also reads the
    /// files of programs that are less strict.
    pub fn check(text: &str) -> Result<()> {
        let file = json::yaml(text)?;
        check_file(&file)?;
        let kubeconfig = Self::parse(text, "")?;
        let Entries { cluster, user } = Entries::of_current_context(&file)?;
        check_cluster(cluster, &kubeconfig)?;
        check_user(user, &kubeconfig)
    }
}

fn check_file(file: &Value) -> Result<()> {
    for (key, expected) in [("apiVersion", "v1"), ("kind", "Config")] {
        if let Some(found) = non_empty(&file[key])
            && found != expected
        {
            return Err(bad!("its {key} is {found:?}; a kubeconfig has {key}: {expected}"));
        }
    }
    for list in ["contexts", "clusters", "users"] {
        let mut names = BTreeSet::new();
        for entry in json::items(&file[list]) {
            let name = super::name_in(&entry["name"]);
            if !names.insert(name) {
                return Err(bad!("two of its {list} are named {name:?}; remove one"));
            }
        }
    }
    // Without a current context, client-go looks for entries whose name is empty.
    let has_unnamed = |list: &str| super::entry_named(&file[list], "").is_some();
    if non_empty(&file["current-context"]).is_none() && !has_unnamed("contexts") && !has_unnamed("clusters") {
        return Err(bad!("it has no current-context; set that to the name of one of its contexts"));
    }
    Ok(())
}

fn check_cluster(cluster: &Value, kubeconfig: &Kubeconfig) -> Result<()> {
    refuse_file_beside_data(cluster, "certificate-authority")?;
    if kubeconfig.is_insecure && kubeconfig.ca.is_some() {
        return Err(bad!("it has both a CA and insecure-skip-tls-verify; remove the second"));
    }
    Ok(())
}

fn check_user(user: &Value, kubeconfig: &Kubeconfig) -> Result<()> {
    if kubeconfig.cert.is_some() {
        refuse_file_beside_data(user, "client-certificate")?;
        refuse_file_beside_data(user, "client-key")?;
        if kubeconfig.key.is_none() {
            return Err(bad!("it has a client certificate without a key; add client-key or client-key-data"));
        }
    }
    if kubeconfig.token.is_some() && kubeconfig.basic_auth.is_some() {
        return Err(bad!("it has both a token and a username or password; remove one"));
    }
    let impersonation = &kubeconfig.impersonation;
    if impersonation.user.is_none() && !impersonation.headers().is_empty() {
        return Err(bad!("it has as-uid, as-groups or as-user-extra without a user to act as; add `as`"));
    }
    check_plugin(kubeconfig)
}

fn check_plugin(kubeconfig: &Kubeconfig) -> Result<()> {
    let Some(plugin) = &kubeconfig.exec else { return Ok(()) };
    if kubeconfig.auth_provider.is_some() {
        return Err(bad!("it has both exec and auth-provider; remove the second"));
    }
    if plugin.command.is_empty() {
        return Err(bad!("its exec section has no command"));
    }
    if plugin.env.iter().flatten().any(|variable| variable.name.is_empty()) {
        return Err(bad!("a variable in its exec section has no name"));
    }
    let version = plugin.api_version.strip_prefix(EXEC_GROUP).unwrap_or_default();
    if !EXEC_VERSIONS.contains(&version) {
        return Err(bad!("its exec section has the apiVersion {:?}; use {EXEC_GROUP}v1", plugin.api_version));
    }
    match plugin.interactive_mode.as_deref().unwrap_or_default() {
        "Never" | "IfAvailable" => Ok(()),
        // Only the earlier versions have a default.
        "" if version != "v1" => Ok(()),
        "Always" if kubeconfig.plugin_in_use().is_none() => Ok(()),
        _ => Err(bad!("its exec section needs interactiveMode: Never, since kubelet has no terminal")),
    }
}

fn refuse_file_beside_data(table: &Value, key: &str) -> Result<()> {
    if non_empty(&table[key]).is_some() && non_empty(&table[format!("{key}-data")]).is_some() {
        return Err(bad!("it has both {key} and {key}-data; remove one"));
    }
    Ok(())
}
