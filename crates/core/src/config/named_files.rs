//! The files on the node that a config names, and from which a plan takes something.

use super::{Config, Login, Trust};

impl Config {
    /// The CA files, the token file and the kubeconfig, for the cluster and for registry mirrors.
    pub fn credential_files(&self) -> Vec<&str> {
        let mut files: Vec<&str> = Vec::new();
        if let Some(cluster) = &self.cluster {
            if let Some(Trust::File(path)) = cluster.trust() {
                files.push(path);
            }
            if let Some(Login::TokenFile(path)) = cluster.login() {
                files.push(path);
            }
            files.extend(cluster.kubeconfig());
        }
        files.extend(self.images.mirror.iter().filter_map(|mirror| mirror.ca_file.as_deref()));
        files
    }
}
