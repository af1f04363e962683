name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    # The tests' cluster needs cgroup v1, which GitHub's own runners lack. The repository's variable CI_RUNNER names
    # one that has it. Without that, the Kubernetes tests are skipped, and the log says so.
    runs-on: ${{ vars.CI_RUNNER || 'ubuntu-24.04' }}
    env:
      LOOPYARD_TEST_MAY_SKIP: ${{ vars.CI_RUNNER == '' && 'Kubernetes' || '' }}
    # The tests' Docker engine and Kubernetes cluster are made of Debian's packages, and need root.
    container:
      image: rust:1.95-bookworm
      options: --privileged --cgroupns=host
      volumes: [/tmp]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - uses: actions/cache@v4
        with:
          path: ~/.cache/loopyard
          key: ci-${{ hashFiles('Cargo.lock', 'scripts/**') }}
          restore-keys: ci-
      - run: rustup component add clippy rustfmt
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories
