//! Patterns of paths in a workspace, where `*` stays within a folder and `**` crosses them.

use globset::{Glob, GlobBuilder, GlobSet};
use loopyard_core::{Invalid, TreePath};

/// Where projects keep their tests, by custom.
pub const CUSTOMARY_TESTS: [&str; 4] = [
    "**/{test,tests,testing,__tests__,spec,testdata}",
    "**/test_*.py",
    "**/*_test.{py,go}",
    "**/*.{test,spec}.{js,mjs,cjs,jsx,ts,mts,cts,tsx}",
];

/// The endings of the files that count as source.
const SOURCE_ENDINGS: [&str; 39] = [
    "py", "pyx", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "vue", "go", "rs", "c", "h", "cc",
    "cpp", "hpp", "cs", "java", "kt", "scala", "rb", "php", "swift", "sh", "lua", "pl", "ex", "erl", "hs",
    "ml", "clj", "dart", "jl", "r", "zig", "sql", "m",
];

/// Whether a file is in a programming language, by its name.
pub fn is_source(path: &TreePath) -> bool {
    let ending = path.as_path().extension().unwrap_or_default();
    SOURCE_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
}

/// Parses one pattern.
pub fn glob(pattern: &str) -> Result<Glob, Invalid> {
    let relative = pattern.trim_start_matches("./").trim_end_matches('/');
    TreePath::new(relative)?;
    GlobBuilder::new(relative).literal_separator(true).build().map_err(|error| Invalid(error.to_string()))
}

/// Parses several patterns into one set.
pub fn globs<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<GlobSet, Invalid> {
    GlobSet::new(patterns.into_iter().map(glob).collect::<Result<Vec<_>, _>>()?)
        .map_err(|error| Invalid(error.to_string()))
}

/// Whether a path, or a folder that it is in, is among some globs.
pub fn covers(globs: &GlobSet, path: &TreePath) -> bool {
    !globs.is_empty() && path.lineage().any(|path| globs.is_match(path.as_path()))
}
