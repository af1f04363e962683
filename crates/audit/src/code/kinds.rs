//! Tells by a file's path whether it is source, a test, or neither.

use loopyard_core::TreePath;

use super::Language;

const TEST_FOLDERS: [&str; 9] =
    ["test", "tests", "__tests__", "spec", "specs", "e2e", "__mocks__", "__fixtures__", "testdata"];

/// Other people's code, wherever it is.
const FOREIGN_FOLDERS: [&str; 5] = ["node_modules", "site-packages", "vendor", "_vendor", "third_party"];

/// Docs and what a build leaves. Deeper down, a package may well have one of these names.
const TOP_FOLDERS: [&str; 9] =
    ["doc", "docs", "example", "examples", "benchmarks", "build", "dist", "coverage", "venv"];

/// The ends of the names of files that set up a tool, or that a tool wrote.
const TOOLING: [&str; 10] = [
    "/setup.py",
    "/noxfile.py",
    "_pb2.py",
    ".d.ts",
    ".d.mts",
    ".min.js",
    ".config.js",
    ".config.cjs",
    ".config.mjs",
    ".config.ts",
];

const UNSUPPORTED: [(&str, &[&str]); 16] = [
    ("C", &["c"]),
    ("C++", &["cc", "cpp", "cxx"]),
    ("C#", &["cs"]),
    ("Dart", &["dart"]),
    ("Elixir", &["ex"]),
    ("Go", &["go"]),
    ("Haskell", &["hs"]),
    ("Java", &["java"]),
    ("Kotlin", &["kt"]),
    ("Lua", &["lua"]),
    ("PHP", &["php"]),
    ("Ruby", &["rb"]),
    ("Rust", &["rs"]),
    ("Scala", &["scala"]),
    ("Swift", &["swift"]),
    ("a component's own format", &["vue", "svelte"]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Source(Language),
    /// Source in the language of this name.
    Unsupported(&'static str),
    Test,
    Other,
}

impl Kind {
    pub(crate) fn of(path: &TreePath) -> Self {
        let whole = format!("/{path}");
        let (folders, name) = whole.rsplit_once('/').unwrap_or_default();
        let folders: Vec<_> = folders.split('/').skip(1).collect();

        let is_aside =
            folders.iter().any(|folder| folder.starts_with('.') || FOREIGN_FOLDERS.contains(folder))
                || folders.first().is_some_and(|top| TOP_FOLDERS.contains(top))
                || name.starts_with('.')
                || TOOLING.iter().any(|end| whole.ends_with(end));
        let (stem, extension) = name.rsplit_once('.').unwrap_or_default();
        let unsupported = UNSUPPORTED.iter().find(|(_, extensions)| extensions.contains(&extension));

        match Language::of(name) {
            _ if is_aside => Self::Other,
            _ if folders.iter().any(|folder| TEST_FOLDERS.contains(folder)) || is_test(stem) => Self::Test,
            Some(language) => Self::Source(language),
            None => unsupported.map_or(Self::Other, |(name, _)| Self::Unsupported(name)),
        }
    }
}

fn is_test(stem: &str) -> bool {
    ["test", "tests", "conftest"].contains(&stem)
        || ["test_", "test-"].iter().any(|start| stem.starts_with(start))
        || ["_test", "_tests", "-test", ".test", ".spec", "-spec"].iter().any(|end| stem.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_docs_and_tooling_are_not_source() {
        let kind = |path| Kind::of(&TreePath::new(path).unwrap());

        for path in
            ["tests/a.py", "a/test_b.py", "conftest.py", "src/a.spec.ts", "a/__tests__/b.js", "a_test.go"]
        {
            assert_eq!(kind(path), Kind::Test, "{path}");
        }
        for path in ["docs/conf.py", "setup.py", "a/node_modules/b.js", ".venv/a.py", "a.d.ts", "PLAN.md"] {
            assert_eq!(kind(path), Kind::Other, "{path}");
        }
        for path in ["contest.py", "shop/build/steps.py", "my_setup.py", "latest.py"] {
            assert_eq!(kind(path), Kind::Source(Language::Python), "{path}");
        }
    }
}
