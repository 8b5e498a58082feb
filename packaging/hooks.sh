# shellcheck shell=sh disable=SC2317 # Shared by the deb, the rpm and the tarball; each script calls only some.

if_booted() {
    if [ -d /run/systemd/system ]; then "$@" || true; fi
}

after_unpacking() {
    systemd-sysusers nodestrap.conf
    journalctl --update-catalog || true
    if_booted systemctl daemon-reload
}

# Never nodestrap.service: running it again could restart kubelet.
restart_daemons() {
    if_booted systemctl try-restart nodestrap-agent.service nodestrap-proxy.service nodestrap-labeler.service
}

before_removal() {
    if_booted systemctl stop nodestrap-proxy.socket nodestrap-proxy.service nodestrap-labeler.service \
        nodestrap-agent.service nodestrap.service
    # kubelet does not start while this exists, and nothing will be left to lift it.
    rm -f /run/nodestrap/hold
    if grep -qs 'bin/nodestrap' /var/lib/kubelet/kubeconfig; then
        echo "warning: kubelet signs in with 'nodestrap token'; it will lose the cluster when its token expires" >&2
    fi
}

after_removal() {
    journalctl --update-catalog || true
    if_booted systemctl daemon-reload
}
