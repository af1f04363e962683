//! The code that is audited: which files those are, their clean-room copies, and their decision points.

mod census;
mod clean;
mod kinds;
mod language;
mod parts;

use std::collections::BTreeSet;

use bytes::Bytes;
use loopyard_core::{Node, Point, Skipped, Tree, TreePath};
use similar::{DiffOp, TextDiff};

pub(crate) use self::{
    kinds::Kind,
    language::{Language, walk},
    parts::{Copy, Part},
};

/// Nobody writes a longer source file, or a longer line, by hand. In bytes.
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_LINE_BYTES: usize = 5000;

/// How long finding a file's changed lines may take, before a coarser answer is accepted.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_secs(10);

/// A project's source files.
pub struct Project {
    pub(crate) files: Vec<SourceFile>,
    /// Those that should be audited, and cannot be.
    pub skipped: Vec<Skipped>,
    /// Whether only what has changed is audited.
    pub(crate) has_base: bool,
}

pub(crate) struct SourceFile {
    pub(crate) path: String,
    pub(crate) language: Language,
    pub(crate) text: String,
    /// The same lines, without comments, docstrings and tests.
    pub(crate) clean: String,
    /// The decision points that are audited.
    pub(crate) points: Vec<Point>,
    /// The lines on which functions and classes begin.
    pub(crate) outline: BTreeSet<u32>,
    /// The lines that have changed, if only those are audited.
    pub(crate) changed: Option<BTreeSet<u32>>,
    /// How a check gets hold of it.
    pub(crate) import: Import,
}

pub(crate) enum Import {
    /// A Python module's name, and the folder that must be on the path for it.
    Python {
        root: String,
        module: String,
    },
    Module,
    CommonJs,
}

impl Project {
    /// Reads the source files of a tree. With a `base`, only what differs from that is audited.
    pub fn survey(work: &Tree, base: Option<&Tree>) -> Self {
        let mut project = Self { files: Vec::new(), skipped: Vec::new(), has_base: base.is_some() };
        for (path, node) in work.iter() {
            let Some(bytes) = node.content().filter(|_| !matches!(Kind::of(path), Kind::Test | Kind::Other))
            else {
                continue;
            };
            let before = base.map(|base| earlier(base, work, path, node).map_or(&[][..], |bytes| bytes));

            let read = match Kind::of(path) {
                Kind::Source(language) => SourceFile::read(work, path, language, bytes, before),
                Kind::Unsupported(name) => {
                    Err(format!("it is in {name}, and only Python, JavaScript and TypeScript are read"))
                }
                Kind::Test | Kind::Other => continue,
            };
            match read {
                Ok(file) => project.files.push(file),
                Err(_) if before == Some(bytes) => {}
                Err(reason) => project.skipped.push(Skipped { file: path.to_string(), reason }),
            }
        }
        project
    }

    /// The paths of the files that are audited.
    pub fn paths(&self) -> Vec<String> {
        self.audited().map(|file| file.path.clone()).collect()
    }

    /// The decision points of the code that is audited.
    pub fn points(&self) -> impl Iterator<Item = &Point> {
        self.files.iter().flat_map(|file| &file.points)
    }

    /// The source files alone, without comments, docstrings and tests, and with every line in its place.
    pub fn clean_room(&self) -> Tree {
        let copy =
            |file: &SourceFile| Some((TreePath::new(&file.path).ok()?, Node::file(file.clean.clone())));
        self.files.iter().filter_map(copy).collect()
    }

    pub(crate) fn audited(&self) -> impl Iterator<Item = &SourceFile> {
        self.files.iter().filter(|file| file.is_audited())
    }

    /// The file that a model names.
    pub(crate) fn file(&self, name: &str) -> Option<&SourceFile> {
        let name = name.trim().trim_start_matches("./");
        self.files.iter().find(|file| file.path == name)
    }

    /// Whether a line of a file is indented further than the one before.
    pub(crate) fn is_under_the_last(&self, file: &str, line: u32) -> bool {
        let indent = |line: u32| {
            let text = self.file(file)?.clean.lines().nth(line.checked_sub(1)? as usize)?;
            Some(text.len() - text.trim_start().len())
        };
        indent(line) > indent(line - 1)
    }

    /// The folders that Python must have on its path.
    pub(crate) fn python_roots(&self) -> BTreeSet<&str> {
        let roots = self.files.iter().filter_map(|file| match &file.import {
            Import::Python { root, .. } => Some(root.as_str()),
            Import::Module | Import::CommonJs => None,
        });
        roots.collect()
    }
}

impl SourceFile {
    fn read(
        tree: &Tree,
        path: &TreePath,
        language: Language,
        bytes: &[u8],
        before: Option<&[u8]>,
    ) -> Result<Self, String> {
        let text = decode(bytes);
        if bytes.len() > MAX_FILE_BYTES || text.lines().any(|line| line.len() > MAX_LINE_BYTES) {
            return Err("it is over 1 MiB or has a line of over 5,000 bytes, as generated code has".into());
        }
        let name = str::from_utf8(path.as_bytes()).map_err(|_| "its name is not UTF-8")?;
        let syntax = language.parse(&text)?;

        let left_out = clean::left_out(language, &syntax, &text);
        let census = census::take(language, &syntax, &text, &left_out);
        let clean = clean::copy(&text, &left_out);
        let changed = before.map(|before| changed_lines(language, &decode(before), &clean));

        let points =
            census.points.into_iter().filter(|(line, _)| changed.as_ref().is_none_or(|it| it.contains(line)));
        Ok(Self {
            points: points.map(|(line, kind)| Point { file: name.into(), line, kind }).collect(),
            import: match language {
                Language::Python => python_import(tree, name),
                Language::JavaScript if !census.is_module && !name.ends_with(".mjs") => Import::CommonJs,
                _ => Import::Module,
            },
            path: name.into(),
            outline: census.outline,
            language,
            text,
            clean,
            changed,
        })
    }

