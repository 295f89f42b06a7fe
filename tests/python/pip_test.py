"""What pip installs, from a wheel and from a git URL, in a new environment outside the checkout."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from conftest import BUILD, HERE, SOURCE, STAND_INS, User
from suite import LEAKING_AND_SOUND, PRELUDE

TOOLS = SOURCE / ".deps/python/bin"
QUICKLY = "-Doptimization=0"


def new_user(directory, python=TOOLS / "python"):
    """With an environment that has the pip, pytest and meson-python of `python`, and nothing of the checkout's."""
    user = User(directory)
    user.environment.update(PYTHONPATH=str(STAND_INS), PATH=f"{directory}/my env/bin:/usr/bin:/bin", PIP_NO_INDEX="1",
                            PIP_NO_CACHE_DIR="1", PIP_DISABLE_PIP_VERSION_CHECK="1")
    user.run(python, "-m", "venv", "--system-site-packages", "--without-pip", "my env")
    user.python = directory / "my env/bin/python"
    return user


def install_from_git(user, toolkit, status=0, **environment):
    if not (SOURCE / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    return user.run(user.python, "-m", "pip", "install", "--no-build-isolation", f"-Csetup-args={QUICKLY}",
                    f"-Csetup-args=-Dtoolkit={toolkit}", f"git+{SOURCE.as_uri()}", status=status,
                    PATH=f"{TOOLS}:{os.environ['PATH']}", **environment)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    can_fetch = shutil.which("micromamba") and not os.environ.get("NO_INSTALL")
    if not can_fetch and not (TOOLS.exists() and (SOURCE / ".deps/toolchain").exists()):
        pytest.skip("the wheel's compiler and tools come through micromamba")
    if os.uname().machine != "x86_64" or not os.path.exists("/usr/include/ncurses.h"):
        pytest.skip("the wheel is built on x86-64 only, and with libncurses-dev")
    directory = tmp_path_factory.mktemp("wheel")
    return Path(User(directory).run(SOURCE / "scripts/wheel", ".", QUICKLY, PYTHONPATH="",
                                    LD_LIBRARY_PATH="").splitlines()[-1])


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory, wheel):
    user = new_user(tmp_path_factory.mktemp("user"))
    user.run(user.python, "-m", "pip", "install", wheel)
    return user


@pytest.fixture(scope="module")
def from_git(tmp_path_factory, wheel):
    user = new_user(tmp_path_factory.mktemp("user"))
    install_from_git(user, os.environ["TEST_TOOLKIT"])
    return user


@pytest.fixture(params=["from_wheel", "from_git"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_command_finds_the_examples_stray(installed):
    output = installed.run("corral", "run", "--error-exitcode", "7", "--report", "report.json", "--",
                           BUILD / "examples/trainer-sim", status=7)
    assert '"prefetch" used GPU 0' in output and "trainer.cpp:" in output
    assert "corral_" in installed.run("corral", "export", "-f", "prometheus", "report.json")
    assert "unset-device" in installed.run("corral", "top", "--once", "report.json")
    assert "my env/libexec/corral/libcorral.so" in installed.run("corral", "doctor")


def test_the_package_is_typed_and_reaches_the_library(installed):
    installed.write("ask.py", """
        import corral, cudart, pathlib
        cudart.malloc(2)
        print(pathlib.Path(corral.__file__).with_name("py.typed").resolve(strict=True))
        print(corral.ledger().bytes_of("cudaMalloc"))
    """)
    marker, size = installed.run("corral", "run", "--quiet", "--", "python", "ask.py").splitlines()
    assert marker.startswith(str(installed.directory.resolve())) and size == str(2 << 20)


def test_the_plugin_fails_a_leaking_test_and_passes_a_sound_one(installed):
    installed.write("test_it.py", PRELUDE + LEAKING_AND_SOUND.replace("\n    ", "\n"))
    output = installed.run(installed.python, TOOLS / "pytest", "--corral", status=1, PATH="/usr/bin:/bin")
    assert "test_it.py:8: in test_leaks" in output and "1 failed, 1 passed" in output


def test_the_wheel_suits_any_python_and_an_old_glibc(tmp_path, wheel):
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    user = new_user(tmp_path, sys.executable)
    user.run(TOOLS / "python", "-m", "pip", "--python", user.python, "install", wheel)
    assert "Interception works" in user.run(user.python, "-m", "corral", "doctor", PATH="/usr/bin:/bin")


def test_the_wheels_library_is_sealed_and_its_doors_work(from_wheel):
    output = from_wheel.run(BUILD / "tests/preload/preload-tests", "[sealing],[doors]",
                            TEST_LIBRARY=shutil.copy(from_wheel.directory / "my env/libexec/corral/libcorral.so",
                                                     from_wheel.directory))
    assert "ok 1 " in output


def test_the_plugins_tests_pass_with_a_recent_pytest_too(from_wheel):
    from_wheel.run(from_wheel.python, "-m", "pytest", "-p", "no:cacheprovider", HERE / "plugin_test.py",
                   HERE / "markers_test.py")


def test_a_build_that_lacks_things_names_them_all(tmp_path, wheel):
    output = install_from_git(new_user(tmp_path), tmp_path, status=1, PKG_CONFIG_LIBDIR=str(tmp_path), CMAKE="false")
    assert "apt install libcli11-dev libfmt-dev libspdlog-dev nlohmann-json3-dev" in output
    assert "headers of CUDA 13" in output
    assert "apt install g++" in install_from_git(new_user(tmp_path), tmp_path, status=1, CXX="no-such-compiler")
