"""What deny.toml lets the program depend on, tried on a program with one dependency."""

import pytest

from testbed import REPOSITORY, run


def write_crate(directory, name, licence, more=""):
    (directory / "src").mkdir(parents=True)
    (directory / "src/lib.rs").touch()
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
    if licence:
        manifest += f'license = "{licence}"\n'
    (directory / "Cargo.toml").write_text(manifest + more)


def check(tmp_path, *, status, table="dependencies", name="left", licence="MIT", from_git=False):
    """Return what cargo-deny says. Its exit status has a bit for each check that failed."""
    dependency = tmp_path / "dependency"
    write_crate(dependency, name, licence)
    source = f'path = "{dependency}"'
    if from_git:
        git = ["git", "-C", dependency, "-c", "user.name=test", "-c", "user.email=test@example.test"]
        run(*git, "init")
        run(*git, "add", ".")
        run(*git, "commit", "--message=Start")
        source = f'git = "file://{dependency}"'

    program = tmp_path / "program"
    write_crate(program, "program", "Apache-2.0", f"[{table}]\n{name} = {{ {source} }}\n")
    command = ["cargo-deny", "check", "--config", REPOSITORY / "deny.toml", "licenses", "bans", "sources"]
    return run(*command, cwd=program, env={"CARGO_HOME": str(tmp_path / "cargo")}, status=status).stderr


BANS, LICENSES, SOURCES = 2, 4, 8


@pytest.mark.parametrize(
    "licence", ["GPL-3.0-only OR MIT", "(MIT OR GPL-2.0-only) AND ISC", "Apache-2.0 WITH LLVM-exception"]
)
def test_a_crate_passes_if_its_licence_can_be_met_from_the_list(tmp_path, licence):
    check(tmp_path, status=0, licence=licence)


@pytest.mark.parametrize(
    ("crate", "status", "code"),
    [
        ({"licence": "(MIT OR ISC) AND GPL-3.0-only"}, LICENSES, "rejected"),
        ({"licence": None}, LICENSES, "unlicensed"),
        ({"name": "openssl-sys"}, BANS, "banned"),
        ({"name": "aws-lc-rs"}, BANS, "banned"),
        ({"from_git": True}, SOURCES, "source-not-allowed"),
    ],
)
def test_an_unwanted_crate_is_refused_unless_only_tests_use_it(tmp_path, crate, status, code):
    assert f"error[{code}]" in check(tmp_path / "shipped", status=status, **crate)
    check(tmp_path / "tests-only", status=0, table="dev-dependencies", **crate)
