//! Takes a person's answers to cards, in the terminal or from a file, and writes a regression test for each.

use std::{
    fs,
    io::{self, IsTerminal, Write},
    path::Path,
};

use anyhow::Context;
use loopyard_audit::{Answer, Choice, Regression, Suite};
use loopyard_core::{Finding, Findings, InputError, Proof, Source, TreePath, text};

use super::folder::Folder;
use crate::{
    commands::audit::flags::Answering,
    terminal::{self, say},
};

const FILE_HELP: &str = "Write a card's id and A or B on each line, such as `3fa9c1 = A`.";

/// One line of a file of answers.
struct Line {
    number: usize,
    id: String,
    choice: Choice,
}

impl Answering {
    pub(super) fn has_file(&self) -> bool {
        self.answers.is_some()
    }

    /// Refuses what could not be done, before anything is spent.
    pub(super) fn check(&self, is_folder: bool) -> Result<(), InputError> {
        if !is_folder && (self.has_file() || self.ask) {
            return Err(InputError::new("answers are written into a folder, and this is none")
                .help("Audit a copy of its work as a folder."));
        }
        self.tests()?;
        self.answers.as_deref().map(read).transpose().map(drop)
    }

    fn tests(&self) -> Result<Option<String>, InputError> {
        let Some(folder) = &self.tests else { return Ok(None) };
        let plain = folder.trim_start_matches("./").trim_end_matches('/');
        match TreePath::new(plain) {
            _ if folder == "." || folder == "./" => Ok(Some(String::new())),
            Ok(_) => Ok(Some(plain.into())),
            Err(error) => Err(InputError::new(format!("--tests: {error}"))
                .help("Write a folder's path from the top of DIR.")),
        }
    }

    /// Takes the answers in a file. If any line is wrong, none is written.
    pub(super) async fn take_file(&self, folder: &mut Folder, findings: &Findings) -> anyhow::Result<()> {
        let Some(path) = &self.answers else { return Ok(()) };
        let (source, lines) = read(path)?;
        let cards = || findings.standing().filter(|finding| finding.is_card());

        let mut chosen = Vec::new();
        for Line { number, id, choice } in lines {
            let card = cards().find(|card| card.id == id);
            let earlier = folder.answered.answers.iter().find(|(_, answer)| answer.id == id);
            match (earlier.or_else(|| folder.answered.to(card?)), card) {
                (Some((_, earlier)), _) if earlier.choice == choice => {}
                (Some((test, earlier)), _) => {
                    let refusal = source.refuse_line(
                        number,
                        format!("{} chose {:?} for this card", earlier.by, earlier.choice),
                    );
                    return Err(refusal.help(format!("To choose again, delete {test}.")).into());
                }
                (None, Some(card)) => chosen.push((card, choice)),
                (None, None) => {
                    let help = text::suggestion(&id, cards().map(|card| &card.id))
                        .unwrap_or("Run this without --answers to see the cards.".into());
                    return Err(source
                        .refuse_line(number, format!("the audit has no card `{id}`"))
                        .help(help)
                        .into());
                }
            }
        }

        for (card, choice) in chosen {
            self.write(folder, card, choice).await?;
        }
        Ok(())
    }

    /// Asks about each card that is open, if there is somebody to ask.
    pub(super) async fn ask(
        &self,
        folder: &mut Folder,
        findings: &Findings,
        is_text: bool,
    ) -> anyhow::Result<()> {
        let open: Vec<_> =
            findings.standing().filter(|it| it.is_card() && folder.answered.to(it).is_none()).collect();
        if open.is_empty() {
            return Ok(());
        }
        let is_attended = is_text && io::stdin().is_terminal() && io::stdout().is_terminal();
        if !self.ask && (self.no_ask || self.has_file() || !is_attended) {
            say("To turn a card into a test, run this again with --ask, or with --answers FILE.");
            return Ok(());
        }

        for (number, card) in (1..).zip(&open) {
            say(format!("\n{}", loopyard_report::card(card).to_text(None)));
            let question = format!(
                "{number} of {}. A keeps it, B wants the opposite. [a/b, Enter skips, q quits] ",
                open.len()
            );
            loop {
                match terminal::ask(&question)?.as_deref() {
                    None | Some("q") => return Ok(()),
                    Some("") => {}
                    Some(word) => match choice(word) {
                        Some(choice) => self.write(folder, card, choice).await?,
                        None => {
                            say(format!("`{word}` is not one of those."));
                            continue;
                        }
                    },
                }
                break;
            }
        }
        Ok(())
    }

    async fn write(&self, folder: &mut Folder, card: &Finding, choice: Choice) -> anyhow::Result<()> {
        let by = match &self.by {
            Some(name) => name.clone(),
            None => loopyard_formats::user_name(&folder.path)
                .await
                .or(std::env::var("USER").ok())
                .unwrap_or("unknown".into()),
        };
        let answer = Answer::new(card, choice, &by, &format!("{:.0}", jiff::Timestamp::now()));
        let Regression { path, text, command } =
            Suite::of(&folder.files, self.tests()?).regression(card, &answer);

        let file = folder.path.join(&path);
        let written = file
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::File::create_new(&file)?.write_all(text.as_bytes()));
        written.with_context(|| format!("cannot write {}", file.display()))?;

        let remark = match (card.status, choice) {
            (Proof::Verified, Choice::A) => "",
            (Proof::Verified, Choice::B) => ", which fails until the code is changed",
            _ => ", which has never been run",
        };
        say(format!("Wrote {}{remark}. In its project, run it with:\n  {command}", file.display()));
        folder.answered.answers.push((path, answer));
        Ok(())
    }
}

fn choice(word: &str) -> Option<Choice> {
    match word {
        "a" => Some(Choice::A),
        "b" => Some(Choice::B),
        _ => None,
    }
}

/// Only the two words of a line count, so a list, a TOML table, two columns of CSV and a JSON object all do.
fn read(path: &Path) -> Result<(Source, Vec<Line>), InputError> {
    let source = Source::read(path)?;
    let mut lines = Vec::<Line>::new();
    for (number, text) in (1..).zip(source.text().lines()) {
        let text = text.split('#').next().unwrap_or_default().to_lowercase();
        let words: Vec<_> =
            text.split(|it: char| !it.is_alphanumeric()).filter(|word| !word.is_empty()).collect();

        for pair in words.chunks(2).filter(|pair| pair[0] != "id") {
            let (id, choice) = (pair[0].to_owned(), pair.get(1).and_then(|word| choice(word)));
            let choice = choice.ok_or_else(|| {
                source.refuse_line(number, format!("`{id}` is not followed by A or B")).help(FILE_HELP)
            })?;
            match lines.iter().find(|line| line.id == id) {
                Some(other) if other.choice != choice => {
                    return Err(source
                        .refuse_line(number, format!("line {} answers `{id}` otherwise", other.number))
                        .help("Remove one."));
                }
                Some(_) => {}
                None => lines.push(Line { number, id, choice }),
            }
        }
    }
    if lines.is_empty() {
        return Err(InputError::of(path, "the file holds no answer").help(FILE_HELP));
    }
    Ok((source, lines))
}
