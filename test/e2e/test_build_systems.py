"""The make rules and the CMake package, and their examples."""

import json
import re
import shutil

import numpy as np
import onnx
import pytest
from build_support import PREFIX, call, edit, save_with_external_data, stamps
from support import EXAMPLES, TENSORC

MAKE = ["make", "-j8", "-I", PREFIX / "include"]
CONFIGURE = ["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={PREFIX}"]
BUILD = ["cmake", "--build", "build", "-j8"]
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
# PyTorch gives external data such names.
DATA = "onnx::Conv [1]"


@pytest.fixture
def examples(tmp_path):
    """A copy, in which the model has external data."""
    copy = shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("build"))
    model = copy / "digits/digits.onnx"
    save_with_external_data(onnx.load(model), model, DATA)
    # To make, that name is a pattern for this one.
    (model.parent / "onnx::Conv 1").touch()
    return copy


def machine(library):
    about = json.loads(call("/", TENSORC, "inspect", library, "--json"))["target"]
    return about["triple"].split("-")[0], about["cpu"]


def check_rebuilds(examples, folder, command, library):
    program = folder / "build/classify"

    def build():
        call(folder, *command)
        return stamps(library, program)

    last = build()
    assert "This is a 3" in call(folder, program)
    assert build() == last

    # With zero weights, every digit is as likely as any other.
    data = examples / "digits" / DATA
    edit(data, bytes(data.stat().st_size))
    assert np.all(np.less(last, last := build()))
    assert "This is a 0, with probability 0.10" in call(folder, program)
    assert build() == last

    edit(examples / "digits/digits.onnx", (EXAMPLES / "digits/digits.onnx").read_bytes())
    data.unlink()
    assert np.all(np.less(last, last := build()))
    assert "This is a 3" in call(folder, program)
    assert build() == last

    (library.parent / "digits.h").unlink()
    build()
    assert (library.parent / "digits.h").exists()


def test_the_make_example_rebuilds_what_it_must(examples):
    folder = examples / "make"
    check_rebuilds(examples, folder, MAKE, folder / "build/libdigits.a")
    call(folder, *MAKE, "--question")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_the_cmake_example_rebuilds_what_it_must(examples, generator):
    moved = examples.rename(examples.with_name("with space"))
    folder = moved / "cmake"
    call(folder, *CONFIGURE, "-G", generator)
    library = folder / "build/digits.tensorc/libdigits.a"
    check_rebuilds(moved, folder, BUILD, library)
    before = stamps(library)
    call(folder, *CONFIGURE)
    call(folder, *BUILD)
    assert stamps(library) == before


def test_make_follows_the_compiler_unless_told_otherwise(examples):
    folder, library = examples / "make", "build/libdigits.a"
    (folder / "c.toml").write_text("format = 1\ncpu = 'nehalem'")
    for variables, cpu in [
        ([], "x86-64"),
        (["CFLAGS=-O2 -march=haswell"], "haswell"),
        (["CFLAGS=-march=haswell", "TENSORC_FLAGS=--config c.toml --dim 'batch=1'"], "nehalem"),
    ]:
        call(folder, *MAKE, *variables, library)
        call(folder, *MAKE, *variables, library, "--question")
        assert machine(folder / library) == ("x86_64", cpu)


def test_the_make_example_for_aarch64(examples):
    folder = examples / "make"
    compiler = ["CC=clang-22 --target=aarch64-linux-gnu", "CFLAGS=-mcpu=cortex-a72+crc"]
    call(folder, *MAKE, *compiler, "LDFLAGS=-fuse-ld=lld")
    assert machine(folder / "build/libdigits.a") == ("aarch64", "cortex-a72")
    assert "This is a 3" in call(folder, *QEMU, "build/classify")


