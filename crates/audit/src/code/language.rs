//! The languages that can be audited, and their syntax trees.

use tree_sitter::{Node, Parser, Tree};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Python,
    JavaScript,
    TypeScript,
    Tsx,
}

impl Language {
    pub(crate) fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1 {
            "py" => Some(Self::Python),
            "js" | "mjs" | "cjs" | "jsx" => Some(Self::JavaScript),
            "ts" | "mts" | "cts" => Some(Self::TypeScript),
            "tsx" => Some(Self::Tsx),
            _ => None,
        }
    }

    pub(crate) fn is_python(self) -> bool {
        self == Self::Python
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Python => "Python",
            Self::JavaScript => "JavaScript",
            Self::TypeScript | Self::Tsx => "TypeScript",
        }
    }

    /// A text's syntax tree, or where it has an error. A comment could hide in what is not understood.
    pub(crate) fn parse(self, text: &str) -> Result<Tree, String> {
        let grammar = match self {
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
        };
        let mut parser = Parser::new();
        parser.set_language(&grammar.into()).map_err(|error| error.to_string())?;
        let tree = parser.parse(text, None).ok_or("it cannot be parsed")?;
        if !tree.root_node().has_error() {
            return Ok(tree);
        }

        let mut flawed = tree.root_node();
        while let Some(inner) = flawed.children(&mut flawed.walk()).find(Node::has_error) {
            flawed = inner;
        }
        Err(format!("it does not parse as {}, at line {}", self.name(), flawed.start_position().row + 1))
    }
}

/// Shows each node, after those that hold it, to a function that says whether to go on into it. It does not
/// recurse, so no depth of nesting can overflow the stack.
pub(crate) fn walk<'a>(tree: &'a Tree, mut visit: impl FnMut(Node<'a>, &[Node<'a>]) -> bool) {
    let (mut cursor, mut above) = (tree.walk(), Vec::new());
    loop {
        let node = cursor.node();
        if visit(node, &above) && cursor.goto_first_child() {
            above.push(node);
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                return;
            }
            above.pop();
        }
    }
}

/// The source of a node.
pub(crate) fn source<'a>(node: Node<'_>, text: &'a str) -> &'a str {
    text.get(node.byte_range()).unwrap_or_default()
}

/// The source of one of a node's fields, or nothing.
pub(crate) fn field<'a>(node: Node<'_>, name: &str, text: &'a str) -> &'a str {
    node.child_by_field_name(name).map_or("", |child| source(child, text))
}
