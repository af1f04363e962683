//! Projects that Cargo, Go, Maven or CMake builds. Their dependencies go into `/env`, since the tests have no network.

use loopyard_core::ReportFormat;

use super::{Project, Runner, python};

/// The crates are vendored, so that they are found whichever mirror they came from.
const CARGO_SETUP: &str = "\
mkdir -p /env/cargo && export CARGO_HOME=/tmp/cargo CARGO_NET_OFFLINE=false &&
cargo vendor --respect-source-config --versioned-dirs /env/cargo/registry/vendor/crates > /env/cargo/config.toml";

/// A later lock file may name versions that were not fetched. One test that does not compile would stop all, so
/// then each target is run apart.
const CARGO_TEST: &str = r#"cargo fetch || rm -f Cargo.lock
if cargo test --workspace --no-run; then
  cargo test --workspace --no-fail-fast
else
  for target in --lib --bins --doc $(ls tests | sed 's/\.rs$//; s/^/--test=/'); do
    cargo test --workspace --no-fail-fast "$target"
  done
fi"#;

/// Checks of style and licences would fail a right fix.
const MAVEN_OPTIONS: &str = "-Dmaven.repo.local=/env/maven -Dcheckstyle.skip -Drat.skip -Dlicense.skip -Denforcer.skip \
                             -Dspotless.check.skip -Danimal.sniffer.skip -Djacoco.skip";

/// Maven fetches a test runner only once it has tests to run, and notes of each file which mirror it is from.
const MAVEN_SETUP: &str = r#"mvn --batch-mode --quiet ${MAVEN_SETTINGS:+--settings "$MAVEN_SETTINGS"} test -Dmaven.test.failure.ignore &&
find /env/maven -name _remote.repositories -delete &&
find . -name pom.xml | while read -r pom; do rm -rf "${pom%/*}/target"; done"#;

const MAVEN_TEST: &str = r#"find . -name surefire-reports -prune -exec rm -rf {} +
mvn --batch-mode --offline --fail-at-end test -Dmaven.test.failure.ignore
{
  echo '<testsuites>'
  find . -path '*/surefire-reports/TEST-*.xml' -exec sed '1s/<?xml[^>]*>//' {} +
  echo '</testsuites>'
} > "$LOOPYARD_JUNIT""#;

/// The tests that did compile are run, whatever became of the others.
const CMAKE_BUILD: &str = "cmake -S . -B /tmp/build && cmake --build /tmp/build --parallel 4 -- --keep-going";

pub(super) fn cargo(project: &Project<'_>) -> Option<Runner> {
    let env = [
        ("CARGO_HOME", "/env/cargo"),
        ("CARGO_NET_OFFLINE", "true"),
        ("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback"),
        // Old code that denies warnings meets those of a newer compiler.
        ("RUSTFLAGS", "--cap-lints=warn"),
    ];
    (project.has("Cargo.toml") && !project.tests_in(&["rs"]).is_empty()).then(|| Runner {
        image: Some("rust:1"),
        setup: Some(CARGO_SETUP.into()),
        env: env.into(),
        command: CARGO_TEST.into(),
        visible: Some("cargo test --workspace".into()),
        format: Some(ReportFormat::Cargo),
        compiles: true,
    })
}

pub(super) fn go(project: &Project<'_>) -> Option<Runner> {
    (project.has("go.mod") && !project.tests_in(&["go"]).is_empty()).then(|| Runner {
        image: Some("golang:1"),
        setup: Some("go mod download".into()),
        env: [("GOMODCACHE", "/env/go"), ("GOFLAGS", "-modcacherw"), ("GOTOOLCHAIN", "local")].into(),
        command: "go test -json -vet=off ./...".into(),
        visible: Some("go test ./...".into()),
        format: Some(ReportFormat::Go),
        compiles: true,
    })
}

pub(super) fn maven(project: &Project<'_>) -> Option<Runner> {
    project.has("pom.xml").then(|| Runner {
        image: Some("maven:3-eclipse-temurin-17"),
        setup: Some(MAVEN_SETUP.into()),
        env: [("MAVEN_OPTS", MAVEN_OPTIONS)].into(),
        command: MAVEN_TEST.into(),
        visible: Some("mvn --offline test".into()),
        format: None,
        compiles: true,
    })
}

pub(super) fn cmake(project: &Project<'_>) -> Option<Runner> {
    project.has("CMakeLists.txt").then(|| Runner {
        image: Some(python::IMAGE),
        setup: Some("command -v ctest || { python3 -m venv /env && /env/bin/pip install 'cmake<4'; }".into()),
        command: format!("{CMAKE_BUILD}\nctest --test-dir /tmp/build --output-junit \"$LOOPYARD_JUNIT\""),
        visible: Some(format!("{CMAKE_BUILD} && ctest --test-dir /tmp/build --output-on-failure")),
        compiles: true,
        ..Runner::default()
    })
}
