//! Headings, paragraphs and tables, for a terminal or as Markdown. Whatever text is put in stays text.

use comfy_table::{CellAlignment, Table, presets};
use loopyard_core::text;

/// Paragraphs are wrapped to this many columns, which any terminal has.
const WIDTH: usize = 80;

/// Something to print.
#[derive(Debug, Clone, Default)]
pub struct Document(Vec<Block>);

#[derive(Debug, Clone)]
enum Block {
    Heading(String),
    Paragraph(String),
    Verbatim(String),
    Grid(Grid),
}

/// A table.
#[derive(Debug, Clone, Default)]
pub struct Grid {
    columns: Vec<(String, CellAlignment)>,
    rows: Vec<Vec<String>>,
}

impl Grid {
    /// A table with these columns. A title that starts with `>` is of numbers, and is set to the right.
    pub fn new<'a>(titles: impl IntoIterator<Item = &'a str>) -> Self {
        let column = |title: &str| match title.strip_prefix('>') {
            Some(title) => (title.to_owned(), CellAlignment::Right),
            None => (title.to_owned(), CellAlignment::Left),
        };
        Self { columns: titles.into_iter().map(column).collect(), rows: Vec::new() }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// Takes out the columns that have nothing in them.
    fn trimmed(mut self) -> Self {
        for index in (0..self.columns.len()).rev() {
            if !self.rows.is_empty() && self.rows.iter().all(|row| row[index].is_empty()) {
                self.columns.remove(index);
                self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        self
    }

    fn to_text(&self) -> String {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(self.columns.iter().map(|(title, _)| title));
        table.add_rows(self.rows.iter().map(|row| row.iter().map(|cell| text::one_line(cell))));

        for (column, (_, alignment)) in table.column_iter_mut().zip(&self.columns) {
            column.set_padding((2, 0)).set_cell_alignment(*alignment);
        }
        table.trim_fmt()
    }

    fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rule = |(_, alignment): &(_, _)| {
            if *alignment == CellAlignment::Right { "--:".into() } else { "---".into() }
        };

        let head = [
            line(self.columns.iter().map(|(title, _)| escape(title)).collect()),
            line(self.columns.iter().map(rule).collect()),
        ];
        let body = self.rows.iter().map(|row| line(row.iter().map(|cell| escape(cell)).collect()));
        head.into_iter().chain(body).collect::<Vec<_>>().join("\n")
    }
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

    /// Adds text whose lines are kept as they are.
    pub fn verbatim(&mut self, text: impl Into<String>) -> &mut Self {
        self.push(Block::Verbatim(text.into()))
    }

    /// Adds a table, without its empty columns.
    pub fn grid(&mut self, grid: Grid) -> &mut Self {
        self.push(Block::Grid(grid.trimmed()))
    }

    fn push(&mut self, block: Block) -> &mut Self {
        self.0.push(block);
        self
    }

    /// For a terminal.
    pub fn to_text(&self) -> String {
        self.join(|block| match block {
            Block::Heading(heading) => text::one_line(heading),
            Block::Paragraph(paragraph) => textwrap::fill(&text::one_line(paragraph), wrapping()),
            Block::Verbatim(lines) => text::printable(lines.trim_end()),
            Block::Grid(grid) => grid.to_text(),
        })
    }

    /// For a pull request.
    pub fn to_markdown(&self) -> String {
        self.join(|block| match block {
            Block::Heading(heading) => format!("### {}", escape(heading)),
            Block::Paragraph(paragraph) => escape(paragraph),
            Block::Verbatim(lines) => textwrap::indent(&text::printable(lines.trim_end()), "    "),
            Block::Grid(grid) => grid.to_markdown(),
        })
    }

    fn join(&self, render: impl Fn(&Block) -> String) -> String {
        self.0.iter().map(render).collect::<Vec<_>>().join("\n\n") + "\n"
    }
}

/// A path or an id is never broken, so that it can be copied.
fn wrapping() -> textwrap::Options<'static> {
    textwrap::Options::new(WIDTH).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text::one_line(text).chars() {
        if "\\`*_[]<>|~&#$@!".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
