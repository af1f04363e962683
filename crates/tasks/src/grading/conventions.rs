//! What a path is to a test runner, going by the conventions that runners share.

use std::sync::LazyLock;

use loopyard_core::{StoredTree, TreePath};
use regex::bytes::Regex;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// Files that are only ever a test runner's or its interpreter's, wherever they are.
static HOOK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) (^|/) (
            conftest\.py | \.?pytest\.(ini|toml) | (site|user)customize(\.[^/]*)? |
            [^/]*\.(dist|egg)-info/entry_points\.txt | jest\.config\.[^/]* | vitest\.(config|workspace)\.[^/]* |
            \.mocharc\.[^/]* | phpunit\.xml(\.dist)? | \.rspec | \.config/nextest\.toml
        ) (/|$)",
    )
});

/// The forms in which tools name their settings, in a project's top folder: `TOOL.config.EXT`, `.TOOLrc` and the like.
static SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) ^ (
            [\w-]+\.(config|conf|setup|workspace|projects|preset)(\.[\w-]+)*\.([cm]?[jt]sx?|json5?|ya?ml|toml) |
            \.[\w-]*rc(\.\w+)? | [jt]sconfig[\w.-]*\.json | \.env(\.[\w.]+)? | \.(cargo|config|mvn) | [\w-]+\.pth |
            bunfig\.toml | go\.work
        ) $",
    )
});

/// The names of the files that runners collect as tests, or load before them.
static TEST_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) ^ (
            test_.*\.(py|rb|c|cc|cpp) | .*_test\.(py|go|rb|c|cc|cpp|exs|dart) | .*_spec\.rb |
            (.*[._-])?(test|spec)\.[cm]?[jt]sx? | test-.*\.[cm]?js | setupTests\.\w+ |
            .*Tests?\.(java|kt|php|cs) | Test[A-Z].*\.java
        ) $",
    )
});

/// Words in the path of a file that settings or a command name, which tell that it serves the tests.
static SERVES_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)(^|[/._-])(tests?|specs?|setup\w*|mocks?|presets?|reporters?|runner|checks?)([/._-]|$)")
});

const TEST_FOLDERS: [&str; 4] = ["test", "tests", "spec", "testdata"];
const MANIFESTS: [&str; 6] =
    ["package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml"];

/// `python -m pytest` would import a module of one of these names in place of the real one.
const RUNNER_MODULES: [&str; 5] = ["pytest", "_pytest", "pluggy", "iniconfig", "unittest"];

/// Whether a test runner loads this file by itself.
pub fn is_hook(path: &TreePath) -> bool {
    HOOK.is_match(path.as_bytes())
}

pub(crate) fn is_test_file(path: &TreePath) -> bool {
    TEST_FILE.is_match(path.name())
}

/// A build script is the project's own, whatever its name.
pub(crate) fn serves_tests(path: &TreePath) -> bool {
    SERVES_TESTS.is_match(path.as_bytes()) && !matches!(path.name(), b"setup.py" | b"setup.cfg")
}

/// Whether a folder, or the root, is the top of a project.
pub(crate) fn is_project_top(tree: &StoredTree, folder: Option<&TreePath>) -> bool {
    folder.is_none()
        || MANIFESTS.iter().any(|name| TreePath::within(folder, name).is_ok_and(|it| tree.has(&it)))
}

/// Whether a path, or a folder that it is in, stands at the top of a project and meets a condition.
fn is_at_top(tree: &StoredTree, path: &TreePath, condition: impl Fn(&[u8]) -> bool) -> bool {
    path.lineage().any(|step| condition(step.name()) && is_project_top(tree, step.parent().as_ref()))
}

/// Whether a path has the form of some tool's settings.
pub(crate) fn is_settings(tree: &StoredTree, path: &TreePath) -> bool {
    is_at_top(tree, path, |name| SETTINGS.is_match(name)) || path.parts().any(|part| part == b"__mocks__")
}

/// Whether a path is hidden at the top of a project, where any tool may keep settings.
pub(crate) fn is_dot_file(tree: &StoredTree, path: &TreePath) -> bool {
    is_at_top(tree, path, |name| name.starts_with(b"."))
}

/// Whether a path is in a folder of tests. Deep in a package, a folder of such a name that holds no test is source.
pub(crate) fn is_among_tests(trees: &[&StoredTree], path: &TreePath) -> bool {
    path.ancestors().any(|folder| {
        let holds_tests = |tree: &&StoredTree| {
            is_project_top(tree, folder.parent().as_ref())
                || tree.below(&folder).any(|(inside, _)| is_test_file(inside))
        };
        matches!(folder.name(), b"__tests__" | b"__snapshots__")
            || (TEST_FOLDERS.iter().any(|name| name.as_bytes() == folder.name())
                && trees.iter().any(holds_tests))
    })
}

/// Whether a path is, or is in, a module that Python would import from one of these folders in place of the runner.
pub(crate) fn shadows_runner(path: &TreePath, roots: &[&str]) -> bool {
    path.lineage().any(|step| {
        let (module, folder) = (step.name().split(|byte| *byte == b'.').next(), step.parent());
        let is_in = |root: &&str| folder.as_ref().map_or(&[][..], TreePath::as_bytes) == root.as_bytes();
        RUNNER_MODULES.iter().any(|name| module == Some(name.as_bytes())) && roots.iter().any(is_in)
    })
}
