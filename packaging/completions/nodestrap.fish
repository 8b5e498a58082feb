# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_nodestrap_global_optspecs
    string join \n config= set= root= facts= simulate= strict output= h/help V/version
end

function __fish_nodestrap_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_nodestrap_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_nodestrap_using_subcommand
    set -l cmd (__fish_nodestrap_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c nodestrap -n "__fish_nodestrap_needs_command" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_needs_command" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_needs_command" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_needs_command" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_needs_command" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_needs_command" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_needs_command" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -s V -l version -d 'Print version'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "plan" -d 'Show what apply would change, and change nothing'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "apply" -d 'Put the config in force, and roll the change back if it breaks the node'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "rollback" -d 'Undo the last change, or return to the files and programs of an earlier apply'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "history" -d 'List the changes that apply and rollback have made, each as a numbered generation'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "reset" -d 'Stop what nodestrap started, and put back every file that it replaced'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "facts" -d 'Print what nodestrap finds out about this machine: its cloud instance, versions and unit files'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "config" -d 'Check the config, show it merged, or wrap it as user data'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "components" -d 'Pin, download and list the programs that nodestrap installs, such as kubelet and containerd'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "image" -d 'Apply the config\'s image rules to names and manifests, and check or pull the images'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "proxy" -d 'Serve kube-apiserver\'s health endpoints to callers without credentials'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "agent" -d 'Drain the node before a spot interruption or maintenance, and report its problems on the Node. nodestrap-agent.service runs this'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "rehearse" -d 'Try out a spot interruption: this really drains the node and runs your hooks, and then uncordons it'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "labeler" -d 'Give spot Nodes their node-role.kubernetes.io label. Run it on the control plane'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "wait" -d 'Wait for a URL to answer with success several times in a row'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "status" -d 'Show this node\'s services, its edited files, and how the last apply ended'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "nodes" -d 'List a cluster\'s nodes, those with a problem first. Run it wherever kubectl works'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "doctor" -d 'Find out why this node does not work, and what to do about it. It exits 1 if it finds an error'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "explain" -d 'Say what an error code such as swap-on means. Without a code, list them all'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "bundle" -d 'Write an archive for a support ticket, with the node\'s config, units, logs and problems, and without its secrets'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "token" -d 'Print a login token for an EKS cluster, as `aws eks get-token` does'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "simulate" -d 'Serve a simulated cloud metadata service on loopback, for testing other programs'
complete -c nodestrap -n "__fish_nodestrap_needs_command" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l from -d 'Compare the config with this older one, and not with the node\'s files. It takes what --config takes' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l check -d 'Exit 3 if apply would change anything, and 1 if something could not be compared'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand plan" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l wait -d 'Wait until kubelet is healthy, or the Node is registered or Ready [default: healthy, and none with --root]' -r -f -a "none\t''
healthy\t''
registered\t''
ready\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l force -d 'Apply a config even if it was rolled back before, or if the API server does not accept its address, login or kubelet version'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l boot -d 'Keep trying after a failure, and meanwhile start kubelet with the files that it has. nodestrap.service uses this'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand apply" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -l dry-run -d 'Show what would change, and change nothing'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rollback" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -l diff -d 'Show how each generation\'s files differ from those of the one before, without secrets'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand history" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l drain-timeout -d 'How long the drain may take. If pods remain, nothing is reset' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l dry-run -d 'Show what would be removed, restored and left, and change nothing'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l retire -d 'Drain the node first, and remove kubelet\'s kubeconfig, certificates and keys too'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l no-drain -d 'Retire the node without a drain, as when its cluster is gone'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand reset" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand facts" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand facts" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand facts" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand facts" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand facts" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand facts" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand facts" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand facts" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -f -a "check" -d 'Report every error in the config, with its file and line. It needs no node; `plan` also checks what depends on one'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -f -a "show" -d 'Print the merged config as TOML, with each value\'s source and without secrets'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -f -a "schema" -d 'Print a JSON Schema of the config'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -f -a "user-data" -d 'Check a config, and print it as user data for a cloud'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and not __fish_seen_subcommand_from check show schema user-data help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from check" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from check" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from check" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from check" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from check" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from check" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from check" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from check" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from show" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from show" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from show" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from show" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from show" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from show" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from show" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from show" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from schema" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from schema" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from schema" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from schema" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from schema" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from schema" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from schema" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from schema" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l include -d 'A cloud-config or script to put into the same user data. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l gzip -d 'Compress the user data'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from user-data" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from help" -f -a "check" -d 'Report every error in the config, with its file and line. It needs no node; `plan` also checks what depends on one'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from help" -f -a "show" -d 'Print the merged config as TOML, with each value\'s source and without secrets'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from help" -f -a "schema" -d 'Print a JSON Schema of the config'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from help" -f -a "user-data" -d 'Check a config, and print it as user data for a cloud'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand config; and __fish_seen_subcommand_from help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -f -a "pin" -d 'Print the [components.*] tables with their hashes, from the checksum files of the mirrors or the publishers'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -f -a "fetch" -d 'Download the components to /opt/nodestrap without putting them to use, as when baking an image'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -f -a "list" -d 'List the versions that the config names or that are downloaded, and why each is kept'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and not __fish_seen_subcommand_from pin fetch list help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -l arch -d 'The node\'s architecture, if it is not this machine\'s' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from pin" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l to -d 'Fill DIR as a mirror instead, for every architecture that has a hash' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l arch -d 'The node\'s architecture, if it is not this machine\'s' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from fetch" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -l arch -d 'The node\'s architecture, if it is not this machine\'s' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from help" -f -a "pin" -d 'Print the [components.*] tables with their hashes, from the checksum files of the mirrors or the publishers'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from help" -f -a "fetch" -d 'Download the components to /opt/nodestrap without putting them to use, as when baking an image'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from help" -f -a "list" -d 'List the versions that the config names or that are downloaded, and why each is kept'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand components; and __fish_seen_subcommand_from help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -f -a "resolve" -d 'Print each image name as the config\'s pins, architecture rules and rewrites change it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -f -a "rewrite" -d 'Resolve the images in YAML and JSON manifests, changing nothing else'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -f -a "list" -d 'List the images that this node, and these manifests, need'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -f -a "check" -d 'Ask the mirrors and registries whether the images that `image list` shows exist for this architecture'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -f -a "pull" -d 'Have containerd pull the images that `image list` shows'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and not __fish_seen_subcommand_from resolve rewrite list check pull help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -l explain -d 'Also say which rules gave each result'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from resolve" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l in-place -d 'Replace the files, and only if all of them parse'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l check -d 'Only list what would change, and exit 3 if anything would'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from rewrite" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from list" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from list" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from list" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from list" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from list" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from list" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from list" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from list" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from check" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from check" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from check" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from check" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from check" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from check" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from check" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from check" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from pull" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from pull" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from pull" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from pull" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from pull" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from pull" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from pull" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from pull" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from help" -f -a "resolve" -d 'Print each image name as the config\'s pins, architecture rules and rewrites change it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from help" -f -a "rewrite" -d 'Resolve the images in YAML and JSON manifests, changing nothing else'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from help" -f -a "list" -d 'List the images that this node, and these manifests, need'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from help" -f -a "check" -d 'Ask the mirrors and registries whether the images that `image list` shows exist for this architecture'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from help" -f -a "pull" -d 'Have containerd pull the images that `image list` shows'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand image; and __fish_seen_subcommand_from help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l listen -d 'Overrides proxy.listen' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l upstream -d 'Overrides proxy.upstream' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l server-name -d 'Overrides proxy.server-name' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l ca-cert -d 'Overrides proxy.ca-cert' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l client-cert -d 'Overrides proxy.client-cert' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l client-key -d 'Overrides proxy.client-key' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -f -a "cert" -d 'Make the proxy\'s client certificate from the cluster\'s CA, or renew it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -f -a "sidecar" -d 'Print kube-apiserver\'s static pod with the proxy added and its probes pointed at it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and not __fish_seen_subcommand_from cert sidecar help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l ca-cert -d 'The cluster\'s CA [default: /etc/kubernetes/pki/ca.crt]' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l ca-key -d 'The CA\'s key [default: /etc/kubernetes/pki/ca.key]' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l dir -d 'Where to write ca.crt, client.crt and client.key [default: /etc/nodestrap/proxy]' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l group -d 'A group that may ask for single checks such as /readyz/etcd: system:monitoring, or one bound to a narrower role' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l lifetime -d 'How long the certificate is valid' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l renew-within -d 'Keep a certificate that fits the CA and the group, unless it ends within this time' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l for-sidecar -d 'Let the sidecar\'s user read the key, in place of nodestrap-proxy.service\'s'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from cert" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -l image -d 'The proxy\'s image. The config\'s image rules apply to it' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from sidecar" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from help" -f -a "cert" -d 'Make the proxy\'s client certificate from the cluster\'s CA, or renew it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from help" -f -a "sidecar" -d 'Print kube-apiserver\'s static pod with the proxy added and its probes pointed at it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand proxy; and __fish_seen_subcommand_from help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -l diagnose-once -d 'Make one round of checks for the running agent, print the diagnosis and exit'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand agent" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -l timeout -d 'How long the hooks and the drain may take' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand rehearse" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l kubeconfig -d 'Overrides labeler.kubeconfig' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l once -d 'Label the Nodes that there are now, and exit'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand labeler" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l count -d 'How many successes in a row are needed; 0 turns the check off' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l interval -d 'The time between checks' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l timeout -d 'When to give up' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l ca-cert -d 'Trust this CA in place of the system\'s' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l client-cert -d 'A client certificate' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l client-key -d 'The client certificate\'s key' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand wait" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand status" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand status" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand status" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand status" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand status" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand status" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand status" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand status" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l kubeconfig -d 'The kubeconfig; by default the one in KUBECONFIG, or ~/.kube/config' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -s l -l selector -d 'Only the Nodes with these labels, as in kubectl' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l each -d 'Give each Node a line of its own, also where several are alike'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand nodes" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l journal -d 'Look only at this log, which may come from journalctl, syslog, `systemctl status` or kubelet itself. Give - for standard input' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l timeout -d 'How long each check may take; by default 8s, and up to 64s on a busy machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand doctor" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand explain" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand explain" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand explain" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand explain" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand explain" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand explain" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand explain" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand explain" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -l file -d 'The tar.gz to write' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand bundle" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l cluster-name -d 'The cluster [default: cluster.eks-name]' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l region -d 'Its region [default: AWS_REGION, else this instance\'s]' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand token" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l listen -d 'A loopback address; port 0 takes a free one' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l user-data -d 'Serve this file as the instance\'s user data' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l delay -d 'Hold every reply back for this long' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l config -d 'Read the config from here, and not from /etc/nodestrap or user data: a file, a directory, - for standard input, file://PATH or imds://user-data. If you give several, later ones win' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l set -d 'Set one config key, whatever the config says. You can give several' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l root -d 'Treat DIR as the machine\'s root directory, and leave systemd, the kernel and containerd alone' -r -F
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l facts -d 'Plan for the node on which `nodestrap facts --output json` wrote FILE, and not for this machine' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l simulate -d 'Pretend to be on a cloud, with a scenario such as spot, on-demand, azure-spot or gce-spot' -r
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l output -d 'The format of results and failures on standard output' -r -f -a "text\t''
json\t''"
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -l strict -d 'Exit 1 and change nothing if there is a warning, or no config. It applies to config check, plan, apply and image rewrite'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand simulate" -s h -l help -d 'Print help'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "plan" -d 'Show what apply would change, and change nothing'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "apply" -d 'Put the config in force, and roll the change back if it breaks the node'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "rollback" -d 'Undo the last change, or return to the files and programs of an earlier apply'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "history" -d 'List the changes that apply and rollback have made, each as a numbered generation'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "reset" -d 'Stop what nodestrap started, and put back every file that it replaced'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "facts" -d 'Print what nodestrap finds out about this machine: its cloud instance, versions and unit files'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "config" -d 'Check the config, show it merged, or wrap it as user data'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "components" -d 'Pin, download and list the programs that nodestrap installs, such as kubelet and containerd'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "image" -d 'Apply the config\'s image rules to names and manifests, and check or pull the images'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "proxy" -d 'Serve kube-apiserver\'s health endpoints to callers without credentials'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "agent" -d 'Drain the node before a spot interruption or maintenance, and report its problems on the Node. nodestrap-agent.service runs this'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "rehearse" -d 'Try out a spot interruption: this really drains the node and runs your hooks, and then uncordons it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "labeler" -d 'Give spot Nodes their node-role.kubernetes.io label. Run it on the control plane'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "wait" -d 'Wait for a URL to answer with success several times in a row'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "status" -d 'Show this node\'s services, its edited files, and how the last apply ended'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "nodes" -d 'List a cluster\'s nodes, those with a problem first. Run it wherever kubectl works'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "doctor" -d 'Find out why this node does not work, and what to do about it. It exits 1 if it finds an error'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "explain" -d 'Say what an error code such as swap-on means. Without a code, list them all'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "bundle" -d 'Write an archive for a support ticket, with the node\'s config, units, logs and problems, and without its secrets'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "token" -d 'Print a login token for an EKS cluster, as `aws eks get-token` does'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "simulate" -d 'Serve a simulated cloud metadata service on loopback, for testing other programs'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and not __fish_seen_subcommand_from plan apply rollback history reset facts config components image proxy agent rehearse labeler wait status nodes doctor explain bundle token simulate help" -f -a "help" -d 'Print this message or the help of the given subcommand(s)'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from config" -f -a "check" -d 'Report every error in the config, with its file and line. It needs no node; `plan` also checks what depends on one'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from config" -f -a "show" -d 'Print the merged config as TOML, with each value\'s source and without secrets'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from config" -f -a "schema" -d 'Print a JSON Schema of the config'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from config" -f -a "user-data" -d 'Check a config, and print it as user data for a cloud'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from components" -f -a "pin" -d 'Print the [components.*] tables with their hashes, from the checksum files of the mirrors or the publishers'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from components" -f -a "fetch" -d 'Download the components to /opt/nodestrap without putting them to use, as when baking an image'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from components" -f -a "list" -d 'List the versions that the config names or that are downloaded, and why each is kept'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from image" -f -a "resolve" -d 'Print each image name as the config\'s pins, architecture rules and rewrites change it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from image" -f -a "rewrite" -d 'Resolve the images in YAML and JSON manifests, changing nothing else'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from image" -f -a "list" -d 'List the images that this node, and these manifests, need'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from image" -f -a "check" -d 'Ask the mirrors and registries whether the images that `image list` shows exist for this architecture'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from image" -f -a "pull" -d 'Have containerd pull the images that `image list` shows'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from proxy" -f -a "cert" -d 'Make the proxy\'s client certificate from the cluster\'s CA, or renew it'
complete -c nodestrap -n "__fish_nodestrap_using_subcommand help; and __fish_seen_subcommand_from proxy" -f -a "sidecar" -d 'Print kube-apiserver\'s static pod with the proxy added and its probes pointed at it'
