//! Headings, paragraphs and tables, for a terminal, as Markdown or as a page. Whatever text is put in stays text.

use loopyard_core::text;

use crate::{
    Grid,
    render::{grid::GAP, html::chart::Chart, markdown::escape},
};

/// Paragraphs are wrapped to this many columns, which any terminal has.
const WIDTH: usize = 80;

/// Something to print.
#[derive(Debug, Clone, Default)]
pub struct Document(pub(crate) Vec<Block>);

#[derive(Debug, Clone)]
pub(crate) enum Block {
    Heading(String),
    /// A heading within a heading's part.
    Subheading(String),
    /// What a reader should take away.
    Lede(String),
    Paragraph(String),
    /// How to read what is above.
    Legend(String),
    /// Only a page draws it, so it says nothing that no table does.
    Chart(Box<Chart>),
    Verbatim(String),
    Facts(Vec<(String, String)>),
    Grid(Grid),
}

impl Document {
    /// Adds a heading.
    pub fn heading(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Heading(text.into()))
    }

    /// Adds a paragraph.
    pub fn paragraph(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Paragraph(text.into()))
    }

    pub(crate) fn subheading(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Subheading(text.into()))
    }

    pub(crate) fn lede(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Lede(text.into()))
    }

    pub(crate) fn legend(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Legend(text.into()))
    }

    pub(crate) fn chart(&mut self, chart: Chart) -> &mut Self {
        self.push(Block::Chart(Box::new(chart)))
    }

    /// Adds text whose lines are kept as they are.
    pub fn verbatim(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Verbatim(text.into()))
    }

    /// Adds a list of labelled texts, without those that are empty.
    pub fn facts<'a>(&mut self, facts: impl IntoIterator<Item = (&'a str, String)>) -> &mut Self {
        let facts = facts.into_iter().filter(|(_, text)| !text.is_empty());
        self.push(Block::Facts(facts.map(|(label, text)| (label.to_owned(), text)).collect()))
    }

    /// Adds another document.
    pub fn append(&mut self, other: Self) -> &mut Self {
        self.0.extend(other.0);
        self
    }

    /// Adds a table, without its empty columns.
    pub fn grid(&mut self, grid: Grid) -> &mut Self {
        self.push(Block::Grid(grid.trimmed()))
    }

    fn push(&mut self, block: Block) -> &mut Self {
        self.0.push(block);
        self
    }

    /// For a terminal of so many columns, or with none, for a file or a pipe.
    pub fn to_text(&self, width: Option<usize>) -> String {
        self.join(|block| match block {
            Block::Heading(heading) | Block::Subheading(heading) => text::one_line(heading),
            Block::Chart(_) => String::new(),
            Block::Lede(paragraph) | Block::Legend(paragraph) | Block::Paragraph(paragraph) => {
                textwrap::fill(&text::one_line(paragraph), wrapping())
            }
            Block::Verbatim(lines) => text::printable(lines.trim_end_matches(['\n', ' '])),
            Block::Facts(facts) => facts_as_text(facts),
            Block::Grid(grid) => grid.to_text(width.unwrap_or(usize::MAX)),
        })
    }

    /// For a pull request.
    pub fn to_markdown(&self) -> String {
        self.join(|block| match block {
            Block::Heading(heading) => format!("### {}", escape(heading)),
            Block::Subheading(heading) => format!("#### {}", escape(heading)),
            Block::Chart(_) => String::new(),
            Block::Lede(paragraph) | Block::Legend(paragraph) | Block::Paragraph(paragraph) => {
                escape(paragraph)
            }
            Block::Verbatim(lines) => {
                textwrap::indent(&text::printable(lines.trim_end_matches(['\n', ' '])), "    ")
            }
            Block::Facts(facts) => {
                let item =
                    |(label, text): &(String, String)| format!("- **{}** {}", escape(label), escape(text));
                facts.iter().map(item).collect::<Vec<_>>().join("\n")
            }
            Block::Grid(grid) => grid.to_markdown(),
        })
    }

    fn join(&self, render: impl Fn(&Block) -> String) -> String {
        self.0
            .iter()
            .filter(|block| !matches!(block, Block::Chart(_)))
            .map(render)
            .collect::<Vec<_>>()
            .join("\n\n")
            + "\n"
    }
}

fn facts_as_text(facts: &[(String, String)]) -> String {
    let width =
        facts.iter().map(|(label, _)| label.chars().count()).max().unwrap_or_default() + usize::from(GAP);
    let fact = |(label, text): &(String, String)| {
        let (first, rest) = (format!("  {:<width$}", text::one_line(label)), " ".repeat(width + 2));
        textwrap::fill(&text::one_line(text), wrapping().initial_indent(&first).subsequent_indent(&rest))
    };
    facts.iter().map(fact).collect::<Vec<_>>().join("\n")
}

/// A path or an id is never broken, so that it can be copied.
fn wrapping() -> textwrap::Options<'static> {
    textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation)
}
