//! Finds the tests in a source file, and writes failing ones in the same manner.
//!
//! Files are read by their layout, and not parsed. What is written is proven on the solution before it is used.

use std::sync::LazyLock;

use loopyard_core::TreePath;
use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};

use super::names::NameStyle;

static LANGUAGES: LazyLock<Vec<Language>> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        languages: Vec<Language>,
    }
    toml::from_str::<File>(include_str!("languages.toml")).expect("the file is valid").languages
});

/// Words in a test that may end well without reaching its last line, or in spite of failing there.
static MAY_NOT_FINISH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)return|skip|xfail|expectedFailure|should_panic|recover|\bdone\b")
        .expect("the pattern is valid")
});

/// An entry of `languages.toml`, which explains the fields.
#[derive(Deserialize)]
pub(super) struct Language {
    extensions: Vec<String>,
    #[serde(deserialize_with = "pattern")]
    definition: Regex,
    pub(super) names: NameStyle,
    has_braces: bool,
    comment: String,
    long_quotes: Vec<String>,
    indent: String,
    test: String,
    plain: String,
    assertions: Vec<Assertion>,
}

#[derive(Deserialize)]
struct Assertion {
    #[serde(deserialize_with = "pattern")]
    pattern: Regex,
    line: String,
}

fn pattern<'de, D: Deserializer<'de>>(from: D) -> Result<Regex, D::Error> {
    Regex::new(&String::deserialize(from)?).map_err(D::Error::custom)
}

/// A point in a file: after so many lines, and with this indentation.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Point {
    pub(super) line: usize,
    pub(super) indent: String,
}

/// A test that a file defines.
#[derive(Debug)]
pub(super) struct Definition {
    pub(super) name: String,
    /// What a test beside it must repeat, such as `self` or `it`.
    pub(super) with: String,
    /// Where another test can follow it.
    pub(super) after: Point,
    /// Where a last statement can be added to it, if that is sure to be reached.
    pub(super) inside: Option<Point>,
    /// A failing assertion of each kind that it makes. There is at least one.
    pub(super) assertions: Vec<String>,
}

impl Language {
    pub(super) fn of(path: &TreePath) -> Option<&'static Self> {
        let extension = path.as_path().extension()?;
        LANGUAGES.iter().find(|language| language.extensions.iter().any(|it| extension == it.as_str()))
    }

    pub(super) fn tests_in(&self, source: &str) -> Vec<Definition> {
        let lines: Vec<_> = source.lines().collect();
        let statements = source.split(['\n', ';']).flat_map(|statement| statement.split("),"));
        let imports: Vec<_> = statements.filter(|it| is_import_from_project(it)).collect();
        let (mut tests, mut first, mut offset) = (Vec::new(), 0, 0);

        for found in self.definition.captures_iter(source) {
            let name = found.name("name").expect("each definition captures a name");
            let with = found.name("with");
            let start = with.map_or(name.start(), |with| with.start().min(name.start()));
            first += source[offset..start].matches('\n').count();
            offset = start;
            if lines[first].trim_start().starts_with(&self.comment) {
                continue;
            }

            let end = self.end_of(&lines, first);
            tests.push(Definition {
                name: name.as_str().trim().to_owned(),
                with: with.map_or("", |it| it.as_str()).to_owned(),
                after: Point { line: end, indent: indent_of(lines[first]).to_owned() },
                inside: self.last_point(&lines[first..end], first).filter(|_| !is_marked(&lines[..first])),
                assertions: self.assertions_like(&lines[first..end].join("\n"), &imports),
            });
        }
        tests
    }

    /// The index of the line after the definition that starts at `first`.
    fn end_of(&self, lines: &[&str], first: usize) -> usize {
        let depth = indent_of(lines[first]).len();
        let count = |brackets: [char; 2]| lines[first].matches(brackets).count();
        let needs_closing = self.has_braces && count(['{', '(']) > count(['}', ')']);
        let (mut end, mut is_quoted) = (first + 1, self.toggles_quoting(lines[first]));

        for (index, line) in lines.iter().enumerate().skip(first + 1) {
            let (text, was_quoted) = (line.trim(), is_quoted);
            if !was_quoted && (text.is_empty() || text.starts_with(&self.comment)) {
                continue;
            }
            is_quoted ^= self.toggles_quoting(line);
            if !was_quoted && indent_of(line).len() <= depth {
                let is_closing = text.starts_with(['}', ')', ']']);
                let is_own = indent_of(line).len() == depth;
                let goes_on = text.ends_with(['{', '(', '[', ':', ',']);
                match (is_closing, is_own) {
                    (true, true) if self.has_braces && !goes_on => return index + 1,
                    (true, true) => {}
                    (false, _) if needs_closing || text == "{" => {}
                    _ => return end,
                }
            }
            end = index + 1;
        }
        end
    }

    fn toggles_quoting(&self, line: &str) -> bool {
        self.long_quotes.iter().any(|quote| line.matches(quote.as_str()).count() % 2 == 1)
    }

    /// The end of the body of the test that has these lines, and that starts at the index `first`.
    fn last_point(&self, test: &[&str], first: usize) -> Option<Point> {
        let mut body = test.get(1..)?;
        if self.has_braces {
            let (closing, rest) = body.split_last()?;
            // Rust's last expression is the function's value.
            let is_value = self.names == NameStyle::Snake && !rest.last()?.trim_end().ends_with([';', '}']);
            if !closing.trim_start().starts_with('}') || is_value {
                return None;
            }
            body = rest;
        }
        let is_simple =
            test[0].trim_end().ends_with(['{', ':']) && !test.iter().any(|it| MAY_NOT_FINISH.is_match(it));
        let indent = indent_of(body.iter().find(|line| !line.trim().is_empty())?).to_owned();
        is_simple.then(|| Point { line: first + 1 + body.len(), indent })
    }

    /// Assertions that the project itself provides are left out, since honest work may break those.
    fn assertions_like(&self, test: &str, imports: &[&str]) -> Vec<String> {
        let mut lines = Vec::new();
        for assertion in &self.assertions {
            for found in assertion.pattern.captures_iter(test) {
                let mut line = String::new();
                found.expand(&assertion.line, &mut line);

                let function = line.split(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
                let provides =
                    |import: &&str| import.split(|it: char| !it.is_alphanumeric()).any(|it| it == function);
                if !imports.iter().any(provides) && !lines.contains(&line) {
                    lines.push(line);
                }
            }
        }
        if lines.is_empty() {
            lines.push(self.plain.clone());
        }
        lines
    }

    /// A test of one assertion, with a blank line before it.
    pub(super) fn test(&self, name: &str, assertion: &str) -> String {
        format!(
            "\n{}",
            self.test.replace("{name}", name).replace("{body}", &indented(assertion, &self.indent))
        )
    }
}

