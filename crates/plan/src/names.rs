//! Names arms by what varies among them.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{InputError, Source};

use crate::draft::Draft;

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
