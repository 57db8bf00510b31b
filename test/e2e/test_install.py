"""What `cmake --install` and CPack give. utils/check-install goes on from a fresh clone."""

import os
import pty
import re
import select
import shutil
import subprocess
import sys

import pytest
from build_support import PREFIX, call
from support import ROOT, TENSORC

COMPLETION = ROOT / "share/completion"


def check_prefix(prefix, folder):
    for path in prefix.rglob("*"):
        assert path.is_dir() or bytes(ROOT) + b"/" not in path.read_bytes(), path
    examples = shutil.copytree(prefix / "share/tensorc/examples", folder / "examples")
    printed = call(examples / "make", "make", "-I", prefix / "include")
    assert f"{prefix}/bin/tensorc" in printed
    assert "This is a 3" in call(examples, "make/build/classify")
    call(examples, prefix / "bin/tensorc", "digits/digits.onnx", "-o", "libdigits.so")
    script = (
        "import numpy, tensorc\n"
        "print(tensorc.load('./libdigits.so').run(numpy.load('digits/seven.npy'))[0].argmax())"
    )
    packages = str(prefix / "lib/python3/dist-packages")
    assert call(examples, sys.executable, "-B", "-c", script, PYTHONPATH=packages) == "7\n"
    assert (prefix / "share/man/man1/tensorc.1").read_text().startswith(".TH TENSORC")
    assert (prefix / "share/bash-completion/completions/tensorc").exists()
    return examples


def test_an_installed_tree_can_be_moved(tmp_path):
    # Debug information, in a build that has it, names the build folder.
    call(tmp_path, "cmake", "--install", PREFIX, "--strip", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "second")
    folder = check_prefix(prefix, tmp_path) / "cmake"
    call(folder, "cmake", "-GNinja", "-Bbuild", PATH=f"{prefix}/bin:{os.environ['PATH']}")
    assert f"{prefix}/bin/tensorc" in call(folder, "ninja", "-Cbuild", "-v")
    assert "This is a 3" in call(folder, "build/classify")


def test_the_packages(tmp_path):
    quickly = "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"
    call(tmp_path, "cpack", "--config", PREFIX / "CPackConfig.cmake", "-B", tmp_path, *quickly)
    (deb,), (tarball,) = tmp_path.glob("*.deb"), tmp_path.glob("*.tar.gz")
    needs = call(tmp_path, "dpkg-deb", "--field", deb, "Depends").strip()
    # Only the build with sanitizers uses shared libraries.
    assert not needs if "statically linked" in call("/", "file", TENSORC) else "libllvm22" in needs
    call(tmp_path, "dpkg-deb", "--extract", deb, "deb")
    check_prefix(tmp_path / "deb/usr", tmp_path / "deb")
    call(tmp_path, "tar", "-xf", tarball)
    call(tmp_path, "diff", "-r", "deb/usr", tarball.name.removesuffix(".tar.gz"))


def flags_in_help():
    listing = call("/", TENSORC, "--help").split("Subcommands:\n")[1].split("\n\n")[0]
    return {
        name: set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", call("/", TENSORC, name, "--help"), re.M))
        for name in re.findall(r"^  (\w+)", listing, re.M)
    }


def test_the_manual_page_has_every_flag(tmp_path):
    (tmp_path / "page").write_text(call("/", TENSORC, "--print-manual"))
    assert not call(tmp_path, "groff", "-man", "-ww", "-z", "page")
    page = call(tmp_path, "groff", "-man", "-Tascii", "-P-cbou", "page")
    sections = dict(re.findall(r"^   tensorc (\w+)\n((?:(?: {7}.*)?\n)*)", page, re.M))
    wanted = flags_in_help()
    assert sections.keys() == wanted.keys() and "--emit" in wanted["compile"]
    for name, flags in wanted.items():
        assert flags <= set(re.findall(r"--[\w-]+", sections[name]))


def test_completion_has_every_flag():
    for name, flags in flags_in_help().items():
        assert name in call("/", TENSORC, "--complete", "").split()
        assert set(call("/", TENSORC, "--complete", name, "--").split()) == flags


SHELLS = {
    "bash": (["--norc"], f"source {COMPLETION}/tensorc.bash"),
    "zsh": (["-f"], "fpath+=($PWD); autoload compinit; compinit -uD"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key(tmp_path, shell):
    shutil.copy(COMPLETION / "tensorc.zsh", tmp_path / "_tensorc")
    (tmp_path / "network.onnx").touch()
    lines = {
        "insp\t": "inspect",
        "netw\t--no-h\t": "network.onnx --no-header",
        "run --fill-mode z\t": "run --fill-mode zeros",
        "m --emit=sh\t": "m --emit=shared",
        "m --target apple-s\t": "m --target apple-silicon",
        "m --params netw\t": "m --params network.onnx",
    }
    flags, setup = SHELLS[shell]
    # Control-A goes back to the start of the completed line, to save it unrun.
    keys = "".join(f"tensorc {typed}\x01echo >>lines \n" for typed in lines)
    ours, theirs = pty.openpty()
    environment = {
        "PATH": f"{TENSORC.parent}:/usr/bin:/bin",
        "HOME": str(tmp_path),
        "TERM": "xterm",
    }
    streams = dict(stdin=theirs, stdout=theirs, stderr=theirs)
    command = ["setsid", "--ctty", shell, *flags]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **streams) as process:
        os.write(ours, f"{setup}\n{keys}exit\n".encode())
        for _ in range(3000):
            if process.poll() is None and select.select([ours], [], [], 0.02)[0]:
                os.read(ours, 65536)
        process.kill()
    os.close(ours)
    os.close(theirs)
    saved = (tmp_path / "lines").read_text().splitlines()
    assert saved == [f"tensorc {line}" for line in lines.values()]
