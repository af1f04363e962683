//! An arm's `roles`, which are the models of its Python loop or of its outside agent.

use loopyard_core::Arm;
use loopyard_runtime::LoopDefinition;

/// Why a name cannot be that of one of those roles, if it cannot.
pub(crate) fn flaw(role: &str, arm: &Arm, definition: &LoopDefinition) -> Option<String> {
    let is_fit = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    if role.is_empty() || !role.chars().all(is_fit) {
        return Some(format!("`{role}` cannot be a role. A role's name has only a to z, digits and `_`"));
    }
    if definition.roles.iter().any(|own| own.name == role) {
        return Some(format!("the role `{role}` has a key of its own: write `{role} = …`"));
    }
    let is_taken = role == Arm::AUDITOR || (role == Arm::CONTROLLER && arm.loop_file.is_none());
    is_taken.then(|| format!("the name `{role}` is taken by one of Loopyard's own roles"))
}
