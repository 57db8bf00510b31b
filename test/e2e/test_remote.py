"""`tensorc run --remote`, against an sshd of the test's own on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest
from support import EXAMPLES, TENSORC


@pytest.fixture
def remote(tmp_path):
    """Gives the address, and the environment in which ssh trusts it."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qted25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    (tmp_path / "far").mkdir()
    (tmp_path / "sshd_config").write_text(
        f"""ListenAddress 127.0.0.1:{port}
        HostKey "{tmp_path}/host"
        AuthorizedKeysFile "{tmp_path}/user.pub"
        SetEnv "TMPDIR={tmp_path}/far"
        PasswordAuthentication no
        StrictModes no
        PidFile none"""
    )
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    server = subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", tmp_path / "sshd_config"])
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        time.sleep(0.02)
    options = (
        f"-F none -i '{tmp_path}/user' -o BatchMode=yes -o 'UserKnownHostsFile={tmp_path}/known'"
    )
    environment = {"PATH": "", "TENSORC_SSH": f"{shutil.which('ssh')} {options}"}
    yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}", environment, server
    server.terminate()
    server.wait()


def run(work, remote, *arguments):
    address, environment, _ = remote
    command = [
        TENSORC,
        "run",
        "--remote",
        address,
        *arguments,
        "--inputs",
        EXAMPLES / "digits/seven.npy",
    ]
    return subprocess.run(command, cwd=work.folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "flags",
    [[], ["--target=aarch64-linux-gnu", "--launcher=qemu-aarch64 -L /usr/aarch64-linux-gnu"]],
)
def test_a_run_leaves_nothing_behind(work, remote, flags):
    weights = "it's $(a) name; here"
    done = run(
        work,
        remote,
        EXAMPLES / "digits/digits.onnx",
        "--weights",
        weights,
        "--outputs=y.npy",
        *flags,
    )
    assert done.returncode == 0, done.stderr
    assert np.load(work / "y.npy").argmax() == 7
    assert not list((work / "far").iterdir())


def test_a_machine_that_does_not_answer(work, remote):
    remote[2].terminate()
    remote[2].wait()
    done = run(work, remote, EXAMPLES / "digits/digits.onnx")
    assert done.returncode == 1 and f"the connection to {remote[0]} failed" in done.stderr
