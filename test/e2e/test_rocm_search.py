"""Finding ROCm's bitcode, in folder trees that the tests make."""

import shutil
from pathlib import Path

import pytest
from gpu_support import SUBTRACT

SINE = "input %x: f32[8]\n%y = Sin(%x)\noutput %y\n"
ROCM = "--device=rocm:gfx90a", "--search-root=root"
LAYOUTS = [
    "root/opt/rocm/amdgcn/bitcode",
    "root/opt/rocm/lib/llvm/amdgcn/bitcode",
    "root/opt/rocm/lib/llvm/lib/clang/19/lib/amdgcn/bitcode",
    "root/opt/rocm-6.10.0/amdgcn/bitcode",
    "root/opt/rocm-6.9.1/amdgcn/bitcode",
    "root/usr/lib/x86_64-linux-gnu/amdgcn/bitcode",
    "root/usr/lib64/amdgcn/bitcode",
    "root/usr/lib/clang/18/amdgcn/bitcode",
    "conda/lib/amdgcn/bitcode",
]


def plant(work, folder):
    (work / folder).mkdir(parents=True)
    (work / folder / "ocml.bc").touch()
    return work / folder / "ocml.bc"


def winner(work, *flags, **environment):
    shown = work.tensorc("--print-search-dirs", "--search-root=root", *flags, env=environment)
    return shown.stdout.decode().splitlines()[-1].removeprefix("Found: ").removesuffix("/ocml.bc")


def test_the_standard_layouts_in_order(work):
    assert winner(work) == "none"
    for folder in reversed(LAYOUTS):
        plant(work, folder)
        assert winner(work, CONDA_PREFIX="conda") == folder


def test_flags_then_the_environment_then_files(work):
    plant(work, LAYOUTS[0])
    (work / "target.toml").write_text('rocm_path = "target"\n')
    (work / "config.toml").write_text('rocm-path = "config"\n')
    flags, environment = [], {}
    for folder, more_flags, more_environment in [
        ("target/amdgcn/bitcode", ["--target=target.toml"], {}),
        ("config/amdgcn/bitcode", ["--config=config.toml"], {}),
        ("env/amdgcn/bitcode", [], {"ROCM_PATH": "env"}),
        ("env-folder", [], {"HIP_DEVICE_LIB_PATH": "env-folder"}),
        ("flag/lib/amdgcn/bitcode", ["--rocm-path=flag"], {}),
        ("flag-folder", ["--rocm-device-lib-path=flag-folder"], {}),
    ]:
        flags += more_flags
        environment |= more_environment
        # What the user has said never falls through.
        assert winner(work, *flags, **environment) == "none"
        plant(work, folder)
        assert winner(work, *flags, **environment) == folder


def test_only_a_model_that_needs_bitcode_misses_it(work):
    work.compile(SUBTRACT, *ROCM)
    error = work.tensorc(work.save(SINE), *ROCM, "-o", "libx.so", status=1).stderr
    assert "the model calls sinf, and ROCm's ocml.bc is not found" in error
    assert f"searched {LAYOUTS[0]} (ROCm)" in error and f"searched {LAYOUTS[6]} (Fedora)" in error
    assert "--rocm-device-lib-path DIR" in error


@pytest.mark.parametrize("contents", [b"", b"not bitcode"])
def test_a_damaged_library_is_named(work, contents):
    plant(work, LAYOUTS[0]).write_bytes(contents)
    error = work.tensorc(work.save(SINE), *ROCM, "-o", "libx.so", status=1).stderr
    assert error.startswith(f"{LAYOUTS[0]}/ocml.bc:")


def test_the_depfile_lists_the_bitcode(work):
    (installed,) = Path("/usr/lib").glob("*/amdgcn/bitcode/ocml.bc")
    shutil.copy(installed, plant(work, LAYOUTS[6]))
    work.tensorc(work.save(SINE), *ROCM, "-o", "libx.so", "-MD")
    assert f"{LAYOUTS[6]}/ocml.bc" in (work / "libx.d").read_text()
