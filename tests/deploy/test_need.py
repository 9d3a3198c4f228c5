"""scripts/need on a machine that has only apt. Its commands are stand-ins that note how they were called."""

import shutil
import subprocess

import pytest

from tests.servers.process import ROOT

STAND_INS = {
    "id": "echo 1000",
    "apt-get": "",
    "dpkg-query": '[ "$1" != -L ] || echo "/lib/systemd/system/$2.service"',
    "sudo": 'echo "$*" >> "$HOME/as-root"; case "$*" in *"apt-get install"*) cp "$PATH/id" "$PATH/amtool";; esac',
}


@pytest.fixture
def need(tmp_path):
    (programs := tmp_path / "bin").mkdir()
    for name in ("dirname", "grep", "cp"):
        (programs / name).symlink_to(shutil.which(name))
    for name, body in STAND_INS.items():
        (programs / name).write_text(f"#!/bin/sh\nPATH={programs}\n{body}\n")
        (programs / name).chmod(0o755)
    script = tmp_path / "scripts/need"
    script.parent.mkdir()
    script.write_text((ROOT / "scripts/need").read_text().replace("/usr/sbin/", f"{tmp_path}/"))

    def need(*names, **env):
        env |= {"PATH": programs, "HOME": tmp_path}
        return subprocess.run(["/bin/sh", script, *names], env=env, capture_output=True, text=True)

    return need


def test_a_server_from_apt_neither_starts_nor_is_enabled(need, tmp_path):
    assert need("amtool").returncode == 0
    as_root = (tmp_path / "as-root").read_text()
    steps = ["install -m 755", "apt-get install", "systemctl disable prometheus-alertmanager", "rm -f"]
    assert sorted(steps, key=as_root.index) == steps


def test_what_apt_lacks_ends_the_run_only_in_ci(need):
    assert need("kustomize", "docker-compose").returncode == 0
    assert need("kustomize", CI="true").returncode == 1
