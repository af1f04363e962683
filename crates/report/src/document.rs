//! Headings, paragraphs and tables, for a terminal, as Markdown or as a page. Whatever text is put in stays text.

use comfy_table::{CellAlignment, Table, presets};
use loopyard_core::text;

use crate::html::Chart;

/// Paragraphs are wrapped to this many columns, which any terminal has.
const WIDTH: usize = 80;

/// The spaces before each column of a table.
const GAP: u16 = 2;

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

/// A table.
#[derive(Debug, Clone, Default)]
pub struct Grid {
    pub(crate) columns: Vec<(String, CellAlignment)>,
    pub(crate) rows: Vec<Vec<String>>,
    /// For each row, the trials behind it.
    pub(crate) leads: Vec<Option<Lead>>,
    pub(crate) bars: Option<Bars>,
}

/// The trials behind a figure, which a page can link to.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lead {
    /// Their arm.
    pub arm: Option<String>,
    /// Their setting.
    pub setting: Option<String>,
    /// Their task.
    pub task: Option<String>,
}

/// A figure and its interval for each row of a table, which a page draws on one scale.
#[derive(Debug, Clone)]
pub(crate) struct Bars {
    /// The title of the column that they are drawn after.
    pub(crate) after: &'static str,
    /// The lower end, the figure and the upper end.
    pub(crate) spans: Vec<Option<[f64; 3]>>,
}

impl Grid {
    /// A table with these columns. A title that starts with `>` is of numbers, and is set to the right.
    pub fn new<'a>(titles: impl IntoIterator<Item = &'a str>) -> Self {
        let column = |title: &str| match title.strip_prefix('>') {
            Some(title) => (title.to_owned(), CellAlignment::Right),
            None => (title.to_owned(), CellAlignment::Left),
        };
        Self { columns: titles.into_iter().map(column).collect(), ..Self::default() }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
        self.leads.push(None);
    }

    /// Adds a row whose first cell leads to some trials.
    pub(crate) fn row_about(&mut self, lead: Lead, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
        self.leads.push(Some(lead));
    }

    pub(crate) fn with_bars(
        self,
        after: &'static str,
        spans: impl IntoIterator<Item = Option<[f64; 3]>>,
    ) -> Self {
        Self { bars: Some(Bars { after, spans: spans.into_iter().collect() }), ..self }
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

    /// A table that is too wide goes on below, with its first column repeated, so that no figure is broken.
    fn to_text(&self, width: usize) -> String {
        let all: Vec<_> = (0..self.columns.len()).collect();
        let widths = self.table(&all).column_max_content_widths();
        let needs = |columns: &[usize]| {
            columns.iter().map(|column| usize::from(widths[*column] + GAP)).sum::<usize>()
        };

        let mut parts = vec![vec![0]];
        for column in 1..self.columns.len() {
            match parts.last_mut() {
                Some(part) if part.len() == 1 || needs(part) + needs(&[column]) <= width => part.push(column),
                _ => parts.push(vec![0, column]),
            }
        }
        parts.iter().map(|part| self.table(part).trim_fmt()).collect::<Vec<_>>().join("\n\n")
    }

    fn table(&self, columns: &[usize]) -> Table {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(columns.iter().map(|column| &self.columns[*column].0));
        table
            .add_rows(self.rows.iter().map(|row| columns.iter().map(|column| text::one_line(&row[*column]))));

        for (shown, column) in table.column_iter_mut().zip(columns) {
            shown.set_padding((GAP, 0)).set_cell_alignment(self.columns[*column].1);
        }
        table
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