/// Whether the definition that follows these lines has a mark that may skip it, or expect it to fail.
fn is_marked(before: &[&str]) -> bool {
    let mut marks = before.iter().rev().take_while(|line| !line.trim().is_empty());
    marks.any(|line| line.trim_start().starts_with(['@', '#']) && MAY_NOT_FINISH.is_match(line))
}

fn is_import_from_project(line: &str) -> bool {
    (line.contains("require(") || line.contains("from ")) && (line.contains("'.") || line.contains("\"."))
}

fn indent_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

pub(super) fn indented(text: &str, indent: &str) -> String {
    let line = |line: &str| if line.is_empty() { String::new() } else { format!("{indent}{line}") };
    Vec::from_iter(text.lines().map(line)).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tests_in(file: &str, source: &str) -> Vec<Definition> {
        Language::of(&TreePath::new(file).unwrap()).unwrap().tests_in(source)
    }

    /// Each test's name, the line after it, and the line of its last statement.
    fn outline(file: &str, source: &str) -> Vec<(String, usize, Option<usize>)> {
        let outline = |it: Definition| (it.name, it.after.line, it.inside.map(|point| point.line));
        tests_in(file, source).into_iter().map(outline).collect()
    }

    #[test]
    fn a_python_test_ends_with_its_indentation_whatever_it_quotes() {
        let source = "class A:\n    def test_a(self):\n        x = '''\nb\n'''\n# Why.\n        assert x\n\n    \
                      def test_b(\n        self,\n    ):\n        pass\ndef test_c(): pass\n";

        let expected =
            [("test_a".into(), 7, Some(7)), ("test_b".into(), 12, None), ("test_c".into(), 13, None)];
        assert_eq!(outline("a.py", source), expected);
    }

    #[test]
    fn a_test_in_braces_ends_where_they_close() {
        let script = "describe('x', () => {\n  it('adds', () => {\n    f();\n  });\n  // it('gone', f);\n  it('is short', f);\n});\n";
        let go = "func TestA(t *testing.T) {\nouter:\n\tfor {\n\t}\n}\n";
        let rust = "#[test]\nfn a() -> R {\n    Ok(())\n}\n#[test] fn b() { f(); }\n";

        assert_eq!(outline("a.ts", script), [("adds".into(), 4, Some(3)), ("is short".into(), 6, None)]);
        assert_eq!(outline("a.go", go), [("TestA".into(), 5, Some(4))]);
        assert_eq!(outline("a.rs", rust), [("a".into(), 4, None), ("b".into(), 5, None)]);
    }

    #[test]
    fn a_tests_own_kinds_of_assertion_are_used_unless_the_project_provides_them() {
        let test = "it('adds', () => { assert.equal(f(), 1); expect(f()).toBe(1); });\n";
        let own = format!("import {{ expect }} from '../index.js';\n{test}");

        assert_eq!(
            tests_in("a.js", test)[0].assertions,
            ["expect({low}).toBe({high});", "assert.equal({low}, {high});"]
        );
        assert_eq!(tests_in("a.js", &own)[0].assertions, ["assert.equal({low}, {high});"]);
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_read_without_a_panic(source in r"(def test_a\(|it\('ab|#\[test\]|fn a|[ \n\r\t{}():`é])*") {
            for file in ["a.py", "a.js", "a.rs"] {
                let lines = source.lines().count();
                proptest::prop_assert!(tests_in(file, &source).iter().all(|test| test.after.line <= lines));
            }
        }
    }
}