    pub(crate) fn is_audited(&self) -> bool {
        !self.clean.trim().is_empty() && self.changed.as_ref().is_none_or(|lines| !lines.is_empty())
    }

    /// An expression or a statement that loads it, in a check.
    pub(crate) fn loader(&self) -> String {
        let specifier = serde_json::Value::from(format!("./{}", self.path));
        match &self.import {
            Import::Python { module, .. } if module.split('.').all(is_identifier) => {
                format!("import {module}")
            }
            Import::Python { module, .. } => {
                format!(
                    "import importlib; module = importlib.import_module({})",
                    serde_json::Value::from(&**module)
                )
            }
            Import::Module => format!("await import({specifier})"),
            Import::CommonJs => format!("require({specifier})"),
        }
    }
}

/// What a file held before: at its own path, or else in one that is gone and had its name or its content.
fn earlier<'a>(base: &'a Tree, work: &Tree, path: &TreePath, node: &Node) -> Option<&'a Bytes> {
    let moved = || {
        let gone = || base.iter().filter(|(other, _)| work.get(other).is_none());
        let same = gone().find(|(_, other)| other.content() == node.content());
        same.or_else(|| gone().find(|(other, _)| other.name() == path.name())).map(|(_, node)| node)
    };
    base.get(path).or_else(moved)?.content()
}

fn is_identifier(name: &str) -> bool {
    name.chars().all(|it| it.is_alphanumeric() || it == '_') && name.starts_with(|it: char| !it.is_numeric())
}

fn decode(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// A package's root is the folder above its topmost `__init__.py`. Loose modules are found from the top, or `src`.
fn python_import(tree: &Tree, path: &str) -> Import {
    let parts: Vec<_> = path.trim_end_matches(".py").split('/').collect();
    let is_package = |depth: &usize| {
        let marker = TreePath::new(format!("{}/__init__.py", parts[..=*depth].join("/")));
        marker.is_ok_and(|marker| tree.get(&marker).is_some())
    };
    let loose = usize::from(parts.len() > 1 && parts[0] == "src");
    let (root, module) = parts.split_at((0..parts.len() - 1).find(is_package).unwrap_or(loose));

    let module = module.strip_suffix(&["__init__"]).filter(|rest| !rest.is_empty()).unwrap_or(module);
    Import::Python { root: root.join("/"), module: module.join(".") }
}

/// The lines of code that differ, and those beside a removal. A change of comments alone is none.
fn changed_lines(language: Language, before: &str, clean: &str) -> BTreeSet<u32> {
    let before = match language.parse(before) {
        Ok(syntax) => clean::copy(before, &clean::left_out(language, &syntax, before)),
        Err(_) => before.to_owned(),
    };
    let (_, old) = code_lines(&before);
    let (numbers, new) = code_lines(clean);

    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let places = diff.ops().iter().flat_map(|change| match change {
        DiffOp::Equal { .. } => 0..0,
        DiffOp::Delete { new_index, .. } => new_index.saturating_sub(1)..new_index + 1,
        _ => change.new_range(),
    });
    places.filter_map(|place| numbers.get(place).copied()).collect()
}

fn code_lines(text: &str) -> (Vec<u32>, Vec<&str>) {
    (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()).unzip()
}

#[cfg(test)]
mod tests {
    use loopyard_testkit::tree;

    use super::*;

    #[test]
    fn files_that_cannot_be_read_are_named_and_the_rest_are_audited() {
        let files = [
            ("a.py", "x = 5\n"),
            ("b.py", "x = 1\ndef f(:\n"),
            ("c.go", "package c"),
            ("tests/d.py", "y = 2"),
        ];

        let project = Project::survey(&tree(&files), None);

        assert_eq!(project.paths(), ["a.py"]);
        let reasons: Vec<_> =
            project.skipped.iter().map(|it| format!("{}: {}", it.file, it.reason)).collect();
        assert!(reasons[0].starts_with("b.py: it does not parse as Python, at line 2"), "{reasons:?}");
        assert!(reasons[1].starts_with("c.go: it is in Go"), "{reasons:?}");
    }

    #[test]
    fn only_changed_code_is_audited_beside_a_base() {
        let base = tree(&[("a.py", "x = 5\ny = 6\n"), ("b.py", "z = 7\n"), ("c.go", "package c")]);
        let work = tree(&[
            ("a.py", "# Why.\nx = 5\ny = 8\n"),
            ("moved/b.py", "z = 7  # Why.\n"),
            ("d.go", "package c"),
        ]);

        let project = Project::survey(&work, Some(&base));

        assert_eq!(project.paths(), ["a.py"]);
        assert_eq!(project.points().map(|point| point.line).collect::<Vec<_>>(), [3]);
        assert!(project.skipped.is_empty());
    }

    #[test]
    fn each_file_is_loaded_as_its_project_would() {
        let files = [
            ("app/shop/__init__.py", "x = 1"),
            ("app/shop/cart.py", "x = 1"),
            ("lib/new.js", "export const x = 1"),
            ("lib/old.js", "exports.x = 1"),
            ("src/my-tool.py", "x = 1"),
        ];

        let project = Project::survey(&tree(&files), None);

        assert_eq!(
            project.files.iter().map(SourceFile::loader).collect::<Vec<_>>(),
            [
                "import shop",
                "import shop.cart",
                r#"await import("./lib/new.js")"#,
                r#"require("./lib/old.js")"#,
                r#"import importlib; module = importlib.import_module("my-tool")"#
            ]
        );
        assert_eq!(Vec::from_iter(project.python_roots()), ["app", "src"]);
    }
}
