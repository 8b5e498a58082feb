#!/bin/sh
# Prepares a machine that will become a node image. Run it as root, for example as a Packer shell provisioner.
# Usage: bake-image.sh NODESTRAP.deb COMPONENTS.toml      (`nodestrap components pin` prints the second)
set -eu
package=${1:?name the nodestrap deb}
components=${2:?name the file with the pinned components}

# The package enables nodestrap.service, which joins the cluster at the first boot that has a [cluster] in its config.
dpkg --install "$package"
install -D -m 644 "$components" /etc/nodestrap/config.d/components.toml

# This downloads the programs and tries them, and starts no service. The builder has user data of its own, which
# cloud.provider=none keeps nodestrap from reading.
nodestrap components fetch --set cloud.provider=none
nodestrap components list --set cloud.provider=none
