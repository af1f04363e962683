//! A document as a piece of LaTeX that needs only the package booktabs. Whatever text is put in stays text.

use comfy_table::CellAlignment;
use loopyard_core::text;

use crate::{Document, Grid, render::document::Block};

impl Document {
    /// Its headings, paragraphs and tables, for `\input` in a paper.
    pub fn to_latex(&self) -> String {
        let block = |block: &Block| match block {
            Block::Heading(heading) | Block::Subheading(heading) => {
                Some(format!("\\textbf{{{}}}", escape(heading)))
            }
            Block::Lede(words) | Block::Paragraph(words) | Block::Legend(words) => Some(escape(words)),
            Block::Grid(grid) => Some(table(grid)),
            _ => None,
        };
        format!(
            "% This needs \\usepackage{{booktabs}}.\n{}\n",
            Vec::from_iter(self.0.iter().filter_map(block)).join("\n\n")
        )
    }
}

fn table(grid: &Grid) -> String {
    let alignments: String =
        grid.columns.iter().map(|(_, it)| if *it == CellAlignment::Right { 'r' } else { 'l' }).collect();
    let line = |cells: Vec<&String>| {
        Vec::from_iter(cells.into_iter().map(|cell| escape(cell))).join(" & ") + " \\\\\n"
    };
    let head = line(grid.columns.iter().map(|(title, _)| title).collect());
    let body: String = grid.rows.iter().map(|row| line(row.iter().collect())).collect();
    format!(
        "\\begin{{tabular}}{{{alignments}}}\n\\toprule\n{head}\\midrule\n{body}\\bottomrule\n\\end{{tabular}}"
    )
}

fn escape(words: &str) -> String {
    let mut escaped = String::new();
    for character in text::one_line(words).chars() {
        match character {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => escaped.extend(['\\', character]),
            '\\' => escaped += "\\textbackslash{}",
            '~' => escaped += "\\textasciitilde{}",
            '^' => escaped += "\\textasciicircum{}",
            '<' => escaped += "\\textless{}",
            '>' => escaped += "\\textgreater{}",
            '|' => escaped += "\\textbar{}",
            '≈' => escaped += "$\\approx$",
            // At the start of a row, these would be read as arguments of the line's end or of a rule.
            '[' | '*' if escaped.is_empty() => escaped.extend(['{', character, '}']),
            // Two in a row would become a dash.
            '-' if escaped.ends_with('-') => escaped += "{}-",
            other => escaped.push(other),
        }
    }
    escaped
}
