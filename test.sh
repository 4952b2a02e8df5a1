#!/usr/bin/env bash
# Installs what the tests need, then runs ruff, shellcheck, mypy and pytest. Arguments go to pytest.
# With --quick it installs only Python packages, needs no root, and leaves out the slow tests.
set -euo pipefail
cd "$(dirname "$0")"
export PATH="$PWD/.venv/bin:$PWD/.tools/servers/bin:$PATH:/usr/sbin:/sbin:$PWD/.tools/llama/bin" ADB_MDNS=0
# The tests start the command hundreds of times, and each start would compile it again.
unset PYTHONDONTWRITEBYTECODE

install_debian_packages() {
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "Not root on Debian: tests that need the testbed or a missing program will be skipped." >&2
    return
  fi
  local installed packages=(
    adb openssh-server toybox mksh iproute2 procps g++ tcsh sudo time busybox perl python3 git shellcheck
    qemu-user libc6-arm64-cross libstdc++6-arm64-cross libgcc-s1-arm64-cross
    binutils-aarch64-linux-gnu mesa-vulkan-drivers libvulkan1 chromium linux-perf llvm openssl
  )
  command -v node >/dev/null || packages+=(nodejs)
  # shellcheck disable=SC2016  # the braces are dpkg's
  installed=$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null |
    grep -cx installed) || true
  if [ "$installed" != "${#packages[@]}" ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -yqq --no-install-recommends "${packages[@]}"
  fi
}

# Takes a folder under .tools, and the packages for it.
from_conda_forge() {
  local conda
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create -q -y -p "$PWD/.tools/$1" -c conda-forge "${@:2}"
  else
    echo "No micromamba or conda to install ${*:2} with: their tests will be skipped." >&2
  fi
}

install_programs() {
  { command -v temporal && command -v weed && command -v nginx; } >/dev/null ||
    from_conda_forge servers temporalio-cli seaweedfs nginx
  { command -v llama-bench && command -v llama-debug; } >/dev/null || from_conda_forge llama llama.cpp
}

if [[ " $* " == *" --quick "* ]]; then
  workers=2
else
  workers=3 # most of these tests wait on devices, so more workers than cores is faster
  install_debian_packages
  install_programs
fi
IREEBENCH_EXTRAS=dev,lab,serve,torch python3 bench.py --version

ruff check .
ruff format --check .
if command -v shellcheck >/dev/null; then
  find ireebench_async benchmarks -name '*.sh' -exec shellcheck test.sh {} +
else
  echo "shellcheck is not installed, so the shell scripts are not checked." >&2
fi
mypy
exec pytest -n "$workers" --dist worksteal "$@"
