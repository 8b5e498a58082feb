"""Seeded configs of containerd, each a main file with imports, and what the real program makes of one."""

import json
import random
import tomllib

from testbed import run
from testbed.paths import TESTBED, require

PROGRAMS = {"1.6": TESTBED / "guest/root/usr/bin/containerd", "2.1": TESTBED / "containerd-2/usr/bin/containerd"}
ETC = "/etc/containerd"
MAIN = f"{ETC}/config.toml"
GRPC, IMAGES, RUNTIME = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"
RUNC = "io.containerd.runc.v2"
OPTIONAL_PLUGINS = ["io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.devmapper"]

RUNTIMES = {
    "containerd.runtimes.runc.options.SystemdCgroup": [True, False],
    "containerd.runtimes.runc.options.BinaryName": ["", "/usr/sbin/runc"],
    "containerd.runtimes.runc.runtime_type": [RUNC],
    "containerd.runtimes.crun": [{"runtime_type": RUNC, "options": {"BinaryName": "crun", "SystemdCgroup": True}}],
    "containerd.runtimes.kata": [{"runtime_type": "io.containerd.kata.v2"}, {"runtime_path": "/opt/shim"}],
    "containerd.default_runtime_name": ["runc", "crun"],
    "cni.bin_dir": ["/usr/lib/cni", "/srv/cni"],
    "cni.conf_dir": ["/etc/cni/a.d", "/etc/cni/b.d"],
}
REGISTRY = {
    "registry.config_path": ["", "/etc/a", "/etc/b"],
    "registry.mirrors.quay.endpoint": [["https://a.example.test"]],
    "max_concurrent_downloads": [0, 5, 9],
}
# The keys to choose from in each plugin's table, with their values. Each table also has one that belongs elsewhere.
OLD_TABLE = RUNTIMES | REGISTRY
OLD_TABLE |= {
    "sandbox_image": ["a.test/pause:1", "a.test/pause:2", ""],
    "containerd.snapshotter": ["native", "overlayfs"],
    "containerd.discard_unpacked_layers": [True, False],
    "stream_server_port": ["0"],
    "snapshotter": ["btrfs"],
}
TABLES = {
    "cri": OLD_TABLE,
    GRPC: OLD_TABLE,
    IMAGES: REGISTRY | {"pinned_images.sandbox": ["b.test/pause:3"], "snapshotter": ["native"], "sandbox_image": ["x"]},
    RUNTIME: RUNTIMES | {"cni.bin_dirs": [["/a", "/b"], ["/opt/cni/bin"]], "registry.config_path": ["/etc/c"]},
}
TOP_LEVEL = {
    "root": ["/var/lib/a", "/var/lib/b", ""],
    "state": ["/run/a", ""],
    "grpc.address": ["/run/a.sock", "/run/b.sock", ""],
    "disabled_plugins": [[], ["io.containerd.snapshotter.v1.devmapper"], ["io.containerd.snapshotter.v1.btrfs"]],
}
# What people get wrong, and what only looks wrong.
ODD_TOP_LEVEL = {"disabled_plugins": [["devmapper"], ["cri"], [GRPC]], "oom_score": ["1", 1.5], "ROOT": ["/var/lib/c"]}
ODD_IN_TABLE = {
    "max_concurrent_downloads": ["4", 4.0],
    "MAX_CONCURRENT_DOWNLOADS": [7],
    "enable_selinux": ["true"],
    "cni.max_conf_num": ["1"],
    "registry.mirrors.quay.endpoint": ["https://a.example.test"],
    "no_such_key": [1],
}
# The files to choose from, and entries of `imports` that reach them.
IMPORTED = [f"{ETC}/conf.d/10.toml", f"{ETC}/conf.d/.20.toml", f"{ETC}/site.toml"]
IMPORTS = [f"{ETC}/conf.d/*.toml", f"{ETC}/*.d/[0-9]*", "conf.d/*.toml", f"{ETC}/none/*", MAIN]


def inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {inline(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value)


def as_toml(top_level, tables):
    lines = [f"{key} = {inline(value)}" for key, value in top_level.items()]
    for plugin, keys in tables.items():
        lines += [f'[plugins."{plugin}"]', *(f"{key} = {inline(value)}" for key, value in keys.items())]
    return "\n".join(lines) + "\n"


def some(dice, choices, most):
    keys = dice.sample(sorted(choices), dice.randint(0, min(most, len(choices))))
    return {key: dice.choice(choices[key]) for key in sorted(keys)}


def one_file(dice, version, imports):
    """A file that mostly has the tables of its version, and now and then something odd."""
    top_level = ({"version": version} if version else {}) | some(dice, TOP_LEVEL, 2)
    if imports:
        top_level["imports"] = imports
    usual = {0: ["cri"], 1: ["cri"], 2: [GRPC], 3: [IMAGES, RUNTIME], 4: [IMAGES, RUNTIME]}[version]
    plugins = [
        plugin for plugin in TABLES if dice.random() < (0.8 if plugin in usual else 0.04 if plugin == "cri" else 0.2)
    ]
    if version < 2 and {"cri", GRPC} <= set(plugins):
        plugins.remove(GRPC)  # containerd 2 would keep one of the two tables at random.
    tables = {plugin: some(dice, TABLES[plugin], 6) for plugin in plugins}
    if dice.random() < 0.08:
        top_level |= some(dice, ODD_TOP_LEVEL, 1)
    if "ROOT" in top_level:
        # Of two spellings in one file containerd 2 takes the later, and the model does not keep the order of lines.
        top_level.pop("root", None)
    if tables and dice.random() < 0.15:
        tables[dice.choice(plugins)] |= some(dice, ODD_IN_TABLE, 1)
    return as_toml(top_level, tables)


def generated(seed):
    """A config's texts by their paths."""
    dice = random.Random(seed)
    version = dice.choices([0, 1, 2, 3, 4], [6, 2, 16, 10, 1])[0]
    paths = dice.sample(IMPORTED, dice.choice([0, 1, 1, 2, 3]))
    imports = dice.sample(IMPORTS, dice.randint(1, 2)) if paths else []
    files = {}
    names_site = dice.choice([MAIN, MAIN, *paths]) if f"{ETC}/site.toml" in paths else None
    if names_site == MAIN:
        imports.insert(dice.randint(0, len(imports)), "./site.toml")
    for path in paths:
        nested = [f"{ETC}/conf.d/../site.toml"] if path == names_site else []
        files[path] = one_file(dice, dice.choice([version, version, version, 0, 2, 3]), nested)
    return files | {MAIN: one_file(dice, version, imports)}


def version_of(program):
    return run(require(program, "tests/testbed/install"), "--version").stdout.split()[2]


def dump(program, files, directory):
    """What `containerd config dump` prints for these files, or None if it fails. It starts no daemon."""
    for path, text in files.items():
        copy = directory / path.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        # containerd reads an absolute import from the real root.
        lines = text.splitlines(keepends=True)
        copy.write_text(
            "".join(line.replace(ETC, f"{directory}{ETC}") if line.startswith("imports") else line for line in lines)
        )
    result = run(program, "--config", f"{directory}{MAIN}", "config", "dump", cwd=directory, status=None)
    return tomllib.loads(result.stdout) if result.returncode == 0 else None


def settings_in(dumped):
    """The settings in a dump, under the names that `plan --output json` gives them."""
    settings = {
        "root": dumped["root"],
        "state": dumped["state"],
        "socket": dumped["grpc"]["address"],
        # The list itself may have names that the schema in force ignores, but a disabled plugin has no table.
        "disabled-plugins": [name for name in OPTIONAL_PLUGINS if name not in dumped["plugins"]],
    }
    plugins = dumped["plugins"]
    if dumped["version"] >= 3:
        images, runtime = plugins[IMAGES], plugins[RUNTIME]
        snapshots, sandbox = images, images["pinned_images"]["sandbox"]
    elif GRPC in plugins:
        images = runtime = plugins[GRPC]
        snapshots, sandbox = runtime["containerd"], runtime["sandbox_image"]
    else:
        return settings | {"cri-enabled": False}
    return settings | {
        "sandbox-image": sandbox,
        "snapshotter": snapshots["snapshotter"],
        "discard-unpacked-layers": snapshots["discard_unpacked_layers"],
        "max-concurrent-downloads": images["max_concurrent_downloads"],
        "config-path": images["registry"]["config_path"],
        "inline-mirrors": sorted(images["registry"].get("mirrors", {})),
        "cni-conf-dir": runtime["cni"]["conf_dir"],
        "cni-bin-dirs": bin_dirs(runtime["cni"]),
        "default-runtime": runtime["containerd"]["default_runtime_name"],
        "runtimes": {name: handler(table) for name, table in runtime["containerd"]["runtimes"].items()},
    }


def bin_dirs(cni):
    """`bin_dir` replaces a `bin_dirs` that is the default, which is a longer one in Debian's build."""
    if cni.get("bin_dirs") not in (None, ["/usr/lib/cni", "/opt/cni/bin"], ["/opt/cni/bin"]):
        return cni["bin_dirs"]
    return [cni["bin_dir"] or "/opt/cni/bin"]


def handler(table):
    """A runtime's type, and if that is runc's, its cgroup driver and its program."""
    if table["runtime_type"] != RUNC:
        return [table["runtime_type"], None, None]
    options = table.get("options", {})
    return [RUNC, options.get("SystemdCgroup", False), options.get("BinaryName") or "runc"]


def differences(ours, dumped):
    """The settings in which our `containerd` object and a dump disagree, each with both values."""
    if ours is None or dumped is None:
        return {} if ours is dumped else {"loads": (ours is not None, dumped is not None)}
    fields = ("runtime-type", "systemd-cgroup", "program")
    runtimes = {name: [table[field] for field in fields] for name, table in ours["runtimes"].items()}
    disabled = [name for name in OPTIONAL_PLUGINS if name in ours["disabled-plugins"]]
    ours = ours | {"runtimes": runtimes, "disabled-plugins": disabled}
    return {name: (ours[name], real) for name, real in settings_in(dumped).items() if ours[name] != real}
