# Loopyard's image, for coordinators, workers and the init container of sandbox pods.
#
# Build it from the repository's root:  docker build --file deploy/Dockerfile --tag loopyard .

# The binary links glibc, so the runtime's Debian must be no older than the builder's.
ARG RUST_IMAGE=rust:1.95-slim-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build

WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY proto proto
COPY crates crates
COPY python/src/loopyard/loop.py python/src/loopyard/

# The target folder is removed so that each build does not leave gigabytes in the engine's cache.
RUN cargo build --release --locked --package loopyard \
    && mv target/release/loopyard /loopyard \
    && rm -rf target

# Another base must have `sh`, `head` and `tar` too, for the init container of sandbox pods, and `git` for schedules.
# `ssh` runs only as a user that has a name.
FROM ${RUNTIME_IMAGE}

RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 loopyard \
    && useradd --uid 65532 --gid 65532 --home-dir /var/lib/loopyard --no-create-home --no-log-init loopyard \
    && install --directory --owner 65532 --group 65532 --mode 700 /var/lib/loopyard

COPY --from=build /loopyard /usr/local/bin/loopyard

ENV LOOPYARD_HOME=/var/lib/loopyard
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/loopyard"]
