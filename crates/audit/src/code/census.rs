//! The census: the places in a file where it decides something.

use std::collections::BTreeSet;

use loopyard_core::PointKind;
use tree_sitter::{Node, Tree};

use super::{
    clean::Cut,
    language::{Language, field, source, walk},
};

const COMPARISONS: [&str; 8] = ["<", "<=", ">", ">=", "==", "!=", "===", "!=="];
const BOUNDS: [&str; 2] = ["min", "max"];
const ROUNDINGS: [&str; 9] =
    ["round", "floor", "ceil", "trunc", "int", "divmod", "quantize", "toFixed", "toPrecision"];
const PATTERN_CALLS: [&str; 6] =
    ["re.compile", "re.match", "re.fullmatch", "re.search", "re.sub", "re.split"];

/// The nodes in which a text or a truth value is given a name, or returned.
const NAMING: [&str; 12] = [
    "assignment",
    "default_parameter",
    "typed_default_parameter",
    "return_statement",
    "variable_declarator",
    "assignment_expression",
    "assignment_pattern",
    "object_assignment_pattern",
    "required_parameter",
    "field_definition",
    "public_field_definition",
    "enum_assignment",
];

const DEFINITIONS: [&str; 9] = [
    "function_definition",
    "class_definition",
    "function_declaration",
    "generator_function_declaration",
    "class_declaration",
    "method_definition",
    "interface_declaration",
    "enum_declaration",
    "export_statement",
];

#[derive(Default)]
pub(super) struct Census {
    /// A line has at most one point of each kind.
    pub(super) points: BTreeSet<(u32, PointKind)>,
    /// The lines that name a function or a class, and its parameters.
    pub(super) outline: BTreeSet<u32>,
    /// Whether it imports or exports as an ECMAScript module does.
    pub(super) is_module: bool,
}

pub(super) fn take(language: Language, tree: &Tree, text: &str, left_out: &[Cut]) -> Census {
    let mut census = Census::default();
    walk(tree, |node, above| {
        let cut = left_out.binary_search_by_key(&node.start_byte(), |cut| cut.bytes.start);
        if !node.is_named() || cut.is_ok_and(|index| left_out[index].bytes.end >= node.end_byte()) {
            return false;
        }
        let (line, kind) = (node.start_position().row as u32 + 1, node.kind());

        census.is_module |= matches!(kind, "import_statement" | "export_statement");
        if DEFINITIONS.contains(&kind) {
            let last = node.child_by_field_name("parameters").map(|it| it.end_position().row as u32 + 1);
            census.outline.extend(line..=last.unwrap_or(line));
        }

        let parent = above.last().map_or("", Node::kind);
        census.points.extend(kind_of(language, node, parent, text).map(|point| (line, point)));
        // These hold literals that decide nothing, or that are part of the point itself.
        !matches!(
            kind,
            "import_statement"
                | "import_from_statement"
                | "type"
                | "type_annotation"
                | "type_alias_declaration"
                | "interface_declaration"
        )
    });
    census
}

fn kind_of(language: Language, node: Node<'_>, parent: &str, text: &str) -> Option<PointKind> {
    let operator = || field(node, "operator", text);
    match node.kind() {
        "raise_statement" | "assert_statement" | "throw_statement" => Some(PointKind::Rejection),
        "comparison_operator" if source(node, text).starts_with("__name__") => None,
        "comparison_operator" | "case_clause" | "switch_case" => Some(PointKind::Comparison),
        "binary_expression" if COMPARISONS.contains(&operator()) => Some(PointKind::Comparison),
        "binary_operator" | "augmented_assignment" if operator().starts_with("//") => {
            Some(PointKind::Rounding)
        }
        "call" | "call_expression" => kind_of_call(language, field(node, "function", text)),
        // An index, or a step of one, is how code walks its data.
        "integer" | "number" if matches!(source(node, text), "0" | "1") && !NAMING.contains(&parent) => None,
        "integer" | "float" | "number" | "regex" => Some(PointKind::Literal),
        "string" | "true" | "false" if NAMING.contains(&parent) => Some(PointKind::Literal),
        _ => None,
    }
}

fn kind_of_call(language: Language, function: &str) -> Option<PointKind> {
    match function.rsplit('.').next().unwrap_or_default() {
        name if ROUNDINGS.contains(&name) => Some(PointKind::Rounding),
        name if BOUNDS.contains(&name) => Some(PointKind::Comparison),
        "reject" if !language.is_python() => Some(PointKind::Rejection),
        _ => PATTERN_CALLS.contains(&function).then_some(PointKind::Literal),
    }
}

#[cfg(test)]
mod tests {
    use super::{super::clean, *};

    fn points(language: Language, text: &str) -> String {
        let tree = language.parse(text).unwrap();
        let census = take(language, &tree, text, &clean::left_out(language, &tree, text));
        census.points.iter().map(|(line, kind)| format!("{line} {kind}")).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn pythons_points_are_on_their_lines() {
        let text = "'Over 5 > 4.'\nLIMIT = 5000\ndef f(a, mode='up'):\n    if a[0] > LIMIT:\n        \
                    raise ValueError('no')\n    return round(a) // a\ndef test_f():\n    assert f(7)\n";

        assert_eq!(
            points(Language::Python, text),
            "2 literal, 3 literal, 4 comparison, 5 rejection, 6 rounding"
        );
    }

    #[test]
    fn typescripts_points_are_on_their_lines() {
        let text = "import x from 'x';\ntype Size = 2 | 4;\nconst CODE = /^a$/; // 5\nfunction f(a: number) {\n  \
                    if (a === 0) throw new Error('no');\n  return Math.min(Math.ceil(a), 25);\n}\n";

        assert_eq!(
            points(Language::TypeScript, text),
            "3 literal, 5 comparison, 5 rejection, 6 literal, 6 comparison, 6 rounding"
        );
    }
}
