#!/usr/bin/env bash
# Installs what the tests need, then runs ruff, mypy and pytest. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
export PATH="$PWD/.venv/bin:$PWD/.tools/servers/bin:$PATH:/usr/sbin:/sbin" ADB_MDNS=0

packages=(adb openssh-server toybox mksh iproute2 procps g++ tcsh sudo time perl python3 git
  qemu-user libc6-arm64-cross libstdc++6-arm64-cross libgcc-s1-arm64-cross binutils-aarch64-linux-gnu
  mesa-vulkan-drivers libvulkan1 chromium linux-perf llvm openssl)
command -v node >/dev/null || packages+=(nodejs)
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  if [ "$(dpkg-query -W -f '${db:Status-Status}\n' "${packages[@]}" 2>/dev/null | grep -cx installed)" != "${#packages[@]}" ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -yqq --no-install-recommends "${packages[@]}"
  fi
else
  echo "Not root on Debian: tests that need the testbed or a missing program will be skipped." >&2
fi

IREEBENCH_EXTRAS=dev,lab python3 bench.py --version
if ! { command -v temporal && command -v weed && command -v nginx; } >/dev/null; then
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create -q -y -p "$PWD/.tools/servers" -c conda-forge temporalio-cli seaweedfs nginx
  else
    echo "No micromamba or conda to install Temporal, SeaweedFS and nginx with: the shared queue's tests will be skipped." >&2
  fi
fi

ruff check .
ruff format --check .
mypy
# Most tests wait on devices, so more workers than cores is faster.
exec pytest -n 3 --dist worksteal "$@"
