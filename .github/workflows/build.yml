# Runs every check and builds the packages, which are kept as the run's artifacts. Nothing is
# published. The settings of cibuildwheel are in pyproject.toml.
name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    name: All checks
    runs-on: ubuntu-24.04
    # The script installs Debian's packages, as root.
    container: python:3.11-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      # The checkout belongs to the runner's user, and Git refuses another user's folder.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
        env:
          PIP_NO_CACHE_DIR: "1"

  wheels:
    name: Wheels for ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86-64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          # Its Visual Studio comes with clang-cl, which CMakeLists.txt picks.
          - { platform: windows-x86-64, runner: windows-2025 }
          - { platform: macos-arm64, runner: macos-15 }
    steps:
      # The tests compare recorded files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install cibuildwheel==4.4.0
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.platform }}
          path: dist/*.whl
          if-no-files-found: error

  sources:
    name: Source package and shim
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install build
      - run: python -m build --sdist --outdir dist
      - run: python -m build --wheel --outdir dist shim
      - name: Install the source package and check it
        run: |
          python -m pip install dist/tinyenc-*.tar.gz
          python tests/check_install.py
      - uses: actions/upload-artifact@v6
        with:
          name: source-and-shim
          path: dist/*
          if-no-files-found: error
