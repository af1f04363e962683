//! Names arms by what varies among them.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{InputError, Source};

use crate::arms::Draft;

/// What an arm's name can be made of.
pub(crate) struct Naming {
    given: Option<String>,
    loop_name: &'static str,
    /// A word for each key of its table, in the file's order, and whether that key holds a list.
    words: Vec<(String, bool)>,
}

impl Naming {
    pub(crate) fn new(given: Option<&str>, loop_name: &'static str) -> Self {
        Self { given: given.map(String::from), loop_name, words: Vec::new() }
    }

    pub(crate) fn add(&mut self, word: String, varies: bool) {
        self.words.push((word, varies));
    }

    /// The given name, if any, and then what varies.
    fn short(&self) -> String {
        let varying = self.words.iter().filter(|(_, varies)| *varies).map(|(word, _)| word.as_str());
        match (&self.given, varying.collect::<Vec<_>>().join("+")) {
            (Some(given), varying) => join(given, &varying),
            (None, varying) if varying.is_empty() => self.long(),
            // An option's value, unlike a model's name, means little without its loop.
            (None, varying) if varying.contains('=') && !varying.contains(self.loop_name) => {
                join(self.loop_name, &varying)
            }
            (None, varying) => varying,
        }
    }

    /// The loop, and then all else that the table says.
    fn long(&self) -> String {
        let others = self.words.iter().map(|(word, _)| word.as_str()).filter(|word| *word != self.loop_name);
        join(self.loop_name, &others.collect::<Vec<_>>().join("+"))
    }
}

fn join(first: &str, rest: &str) -> String {
    if rest.is_empty() { first.to_owned() } else { format!("{first}:{rest}") }
}

/// Names each arm. Those that the user did not name get their long names if their short ones collide.
pub(crate) fn assign(drafts: &mut [Draft], source: &Source) -> Result<(), InputError> {
    let mut uses = BTreeMap::<String, usize>::new();
    for draft in drafts.iter() {
        *uses.entry(draft.naming.short()).or_default() += 1;
    }

    let mut taken = BTreeSet::new();
    for Draft { arm, naming, span, .. } in drafts {
        let short = naming.short();
        arm.name = if naming.given.is_none() && uses[&short] > 1 { naming.long() } else { short };

        let refuse = |message: String| {
            span.clone().map_or(InputError::new(&message), |span| source.refuse(span, &message))
        };
        if arm.name.trim().is_empty() {
            return Err(refuse("the arm's name is blank".into()).help("Write a name, or leave `name` out."));
        }
        if !taken.insert(arm.name.clone()) {
            return Err(
                refuse(format!("two arms are named `{}`", arm.name)).help("Give one of them another `name`.")
            );
        }
    }
    Ok(())
}
