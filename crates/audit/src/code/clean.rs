//! The clean room: a source file without its comments, docstrings and tests, with every line in its place.

use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::language::{Language, field, source, walk};

/// The functions with which JavaScript's test frameworks declare tests.
const TEST_CALLS: [&str; 4] = ["describe", "it", "test", "suite"];

/// A stretch of a file, and the least that must stand in its place for the code to mean the same.
pub(super) struct Cut {
    pub(super) bytes: Range<usize>,
    filler: &'static str,
}

/// All that the copy leaves out, in order.
pub(super) fn left_out(language: Language, tree: &Tree, text: &str) -> Vec<Cut> {
    let mut cuts = Vec::new();
    walk(tree, |node, above| {
        let filler = match above.last() {
            _ if matches!(node.kind(), "comment" | "html_comment") => Some(""),
            Some(parent) if language.is_python() => python_filler(node, *parent, text),
            Some(parent) => is_script_prose(node, *parent, text).then_some(";"),
            None => None,
        };
        cuts.extend(filler.map(|filler| Cut { bytes: node.byte_range(), filler }));
        filler.is_none()
    });
    cuts
}

pub(super) fn copy(text: &str, cuts: &[Cut]) -> String {
    let (mut copy, mut from) = (String::with_capacity(text.len()), 0);
    for Cut { bytes, filler } in cuts {
        copy += &text[from..bytes.start];
        from = bytes.end;

        let breaks = text[bytes.clone()].matches('\n').count();
        let ends_line = text[from..].chars().next().is_none_or(|next| next == '\n');
        if filler.is_empty() && (ends_line || breaks > 0) {
            copy.truncate(copy.trim_end_matches([' ', '\t']).len());
        }
        match *filler {
            // A comment parts the words around it.
            "" if !ends_line && breaks == 0 => copy.push(' '),
            // What follows on its last line must stay in the same statement list.
            "pass" if breaks > 0 && text[from..].trim_start_matches([' ', '\t']).starts_with(';') => {
                copy += &format!("({})", "\n".repeat(breaks));
            }
            _ => copy += &format!("{filler}{}", "\n".repeat(breaks)),
        }
    }
    copy + &text[from..]
}

/// A block must keep one statement, and nothing may come before `from __future__`.
fn python_filler(node: Node<'_>, parent: Node<'_>, text: &str) -> Option<&'static str> {
    let is_cut = |node: Node<'_>| is_docstring(node) || is_python_test(node, parent, text);
    if !is_cut(node) {
        return None;
    }
    let is_kept = |other: Node<'_>| other.kind() != "comment" && !is_cut(other);
    let is_needed = parent.kind() == "block" && !parent.named_children(&mut parent.walk()).any(is_kept);
    Some(if is_needed || text[node.end_byte()..].trim_start_matches([' ', '\t']).starts_with(';') {
        "pass"
    } else {
        ""
    })
}

/// Any text that stands alone as a statement, since only a reader can have a use for it.
fn is_docstring(node: Node<'_>) -> bool {
    if node.kind() != "expression_statement" || node.named_child_count() != 1 {
        return false;
    }
    let mut pending: Vec<_> = node.named_child(0).into_iter().collect();
    while let Some(part) = pending.pop() {
        match part.kind() {
            "string" | "concatenated_string" | "parenthesized_expression" => {
                pending.extend(part.named_children(&mut part.walk()));
            }
            "string_start" | "string_content" | "string_end" | "comment" => {}
            _ => return false,
        }
    }
    true
}

fn is_python_test(node: Node<'_>, parent: Node<'_>, text: &str) -> bool {
    let definition = node.child_by_field_name("definition").unwrap_or(node);
    let (name, body) = (field(definition, "name", text), field(definition, "body", text));
    let asserts = || ["assert", "pytest."].iter().any(|word| body.contains(word));

    parent.kind() == "module"
        && match definition.kind() {
            "class_definition" => {
                field(definition, "superclasses", text).contains("TestCase")
                    || (name.starts_with("Test") && body.contains("def test") && asserts())
            }
            "function_definition" => name.starts_with("test_") && asserts(),
            _ => false,
        }
}

/// Text that stands alone and is no directive, and tests that share a file with their code.
fn is_script_prose(node: Node<'_>, parent: Node<'_>, text: &str) -> bool {
    let is_top = parent.kind() == "program";
    match (node.kind(), node.named_child(0)) {
        ("expression_statement", Some(only)) if only.kind() == "string" => {
            !source(only, text).get(1..).is_some_and(|words| words.starts_with("use "))
        }
        ("expression_statement", Some(only)) if only.kind() == "call_expression" => {
            is_top && TEST_CALLS.contains(&field(only, "function", text))
        }
        ("if_statement", _) => is_top && field(node, "condition", text).contains("import.meta.vitest"),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn clean(language: Language, text: &str) -> String {
        copy(text, &left_out(language, &language.parse(text).unwrap(), text))
    }

    const PYTHON: [(&str, &str); 9] = [
        (
            "\"\"\"Secret\nplan.\"\"\"\nfrom __future__ import annotations\n",
            "\n\nfrom __future__ import annotations\n",
        ),
        ("x = '# kept'  # secret\n", "x = '# kept'\n"),
        ("def f():\n    '''Secret\n    plan.'''\n", "def f():\n    pass\n\n"),
        ("def g():\n    'Secret.'\n    return 1\n", "def g():\n\n    return 1\n"),
        ("def h(): '''Secret\nplan.'''; return 2\n", "def h(): (\n); return 2\n"),
        ("y = 1\n('Secret ' 'plan.')\nf'{y}'\n", "y = 1\n\nf'{y}'\n"),
        ("z = [\n    1,  # secret\n]\n", "z = [\n    1,\n]\n"),
        (
            "@mark\ndef test_secret():\n    assert 1\ndef test_link(): return 1\n",
            "\n\n\ndef test_link(): return 1\n",
        ),
        ("class A(unittest.TestCase):\n    secret = 1\n", "\n\n"),
    ];

    #[test]
    fn python_loses_its_prose_and_its_tests() {
        for (text, expected) in PYTHON {
            assert_eq!(clean(Language::Python, text), expected);
        }
    }

    #[test]
    fn scripts_lose_theirs() {
        let text = "'use strict';\n/** Secret\n */ let/* secret */a = '//', b = /\\/\\*/; // secret\n'Secret.';\n\
                    test('secret', () => {\n});\nlet c = `/* ${a /* secret */} */`;\n";
        let expected = "'use strict';\n\n let a = '//', b = /\\/\\*/;\n;\n;\n\nlet c = `/* ${a  } */`;\n";

        for language in [Language::JavaScript, Language::TypeScript, Language::Tsx] {
            assert_eq!(clean(language, text), expected);
        }
        assert_eq!(clean(Language::Tsx, "let a = <b>{/* secret */}</b>;"), "let a = <b>{ }</b>;");
    }

    proptest! {
        #[test]
        fn a_copy_parses_and_keeps_its_lines(picks in prop::collection::vec(1..PYTHON.len(), 1..8)) {
            let text: String = picks.iter().map(|pick| PYTHON[*pick].0).collect();

            let copy = clean(Language::Python, &text);

            prop_assert!(Language::Python.parse(&copy).is_ok() && !copy.to_lowercase().contains("secret"));
            prop_assert_eq!(copy.matches('\n').count(), text.matches('\n').count());
        }
    }
}
