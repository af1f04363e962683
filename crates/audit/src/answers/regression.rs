//! Writes an answer as a test in the project's own framework.

use loopyard_core::{Finding, text};
use serde_json::Value;

use super::{
    Answer, Choice, MARKER,
    suite::{Framework, Suite},
};
use crate::{Check, checks::relocated, code::Language};

/// How many of a description's words go into a test's name.
const NAME_WORDS: usize = 6;

/// A file that holds one test.
#[derive(Debug, Clone, PartialEq)]
pub struct Regression {
    /// Its path, from the top of the project.
    pub path: String,
    /// Its text.
    pub text: String,
    /// The command that runs it from there.
    pub command: String,
}

/// What every framework's file is made of.
struct Draft<'a> {
    card: &'a Finding,
    answer: &'a Answer,
    body: &'a str,
    /// Lower-case ASCII words, the last of which is the card's id.
    words: Vec<String>,
    /// How many folders down from the top of the project it is.
    depth: usize,
}

impl Suite<'_> {
    /// The test of an answer: the card's own for choice A, and its twin for choice B.
    pub fn regression(&self, card: &Finding, answer: &Answer) -> Regression {
        let is_python = Check::new(&card.file, "").is_python();
        let (folder, framework) = (self.folder(is_python), self.framework(is_python));

        let plain = |text: &str| {
            let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            words.map(|word| text::shorten(word, 20).trim_end_matches('…').to_lowercase()).collect::<Vec<_>>()
        };
        let (body, negation) = match answer.choice {
            Choice::A => (&card.test, ""),
            Choice::B => (&card.twin, "not"),
        };
        let words = plain(negation)
            .into_iter()
            .chain(plain(&card.description))
            .take(NAME_WORDS)
            .chain(plain(&card.id))
            .collect();
        let draft = Draft { card, answer, body, words, depth: folder.split_terminator('/').count() };

        let (name, text) =
            if is_python { self.python(&draft, framework) } else { self.script(&draft, framework) };
        let path = format!("{folder}/{name}").trim_start_matches('/').to_owned();

        let runner = match framework {
            Framework::Pytest => "python3 -m pytest",
            Framework::Unittest => "python3 -m unittest",
            Framework::Vitest => "npx vitest run",
            Framework::Jest => "npx jest",
            Framework::Mocha => "npx mocha",
            Framework::Node if name.ends_with(".ts") => "npx tsx --test",
            Framework::Node => "node --test",
        };
        Regression {
            command: format!("{runner} {}", loopyard_core::text::shell_join(std::slice::from_ref(&path))),
            path,
            text,
        }
    }

    fn python(&self, draft: &Draft<'_>, framework: Framework) -> (String, String) {
        let name = format!("test_decision_{}", draft.words.join("_"));
        let check = Check::new(&draft.card.file, draft.body);
        let (import, test) = match framework {
            Framework::Pytest => ("", format!("def {name}():\n{}", check.indented("    "))),
            _ => (
                "import unittest\n",
                format!(
                    "class Decision(unittest.TestCase):\n    def {name}(self):\n{}",
                    check.indented("        ")
                ),
            ),
        };

        let root = |root: &String| {
            format!(
                "str(PROJECT{})",
                if root.is_empty() { String::new() } else { format!(" / {}", Value::from(&**root)) }
            )
        };
        let text = format!(
            "{}\nimport sys\n{import}from pathlib import Path\n\n\
             PROJECT = Path(__file__).resolve().parents[{}]\nsys.path[:0] = [{}]\n\n\n{test}",
            draft.heading("#"),
            draft.depth,
            self.python_roots.iter().map(root).collect::<Vec<_>>().join(", "),
        );
        (format!("{name}.py"), text)
    }

    fn script(&self, draft: &Draft<'_>, framework: Framework) -> (String, String) {
        let is_typed = Language::of(&draft.card.file) != Some(Language::JavaScript);
        let is_module = self.has_modules() || framework == Framework::Vitest;

        // These two find a file without its extension, and TypeScript's own compiler refuses one with it.
        let is_bare = is_typed && matches!(framework, Framework::Vitest | Framework::Jest);
        let up = if draft.depth == 0 { "./".into() } else { "../".repeat(draft.depth) };
        let body = relocated(draft.body, |path| {
            let bare = [".ts", ".tsx"].iter().find_map(|extension| path.strip_suffix(extension));
            format!("{up}{}", bare.filter(|_| is_bare).unwrap_or(path))
        });

        // Jest has `import()` only under a flag of Node's.
        let body = if framework == Framework::Jest && !is_module {
            body.replace("await import(", "require(")
        } else {
            body
        };

        let load = |names: &str, module: &str| match is_module || is_typed {
            true => format!("import {names} from \"{module}\";\n"),
            false => format!("const {names} = require(\"{module}\");\n"),
        };
        let mut preamble =
            load("{ strict as assert }", "node:assert").replace("const { strict as", "const { strict:");
        match framework {
            Framework::Vitest => preamble += &load("{ it }", "vitest"),
            Framework::Node => preamble += &load("{ it }", "node:test"),
            _ => {}
        }
        if is_module && body.contains("require(") {
            preamble += &load("{ createRequire }", "node:module");
            preamble += "\nconst require = createRequire(import.meta.url);\n";
        }

        let kind = if self.tests(false).any(|(path, _)| path.contains(".spec.")) { "spec" } else { "test" };
        let name =
            format!("decision-{}.{kind}.{}", draft.words.join("-"), if is_typed { "ts" } else { "js" });
        let text = format!(
            "{}{}\n{preamble}\nit({}, async () => {{\n{}}});\n",
            if is_typed { "// @ts-nocheck\n" } else { "" },
            draft.heading("//"),
            Value::from(draft.answer.rule.as_str()),
            Check::new(&draft.card.file, &body).indented("  "),
        );
        (name, text)
    }
}

