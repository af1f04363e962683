//! Python projects, whose tests pytest runs. An extension is built before each run.

use std::sync::LazyLock;

use loopyard_core::text::shell_join;
use regex::Regex;
use serde_json::Value;

use super::{Project, Runner};
use crate::{
    mine::{
        git::testing::holders,
        recipe::{PYTEST, pytest_command},
    },
    python::package_of,
};

/// It has git and a C compiler, which the slim one lacks.
pub(super) const IMAGE: &str = "python:3.11";

/// Words in a manifest that declare an extension module.
static EXTENSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"ext[_-]modules|cffi_modules|mesonpy|scikit_build").expect("the pattern is valid")
});

static VERSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+(\.\d+)+").expect("the pattern is valid"));

pub(super) fn runner(project: &Project<'_>) -> Option<Runner> {
    let tests = holders(project.tests_in(&["py"]), project.globs);
    if tests.is_empty() {
        return None;
    }
    let present: Vec<_> = tests.iter().filter(|path| project.base.at(path).is_some()).collect();
    let build =
        if has_extension(project) { format!("{} &&\n", build_command(project)) } else { String::new() };

    Some(Runner {
        command: format!("{build}{}", pytest_command(&tests)),
        visible: Some(
            format!("{build}python3 -m pytest -o addopts= {}", shell_join(&present)).trim_end().into(),
        ),
        compiles: has_extension(project),
        ..environment(project)
    })
}

/// All of a runner but its commands.
pub(super) fn environment(project: &Project<'_>) -> Runner {
    let mut setup =
        format!("python3 -m venv /env && /env/bin/pip install -- {}", shell_join(&packages(project)));
    if project.has("pyproject.toml") || project.has("setup.py") {
        setup += &format!(" &&\n{}", editable_install(project));
    }
    let env = project.has("src").then_some(("PYTHONPATH", "src"));
    Runner { image: Some(IMAGE), setup: Some(setup), env: env.into_iter().collect(), ..Runner::default() }
}

fn has_extension(project: &Project<'_>) -> bool {
    EXTENSION.is_match(&(project.manifest("setup.py") + &project.manifest("pyproject.toml")))
}

/// An installed release of the project itself would show the agent its solution, so none is named.
fn packages(project: &Project<'_>) -> Vec<String> {
    let declared = project.python_packages.iter().filter(|it| package_of(it) != package_of(project.name));
    let mut all: Vec<_> = declared.chain(&project.testing.requirements).cloned().collect();
    if !all.iter().any(|it| package_of(it) == package_of(PYTEST)) {
        all.push(PYTEST.into());
    }
    if has_extension(project) {
        let manifest = toml::from_str::<Value>(&project.manifest("pyproject.toml")).unwrap_or_default();
        let builders = manifest["build-system"]["requires"].as_array().into_iter().flatten();
        all.extend(builders.filter_map(Value::as_str).chain(["setuptools", "wheel"]).map(String::from));
        all.dedup();
        all.extend(project.has("meson.build").then(|| "ninja".into()));
    }
    all
}

/// A workspace has no tags, from which some projects take their version.
fn version_variable(project: &Project<'_>) -> String {
    let version = VERSION.find(project.tag).map_or("0.0", |found| found.as_str());
    format!("SETUPTOOLS_SCM_PRETEND_VERSION={version}")
}

/// This gives the project its metadata, its scripts and any generated `_version.py`. Many need none of those, so it
/// may fail. What it compiles is removed, since that would stand in for code that no longer builds.
fn editable_install(project: &Project<'_>) -> String {
    let mut install = format!("{} /env/bin/pip install --no-deps --editable .", version_variable(project));
    if has_extension(project) {
        if project.has("meson.build") {
            return "true".into();
        }
        install += "; find . -name '*.so' -mmin -60 -delete";
    }
    format!("{{ {install}; true; }}")
}

/// Builds the project as pip would, and puts its compiled modules beside their source.
fn build_command(project: &Project<'_>) -> String {
    let root = if project.has("src") { "src" } else { "." };
    let options = "--quiet --no-build-isolation --no-deps --no-index --upgrade --target /tmp/built";
    format!(
        "{} python3 -m pip install {options} . &&\n\
         (cd /tmp/built && find . -name '*.so' -exec cp --parents {{}} \"$OLDPWD/{root}\" ';')",
        version_variable(project)
    )
}
