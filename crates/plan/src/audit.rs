//! The arms that audit a task's code, and the audit that a sweep adds to its other arms.

use std::collections::BTreeMap;

use loopyard_audit::{AUDIT, METHOD, PlanText, Project, Speaker, is_audit};
use loopyard_core::{Arm, Catalog, Digest, InputError, Method, Model, Source, Task, Tree};
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use crate::{
    catalog::MODEL_HELP,
    draft::{Draft, blank},
};

/// A sweep file's `[audit]`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AuditTable {
    /// The auditor.
    #[schemars(with = "Option<String>")]
    model: Option<Spanned<String>>,
    /// How decisions are found.
    #[schemars(with = "Option<Method>")]
    method: Option<Spanned<String>>,
}

/// The one arm of an audit that no answer key judges.
pub fn audit_arm(method: Method, model: Option<Model>, tracer: Option<Model>) -> Arm {
    let mut arm = Arm { name: method.to_string(), ..blank(&AUDIT, (AUDIT.limits)()) };
    arm.options.insert(METHOD.name.into(), method.as_str().into());
    arm.keys.extend([("loop".into(), Arm::AUDIT.into()), (METHOD.name.into(), method.to_string())]);

    let roles = [(Speaker::TRACER, tracer.or(model.clone())), (Arm::AGENT, model)].into_iter();
    let roles = roles.filter(|(role, _)| is_called(method, role));
    arm.models =
        roles.filter_map(|(role, model)| Some((role.to_owned(), model?))).collect::<BTreeMap<_, _>>();
    arm
}

/// Whether a method calls the model in a role of the loop `audit`.
pub(crate) fn is_called(method: Method, role: &str) -> bool {
    match role {
        Arm::JUDGE => true,
        Speaker::TRACER => method.is_pipeline(),
        _ => method != Method::Static,
    }
}

/// A model tends to favour its own words, so none may mark them.
pub(crate) fn judges_itself(arm: &Arm) -> Option<String> {
    let judge = arm.models.get(Arm::JUDGE)?.name();
    arm.models.iter().any(|(role, model)| role != Arm::JUDGE && model.name() == judge).then_some(judge)
}

/// Why some code cannot be audited against a task's instruction, if it cannot.
pub(crate) fn obstacle(task: &Task, code: &Tree) -> Option<String> {
    if PlanText::of(&task.stages, &[], Digest::of([])).is_empty() {
        return Some("its instruction has no sentence".into());
    }
    let project = Project::survey(code, None);
    let reason = project.skipped.first().map(|it| format!(" ({}: {})", it.file, it.reason));
    project
        .paths()
        .is_empty()
        .then(|| format!("its workspace has no source file that can be read{}", reason.unwrap_or_default()))
}

/// Has the final work of every trial audited, in each arm that is not itself an audit.
pub(crate) fn add_to(
    drafts: &mut [Draft],
    table: &Spanned<AuditTable>,
    source: &Source,
    catalog: &Catalog,
) -> Result<(), InputError> {
    let AuditTable { model, method } = table.get_ref();
    let parse = |word: &Spanned<String>| {
        word.get_ref().parse().map_err(|error| {
            source.refuse(word.span(), error).help("Name a method, or leave it out for \"verified\".")
        })
    };
    let resolve = |name: &Spanned<String>| {
        catalog.resolve(name.get_ref()).map_err(|error| source.refuse(name.span(), error).help(MODEL_HELP))
    };
    let method = method.as_ref().map(parse).transpose()?.unwrap_or(Method::USUAL);
    let model = model.as_ref().map(resolve).transpose()?;

    for Draft { arm, .. } in drafts.iter_mut().filter(|draft| !is_audit(&draft.arm)) {
        // Only the agent itself can go on from its conversation.
        let author = arm.models.get(Arm::AGENT).filter(|_| method == Method::SelfReport);
        match author.or(model.as_ref()).cloned() {
            _ if method == Method::Static => {}
            Some(auditor) => drop(arm.models.insert(Arm::AUDITOR.into(), auditor)),
            None => {
                let refusal =
                    source.refuse(table.span(), format!("the audit of the arm `{}` needs a model", arm.name));
                return Err(refusal.help("Add `model = \"PROVIDER/ID\"` to [audit]."));
            }
        }
        arm.options.extend([
            (Arm::AUDIT.into(), method.as_str().into()),
            (Arm::AUDIT_VERSION.into(), AUDIT.version.into()),
        ]);
        arm.prompts.extend(AUDIT.prompts.iter().map(|(name, text)| ((*name).into(), (*text).into())));
    }
    Ok(())
}

/// Removes the audit of its final work from an arm.
pub fn remove_audit(arm: &mut Arm) {
    if arm.options.remove(Arm::AUDIT).is_some() {
        arm.options.remove(Arm::AUDIT_VERSION);
        arm.models.remove(Arm::AUDITOR);
        arm.prompts.retain(|name, _| AUDIT.prompts.iter().all(|(own, _)| own != name));
    }
}