impl Draft<'_> {
    /// Its first two lines hold no text of a model's or a person's, since Python reads an encoding from those.
    fn heading(&self, comment: &str) -> String {
        let Answer { choice, by, at, .. } = self.answer;
        let Finding { description, given, when, then, opposite, .. } = self.card;
        let (chosen, other, meaning) = match choice {
            Choice::A => (then, opposite, "what the code did"),
            Choice::B => {
                (opposite, then, "the opposite of what the code did, so this fails until that is changed")
            }
        };

        let lines = [
            format!("A decision that the plan left open. Choice {choice:?}: {meaning}."),
            String::new(),
            format!("Found:  {description} ({})", self.card.place()),
            format!("Given:  {given}"),
            format!("When:   {when}"),
            format!("Then:   {chosen}"),
            format!("Not:    {other}"),
            format!("Chosen: by {by}, at {at}"),
            String::new(),
            "`loopyard audit` reads the next line, and does not ask again.".into(),
            format!("{MARKER}{}", ascii_json(self.answer)),
        ];
        let line = |text: &String| {
            format!("{comment} {}", text::one_line(text).replace(['\u{2028}', '\u{2029}'], " "))
        };
        lines.iter().map(|text| format!("{}\n", line(text).trim_end())).collect()
    }
}

/// JSON that is one printable line in any language's comment.
fn ascii_json(answer: &Answer) -> String {
    let escape = |character: char| match character {
        ' '..='~' => character.to_string(),
        _ => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    serde_json::json!(answer).to_string().chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use loopyard_core::{Node, Proof, TreePath};
    use loopyard_testkit::tree;
    use proptest::prelude::*;

    use super::*;
    use crate::Answered;

    fn card(file: &str, words: &str) -> Finding {
        Finding {
            id: "abc123".into(),
            description: words.into(),
            file: file.into(),
            lines: vec![1],
            status: Proof::Verified,
            evidence: None,
            given: words.into(),
            when: words.into(),
            then: words.into(),
            opposite: words.into(),
            test: "x = 1".into(),
            twin: "x = 2".into(),
            contradicts: None,
        }
    }

    #[test]
    fn a_test_goes_beside_the_others_in_their_framework() {
        let cases = [
            (&[("a.py", "x = 1")][..], "tests/test_decision_no_fee_abc123.py", "unittest.TestCase"),
            (
                &[("a.py", "x = 1"), ("t/test_a.py", "def test_a(): pass")],
                "t/test_decision_no_fee_abc123.py",
                "\ndef test_",
            ),
            (&[("a.js", "x = 1")], "test/decision-no-fee-abc123.test.js", r#"require("node:test")"#),
            (
                &[
                    ("a.ts", "x = 1"),
                    ("src/a.spec.ts", ""),
                    ("package.json", r#"{"devDependencies": {"vitest": "3"}}"#),
                ],
                "src/decision-no-fee-abc123.spec.ts",
                r#"from "vitest""#,
            ),
        ];
        for (files, path, sign) in cases {
            let card = card(files[0].0, "No fee.");

            let written =
                Suite::of(&tree(files), None).regression(&card, &Answer::new(&card, Choice::A, "me", "now"));

            assert_eq!(written.path, path);
            assert!(written.text.contains(sign), "{}", written.text);
        }
    }

    proptest! {
        #[test]
        fn any_words_stay_words_and_the_answer_is_found_again(
            words in "[a\n\r\"'`\\\\*/#\u{2028}\u{0}é😀 ]{0,30}",
            file in prop::sample::select(vec!["a.py", "a.js", "a.ts"]),
        ) {
            let (card, mut project) = (card(file, &words), tree(&[(file, "x = 1")]));
            let answer = Answer::new(&card, Choice::B, &words, "now");

            let Regression { path, text, .. } = Suite::of(&project, None).regression(&card, &answer);

            prop_assert!(Language::of(file).unwrap().parse(&text).is_ok(), "{}", text);
            project.insert(TreePath::new(&path).unwrap(), Node::file(text));
            prop_assert_eq!(Answered::take_from(&mut project).to(&card).cloned(), Some((path, answer)));
            prop_assert_eq!(project, tree(&[(file, "x = 1")]));
        }
    }
}
