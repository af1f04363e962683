//! A plan as numbered sentences, with a canary that shows wherever its text has been.

use std::ops::Range;

use loopyard_core::{Digest, Stage, text::single_spaced};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The heading of what people have chosen in earlier audits.
const SETTLED: &str = "Decisions that have been settled since";

/// A full stop after one of these does not end a sentence.
const ABBREVIATIONS: [&str; 6] = ["e.g.", "i.e.", " vs.", " cf.", "approx.", "..."];

/// A plan.
pub struct PlanText {
    pub(crate) sentences: Vec<Sentence>,
    /// A word that is in no text but this plan's.
    pub(crate) canary: String,
}

pub(crate) struct Sentence {
    /// `S1`, `S2`, …
    pub(crate) id: String,
    pub(crate) text: String,
    /// The heading above it, and the line that leads into its list.
    pub(crate) context: String,
}

impl PlanText {
    /// The plan that is the instructions of some stages.
    pub fn of<'a>(stages: impl IntoIterator<Item = &'a Stage>, settled: &[String], seed: Digest) -> Self {
        let instructions: Vec<_> = stages.into_iter().map(|stage| stage.instruction.as_str()).collect();
        Self::new(&instructions.join("\n\n"), settled, seed)
    }

    /// Reads Markdown or plain text. `settled` are further sentences, which come last.
    pub fn new(markdown: &str, settled: &[String], seed: Digest) -> Self {
        let mut reader = Reader { source: markdown, ..Reader::default() };
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            reader.read(&event, range);
        }
        reader.end_block();
        reader.found.extend(settled.iter().map(|text| (SETTLED.to_owned(), text.clone())));

        let number = |(number, (context, text))| Sentence { id: format!("S{number}"), text, context };
        let canary = Digest::of(format!("canary {seed}")).to_string();
        Self {
            sentences: (1..).zip(reader.found).map(number).collect(),
            canary: format!("plan-{}", &canary[..12]),
        }
    }

    /// How many sentences it has.
    pub fn len(&self) -> usize {
        self.sentences.len()
    }

    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        self.sentences.is_empty()
    }

    /// The index of the sentence that a model names.
    pub(crate) fn find(&self, id: &str) -> Option<usize> {
        let number: usize = id.trim().trim_start_matches(['S', 's']).parse().ok()?;
        number.checked_sub(1).filter(|index| *index < self.len())
    }

    /// The plan as a model is shown it, without the sentences at some indices.
    pub(crate) fn shown(&self, hidden: &[usize]) -> String {
        let (mut text, mut context) = (format!("<plan reference=\"{}\">\n", self.canary), "");
        for (_, sentence) in self.sentences.iter().enumerate().filter(|(index, _)| !hidden.contains(index)) {
            if std::mem::replace(&mut context, &sentence.context) != sentence.context {
                text += &format!("\n## {context}\n");
            }
            text += &format!("{}: {}\n", sentence.id, sentence.text);
        }
        text + "</plan>"
    }
}

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    heading: String,
    /// For each list that is open, the line that leads into it.
    leads: Vec<String>,
    /// The source of the block that is being read.
    block: Option<Range<usize>>,
    /// Each sentence, after its context.
    found: Vec<(String, String)>,
}