@pytest.mark.parametrize("extension", ["a", "so"])
def test_the_cmake_example_for_aarch64(examples, extension):
    folder = examples / "cmake"
    shared = f"-DBUILD_SHARED_LIBS={extension == 'so'}"
    call(folder, *CONFIGURE, "-GNinja", "--toolchain", folder / "aarch64-linux-gnu.cmake", shared)
    call(folder, *BUILD)
    library = folder / f"build/digits.tensorc/libdigits.{extension}"
    assert machine(library) == ("aarch64", "cortex-a76")
    assert "This is a 3" in call(folder, *QEMU, "build/classify")


def project(folder, *lines):
    head = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nfind_package(tensorc 0.1 REQUIRED)"
    (folder / "CMakeLists.txt").write_text("\n".join([head, *lines]))


def test_cmake_keywords_and_two_users_of_one_model(examples):
    (examples / "c.toml").write_text("format = 1\ncpu = 'nehalem'")
    (examples / "digits/CMakeLists.txt").write_text(
        "tensorc_add_model(my-net digits.onnx SHARED MODULE_NAME digits CPU x86-64-v2)"
    )
    project(
        examples,
        "add_compile_options(-march=core2)",
        "add_subdirectory(digits)",
        "tensorc_add_model(plain subtract.graph)",
        "tensorc_add_model(parted digits/digits.onnx CONFIG c.toml WEIGHTS w/parted.bin",
        '  OPTIONS --dim "batch=4")',
        *(
            f"add_executable({n} digits/classify.c)\ntarget_link_libraries({n} my-net)"
            for n in "ab"
        ),
    )
    call(examples, *CONFIGURE, "-G", "Unix Makefiles")
    assert call(examples, *BUILD).count("Compiling model my-net") == 1
    assert "This is a 3" in call(examples, "build/a") == call(examples, "build/b")
    parted = examples / "build/parted.tensorc/libparted.a"
    assert "[4,10]" in call(examples, TENSORC, "run", parted, "--weights=build/w/parted.bin")
    assert machine(parted)[1] == "nehalem"
    assert machine(examples / "build/plain.tensorc/libplain.a")[1] == "core2"
    assert machine(examples / "build/digits/my-net.tensorc/libmy-net.so")[1] == "x86-64-v2"
    edit(examples / "c.toml", b"format = 1\ncpu = 'haswell'")
    assert re.findall("Compiling model (.*)", call(examples, *BUILD)) == ["parted"]
    assert machine(parted)[1] == "haswell"


@pytest.mark.parametrize(
    ("system", "triple", "flags", "library", "wanted"),
    [
        ("Windows", "x86_64-w64-mingw32", "", "libm.dll", "x86_64-pc-windows-msvc x86-64"),
        ("Generic", "arm-none-eabi", "-mcpu=cortex-m7 -mfloat-abi=hard", "libm.a", "hf cortex-m7"),
    ],
)
def test_cmake_follows_other_toolchains(examples, system, triple, flags, library, wanted):
    project(examples, f"tensorc_add_model(m subtract.graph {'SHARED' * ('dll' in library)})")
    toolchain = {
        "SYSTEM_NAME": system,
        "C_COMPILER": "clang-22",
        "C_COMPILER_TARGET": triple,
        "C_FLAGS": flags,
        "RC_COMPILER": "llvm-windres-22",
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
    }
    call(examples, *CONFIGURE, "-GNinja", *(f"-DCMAKE_{k}={v}" for k, v in toolchain.items()))
    call(examples, *BUILD)
    folder = examples / "build/m.tensorc"
    about = json.loads(call(folder, TENSORC, "inspect", library, "--json"))["target"]
    assert f"{about['triple']} {about['cpu']}".endswith(wanted)
    assert (folder / "libm.dll.a").exists() == (system == "Windows")


