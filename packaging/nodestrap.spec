# packaging/assemble fills the build root, so there is nothing to build, install or post-process.
%global __os_install_post %{nil}
%global _build_id_links none
%global source_date_epoch_from_changelog 0
%global _binary_filedigest_algorithm 8

Name: nodestrap
Version: %{package_version}
Release: 1
Summary: Turns a Linux machine into a Kubernetes node and keeps it one
License: Apache-2.0
AutoReqProv: no
Requires: libc.so.6(GLIBC_2.34)(64bit), libgcc_s.so.1()(64bit), systemd
Requires(post,preun,postun): systemd
Recommends: ca-certificates

%description
nodestrap plans kubelet's and containerd's files from a TOML config and the
machine's facts, applies them, and rolls back if kubelet does not come up.
It also drains a node before a spot interruption, and proxies the API
server's health checks.

%files
%defattr(-,root,root,-)
%dir /etc/nodestrap
%dir /etc/nodestrap/config.d
/usr/bin/nodestrap
/usr/lib/systemd/*/*
/usr/lib/sysusers.d/nodestrap.conf
/usr/share/bash-completion/completions/nodestrap
/usr/share/fish/vendor_completions.d/nodestrap.fish
/usr/share/zsh/site-functions/_nodestrap
%doc /usr/share/doc/nodestrap
%doc /usr/share/man/*/*
%license /usr/share/licenses/nodestrap

%post
. ./hooks.sh
if [ "$1" = 1 ]; then
    systemctl --quiet --no-reload preset nodestrap.service nodestrap-agent.service \
        nodestrap-proxy.socket nodestrap-proxy.service nodestrap-labeler.service
fi
after_unpacking
if [ "$1" != 1 ]; then restart_daemons; fi

%preun
. ./hooks.sh
if [ "$1" = 0 ]; then
    before_removal
    systemctl --quiet --no-reload disable nodestrap.service nodestrap-agent.service \
        nodestrap-proxy.socket nodestrap-proxy.service nodestrap-labeler.service || true
fi

%postun
. ./hooks.sh
if [ "$1" = 0 ]; then after_removal; fi