impl Reader<'_> {
    fn read(&mut self, event: &Event<'_>, range: Range<usize>) {
        match event {
            Event::End(TagEnd::Heading(_)) => self.heading = single_spaced(self.take()),
            Event::End(TagEnd::TableHead) => self.leads.push(single_spaced(&self.source[range])),
            Event::End(TagEnd::TableRow) => self.add(single_spaced(&self.source[range])),
            Event::End(TagEnd::TableCell) => self.block = None,
            Event::Start(Tag::List(_)) => {
                self.end_block();
                let lead = self.found.last().filter(|(_, text)| text.ends_with(':'));
                self.leads.push(lead.map(|(_, text)| text.clone()).unwrap_or_default());
            }
            Event::End(TagEnd::List(_) | TagEnd::Table) => drop(self.leads.pop()),
            Event::End(TagEnd::CodeBlock) => {
                let example = crate::fence::fenced(self.take());
                match self.found.last_mut() {
                    Some((_, sentence)) => *sentence += &format!("\n{example}"),
                    None => self.add(example),
                }
            }
            Event::Start(Tag::Paragraph | Tag::CodeBlock(_) | Tag::Heading { .. } | Tag::Table(_))
            | Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::HtmlBlock) => self.end_block(),
            Event::Html(html) if html.trim_start().starts_with("<!--") => {}
            Event::Start(Tag::Emphasis | Tag::Strong | Tag::Link { .. })
            | Event::Text(_)
            | Event::Code(_)
            | Event::Html(_)
            | Event::InlineHtml(_) => {
                let block = self.block.get_or_insert(range.clone());
                block.end = block.end.max(range.end);
            }
            _ => {}
        }
    }

    /// Text is taken from the source, so that `__init__` and `2*3*4` stay as they were written.
    fn take(&mut self) -> &str {
        self.block.take().map_or("", |range| &self.source[range])
    }

    fn end_block(&mut self) {
        let block = self.take().to_owned();
        // Rules are often written one a line, with no full stops.
        let is_one_a_line = !block.contains(['.', '。'])
            && block.lines().all(|line| line.trim_start().starts_with(char::is_uppercase));
        let sentences = if is_one_a_line {
            block.lines().map(single_spaced).collect()
        } else {
            split(&single_spaced(&block))
        };
        sentences.into_iter().for_each(|sentence| self.add(sentence));
    }

    fn add(&mut self, sentence: String) {
        if sentence.contains(char::is_alphanumeric) {
            let context = [&self.heading].into_iter().chain(&self.leads).filter(|part| !part.is_empty());
            self.found.push((context.cloned().collect::<Vec<_>>().join(" / "), sentence));
        }
    }
}

fn split(paragraph: &str) -> Vec<String> {
    let mut sentences = Vec::<String>::new();
    let is_open = |text: &str| {
        let last = text.trim_end();
        !last.trim_end_matches([')', '"', '*', '_']).ends_with(['.', '!', '?', '。'])
            || ABBREVIATIONS.iter().any(|word| last.ends_with(word))
            || text.matches('`').count() % 2 == 1
    };
    // Unicode's own rule sees no new sentence in one that begins with a function's name.
    for piece in paragraph.split_inclusive([' ', '。']) {
        match sentences.last_mut().filter(|last| is_open(last)) {
            Some(last) => *last += piece,
            None => sentences.push(piece.into()),
        }
    }
    sentences.iter().map(|sentence| sentence.trim().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sentences(markdown: &str) -> Vec<String> {
        let plan = PlanText::new(markdown, &[], Digest::of([]));
        plan.sentences.iter().map(|it| format!("{} [{}] {}", it.id, it.context, it.text)).collect()
    }

    #[test]
    fn a_plan_is_cut_into_sentences_that_keep_their_context() {
        let plan = "# Fees\nA fee is 0.50, e.g. Ann pays it. `a? B` and __init__ stay\nwhole.\n\nNot in scope:\n\n\
                    - Refunds\n- Tax\n\n| Code | Off |\n|---|---|\n| TEN | 10% |\n\nCall it so:\n```\nfee(1)\n```\n";

        assert_eq!(
            sentences(plan),
            [
                "S1 [Fees] A fee is 0.50, e.g. Ann pays it.",
                "S2 [Fees] `a? B` and __init__ stay whole.",
                "S3 [Fees] Not in scope:",
                "S4 [Fees / Not in scope:] Refunds",
                "S5 [Fees / Not in scope:] Tax",
                "S6 [Fees / | Code | Off |] | TEN | 10% |",
                "S7 [Fees] Call it so:\n```\nfee(1)\n```",
            ]
        );
    }

    #[test]
    fn rules_on_lines_of_their_own_need_no_full_stops() {
        assert_eq!(sentences("Users can pay\nFees are flat"), ["S1 [] Users can pay", "S2 [] Fees are flat"]);
    }

    #[test]
    fn headings_and_comments_alone_are_no_plan() {
        assert!(sentences("# Plan\n\n<!-- to do -->\n\n---\n").is_empty());
    }

    proptest! {
        #[test]
        fn a_word_in_a_paragraph_is_never_lost(before in "[a-zA-Z .,!?`*_é\n]{0,60}", after in "[a-z .`*\n]{0,60}") {
            let plan = format!("Start {before} needle {after}");
            prop_assert!(sentences(&plan).iter().any(|sentence| sentence.contains("needle")));
        }
    }
}