CLANG = "clang-22 --target="
GCC_M = "arm-none-eabi-gcc"
# A compiler and its flags, the CPU that they come to, and how its features then differ.
MACHINE_FLAGS = [
    ("gcc", "-march=haswell -mno-fma", "haswell", "-fma"),
    ("gcc", "-mavx2", "x86-64", "+avx2"),
    (CLANG + "aarch64-linux-gnu", "-march=armv8.2-a+dotprod", "generic", "+dotprod"),
    (CLANG + "aarch64-linux-gnu", "-mcpu=cortex-a76+nodotprod", "cortex-a76", "-dotprod"),
    (CLANG + "arm-linux-gnueabihf", "-march=armv7-a -mfpu=neon-vfpv4", "generic", "+vfp4"),
    (CLANG + "arm-linux-gnueabihf", "-mcpu=cortex-a7 -mfpu=vfpv3-d16", "cortex-a7", "-d32"),
    (CLANG + "riscv64-linux-gnu", "-march=rv64gcv_zvl256b", "generic-rv64", "+zvl256b"),
    (GCC_M, "-march=armv6-m", "cortex-m0", ""),
    (GCC_M, "-mcpu=cortex-m4", "cortex-m4", ""),
    (GCC_M, "-mcpu=cortex-m4 -mfloat-abi=softfp", "cortex-m4", "-soft-float"),
    (GCC_M, "-mcpu=cortex-m7 -mfpu=fpv5-sp-d16 -mfloat-abi=hard", "cortex-m7", "-fp64"),
    (GCC_M, "-mcpu=cortex-m55+nomve -mfloat-abi=hard", "cortex-m55", "-mve"),
]


def assert_machine(library, cpu, feature):
    about = json.loads(call("/", TENSORC, "inspect", library, "--json"))["target"]
    assert about["cpu"] == cpu and feature in about["features"].split(",")


@pytest.mark.parametrize(("compiler", "flags", "cpu", "feature"), MACHINE_FLAGS)
def test_make_follows_the_machine_flags(tmp_path, compiler, flags, cpu, feature):
    rule = f"$(call tensorc_add_model,m.o,{EXAMPLES}/subtract.graph)"
    (tmp_path / "Makefile").write_text(f"include tensorc.mk\n{rule}")
    call(tmp_path, *MAKE, f"CC={compiler}", f"CFLAGS=-O2 -MMD {flags}", "m.o")
    assert_machine(tmp_path / "m.o", cpu, feature)


def test_cmake_follows_the_machine_flags_unless_a_cpu_is_given(examples):
    project(
        examples,
        'add_compile_options("SHELL:-mfpu=vfpv3-d16 -Wall" $<$<CONFIG:Debug>:-mthumb>)',
        "tensorc_add_model(m subtract.graph)",
        "tensorc_add_model(own subtract.graph CPU cortex-a72)",
    )
    toolchain = {
        "SYSTEM_NAME": "Linux",
        "C_COMPILER": "clang-22",
        "C_COMPILER_TARGET": "arm-linux-gnueabihf",
        "C_FLAGS": "-mcpu=cortex-a7",
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
    }
    call(examples, *CONFIGURE, "-GNinja", *(f"-DCMAKE_{k}={v}" for k, v in toolchain.items()))
    call(examples, *BUILD)
    assert_machine(examples / "build/m.tensorc/libm.a", "cortex-a7", "-d32")
    assert_machine(examples / "build/own.tensorc/libown.a", "cortex-a72", "")


def test_the_macros_of_another_machine_are_refused(work):
    (work / "macros").write_text(call("/", "gcc", "-dM", "-E", "-x", "c", "/dev/null"))
    flags = "--target=aarch64-linux-gnu", "--compiler-macros=macros", "-o", "m.o"
    message = work.tensorc(EXAMPLES / "subtract.graph", *flags, status=1).stderr
    assert "macros: error: these are not the macros of a compiler for aarch64" in message


def test_cmake_refuses_a_stray_argument(tmp_path):
    project(tmp_path, "tensorc_add_model(m m.onnx -O1)")
    assert "unknown argument '-O1'" in call(tmp_path, *CONFIGURE, status=1)
