name: Release

# A tag such as v0.1.0 publishes. Run by hand, it builds everything and publishes nothing.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.read.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: read
        name: Check that the crates, the chart, the Python package and the tag agree
        run: |
          version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
          grep -Eqx "appVersion: \"?$version\"?" helm/loopyard/Chart.yaml
          grep -Fqx "version = \"$version\"" python/pyproject.toml
          [[ $GITHUB_REF_TYPE != tag || $GITHUB_REF_NAME == "v$version" ]]
          echo "version=$version" >>"$GITHUB_OUTPUT"

  binary:
    needs: version
    strategy:
      matrix:
        include:
          # The binary links glibc, so it is built in the oldest system that it is to run on.
          - { runner: ubuntu-24.04, container: "ubuntu:22.04", target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, container: "ubuntu:22.04", target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, container: "", target: aarch64-apple-darwin }
          - { runner: macos-15-intel, container: "", target: x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      NAME: loopyard-${{ needs.version.outputs.version }}-${{ matrix.target }}
      # A wheel's tag is read from the binary, and can name only a major version of macOS.
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: matrix.container != ''
        run: apt-get update && apt-get install --yes build-essential ca-certificates curl
      - uses: dtolnay/rust-toolchain@1.95.0
        with:
          # With these, the binary carries the supervisor for both architectures of Linux.
          targets: x86_64-unknown-linux-musl, aarch64-unknown-linux-musl
      - run: cargo build --release --locked --package loopyard
      - name: Pack it with its completions and schemas
        run: |
          mkdir "$NAME"
          cp target/release/loopyard LICENSE README.md "$NAME"
          for shell in bash zsh fish; do "$NAME/loopyard" completions "$shell" >"$NAME/loopyard.$shell"; done
          for file in sweep task; do "$NAME/loopyard" schema "$file" >"$NAME/$file.schema.json"; done
          tar -czf "$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: release-${{ matrix.target }}
          path: "*.tar.gz"

  wheel:
    needs: binary
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v5
        with:
          name: release-${{ matrix.target }}
      - run: tar -xzf ./*.tar.gz && scripts/wheel loopyard-*/loopyard dist
      - name: Install it, and run its binary
        run: |
          python -m venv "$RUNNER_TEMP/fresh"
          "$RUNNER_TEMP/fresh/bin/pip" install dist/*.whl
          "$RUNNER_TEMP/fresh/bin/loopyard" init "$RUNNER_TEMP/demo"
      - uses: actions/upload-artifact@v4
        with:
          name: release-python-${{ matrix.target }}
          path: dist/*

  # pip falls back on these where no wheel with a binary fits.
  client:
    needs: version
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run build --outdir dist python
      - uses: actions/upload-artifact@v4
        with:
          name: release-python-client
          path: dist/*

  image:
    needs: version
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, architecture: amd64 }
          - { runner: ubuntu-24.04-arm, architecture: arm64 }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      # The repository's variable REGISTRY names the host. With none, the image is built and not pushed.
      REGISTRY: ${{ vars.REGISTRY }}
      TAG: ${{ needs.version.outputs.version }}-${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker build --file deploy/Dockerfile --tag loopyard .
      - run: docker run --rm loopyard --version
      - name: Push it
        if: github.ref_type == 'tag' && vars.REGISTRY != ''
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
          USERNAME: ${{ vars.REGISTRY_USER || github.actor }}
        run: |
          docker login "$REGISTRY" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          docker tag loopyard "$REGISTRY/${GITHUB_REPOSITORY,,}:$TAG"
          docker push "$REGISTRY/${GITHUB_REPOSITORY,,}:$TAG"

  index:
    if: github.ref_type == 'tag' && vars.REGISTRY != ''
    needs: [version, image]
    runs-on: ubuntu-24.04
    permissions:
      packages: write
    steps:
      - name: Give both architectures one tag
        env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
          REGISTRY: ${{ vars.REGISTRY }}
          USERNAME: ${{ vars.REGISTRY_USER || github.actor }}
          VERSION: ${{ needs.version.outputs.version }}
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:$VERSION
          docker login "$REGISTRY" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"

  chart:
    needs: version
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: helm lint helm/loopyard
      - run: helm package helm/loopyard
      - uses: actions/upload-artifact@v4
        with:
          name: release-chart
          path: "*.tgz"

  publish:
    if: github.ref_type == 'tag'
    needs: [binary, wheel, client, image, chart]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: release-*
          merge-multiple: true
      - run: sha256sum -- * >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes ./*
        env:
          GH_TOKEN: ${{ github.token }}

  # It needs the repository's variable PUBLISH_WHEELS set to true, and this workflow named as the package's trusted publisher.
  pypi:
    if: vars.PUBLISH_WHEELS == 'true'
    needs: publish
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: release-python-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
