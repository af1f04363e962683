//! Checks that a sweep's tasks, arms, settings and sandbox fit together.

use std::path::Path;

use loopyard_audit::is_audit;
use loopyard_core::{InputError, SandboxKind, Setting, StageScripts, Task, text};
use loopyard_runtime::loops::{GRADE_ROUNDS, SHARE};
use loopyard_sandbox::TaskSecrets;
use loopyard_store::Blobs;
use loopyard_studies::RUNNERS;

use crate::{additions, audit, draft::Draft, reader::Reader};

impl Reader<'_> {
    /// Refuses what a task that lives in its image cannot do.
    pub(crate) fn check_image(
        &self,
        task: &Task,
        folder: &Path,
        drafts: &[Draft],
        sandbox: SandboxKind,
    ) -> Result<(), InputError> {
        if !task.environment.from_image {
            return Ok(());
        }
        if sandbox.uses_host_programs() {
            let refusal =
                InputError::of(folder, "this task needs a container image, and the local sandbox has none");
            return Err(refusal.help("Use the sandbox \"docker\" or \"kubernetes\"."));
        }
        if !sandbox.builds_images()
            && (task.environments().any(|it| it.build.is_some()) || self.has_undescribed_service(task))
        {
            let refusal =
                InputError::of(folder, "this task's image must be built, and Kubernetes builds none");
            return Err(refusal.help("Run `loopyard task build DIR --push REGISTRY`, and add `registry = \"REGISTRY\"` to the sweep file."));
        }

        let is_rewarded = task.stage_scripts().any(StageScripts::is_rewarded);
        for draft @ Draft { arm, .. } in drafts {
            let needs = [
                (arm.is_tested_each_round(), "the tests in the workspace, to evolve toward them"),
                (
                    arm.is_set(GRADE_ROUNDS.name) && is_rewarded,
                    "tests that can be run after each round, for `grade_rounds`",
                ),
                (
                    arm.options.get(SHARE.name).is_some_and(|share| share != 1.0),
                    "a solution with hunks, to apply a `share` of them",
                ),
            ];
            if let Some((_, need)) = needs.iter().find(|(applies, _)| *applies) {
                let refusal = self.refuse_arm(
                    draft,
                    format!("this arm needs {need}, and {} has its own scripts", folder.display()),
                );
                return Err(refusal.help("Run Harbor's and SWE-bench's tasks in a sweep without this arm."));
            }
        }
        Ok(())
    }

    /// A pod learns how a service's image starts from the copy that `task build` pushes.
    fn has_undescribed_service(&self, task: &Task) -> bool {
        let mut containers =
            task.environments().flat_map(|it| &it.services).map(|it| &it.environment.container);
        self.file.registry.is_none()
            && containers.any(|it| it.as_ref().is_none_or(|it| it.entry_point.is_none()))
    }

    /// Refuses a task that needs a judge or a secret, and has none. Only an embedded worker's secrets are known here.
    pub(crate) fn check_needs(
        task: &Task,
        folder: &Path,
        secrets: Option<&TaskSecrets>,
    ) -> Result<(), InputError> {
        if task.needs_judge() && task.tests.judge.is_none() {
            let refusal =
                InputError::of(folder, "this task's verifier calls a model, and the sweep has no judge");
            return Err(refusal.help("Add `judge = \"PROVIDER/ID\"` to the sweep file, or give --judge."));
        }
        secrets
            .and_then(|secrets| secrets.lacking(task.secrets()))
            .map_or(Ok(()), |lack| Err(InputError::of(folder, lack)))
    }

    pub(crate) fn check_task(
        &self,
        task: &Task,
        folder: &Path,
        drafts: &[Draft],
        settings: &[Setting],
        sandbox: SandboxKind,
    ) -> Result<(), InputError> {
        if sandbox.needs_an_image() && task.environment.image.is_none() {
            let refusal =
                InputError::of(&folder.join("task.toml"), format!("the {sandbox} sandbox needs an image"));
            return Err(refusal.help("Add `image = \"python:3.11-slim\"`, or another, under [environment]."));
        }

        if sandbox.uses_host_programs() && task.environment.gpus > 0 {
            return Err(InputError::of(folder, "this task needs a GPU, and the local sandbox shows none")
                .help("Use the sandbox \"docker\" or \"kubernetes\"."));
        }
        if let Some((draft, obstacle)) =
            drafts.iter().find_map(|draft| Some((draft, additions::obstacle(&draft.arm, task)?)))
        {
            return Err(self.refuse_arm(draft, obstacle));
        }

        let lacking = |draft: &Draft| {
            let selections = settings.iter().filter_map(|setting| task.select_stages(*setting));
            let mut stages = selections.flat_map(|it| {
                if draft.arm.is_tested_each_round() { it.as_one_stage().stages } else { it.stages }
            });
            let applies = RUNNERS.find_loop(&draft.arm.loop_name).is_some_and(|it| it.sees_solution);
            let verb = if applies { "applies" } else { "evolves toward" };
            stages
                .find(|stage| !stage.is_solved() && (applies || draft.arm.is_tested_each_round()))
                .map(|stage| (stage, verb))
        };
        match drafts.iter().find_map(|draft| Some((draft, lacking(draft)?))) {
            Some((draft, (stage, verb))) => {
                let message = format!(
                    "this arm {verb} the solution, and the stage `{}` of {} has none",
                    stage.name,
                    folder.display()
                );
                Err(self
                    .refuse_arm(draft, message)
                    .help("Add solution/ or solution.patch to the task, or remove the arm."))
            }
            None => Ok(()),
        }
    }

    /// An audit needs an answer key and code, and any other arm needs tests.
    pub(crate) async fn check_case(
        &self,
        task: &Task,
        folder: &Path,
        drafts: &[Draft],
        settings: &[Setting],
        blobs: &Blobs,
    ) -> Result<(), InputError> {
        let place = folder.display();
        if let Some(draft) =
            drafts.iter().find(|draft| !is_audit(&draft.arm) && task.tests.command.is_empty())
        {
            let refusal =
                self.refuse_arm(draft, format!("this arm is judged by tests, and {place} has none"));
            return Err(refusal.help("Add [tests] to its task.toml, or give it to `audit` arms alone."));
        }
        let Some(draft) = drafts.iter().find(|draft| is_audit(&draft.arm)) else { return Ok(()) };

        if settings.contains(&Setting::Slice) {
            let refusal =
                self.refuse_settings("an audit is of a task's workspace, and has no setting `slice`");
            return Err(refusal.help("Run the `audit` arms in a sweep of their own."));
        }
        if task.key().is_none() {
            let refusal =
                self.refuse_arm(draft, format!("this arm is judged by an answer key, and {place} has none"));
            return Err(refusal
                .help("Add a key.toml. To audit what other arms write, add [audit] in place of this arm."));
        }
        let code =
            blobs.get_tree([task.workspace.blob]).await.map_err(|error| InputError::of(folder, error))?;
        audit::obstacle(task, &code)
            .map_or(Ok(()), |why| Err(InputError::of(folder, format!("this cannot be audited: {why}"))))
    }

    pub(crate) fn check_slices(
        &self,
        tasks: &[Task],
        settings: &[Setting],
    ) -> Result<Option<String>, InputError> {
        let without = tasks.iter().filter(|task| task.slice.is_none()).count();
        match &self.file.settings {
            Some(words) if settings == [Setting::Slice] && without == tasks.len() => Err(self
                .source
                .refuse(words.span(), "no task has a slice")
                .help("A slice needs several stages with solutions, or a slice/ folder. Add \"full\".")),
            _ if settings.contains(&Setting::Slice) && without > 0 => Ok(Some(format!(
                "The setting `slice` leaves out {} with no slice.",
                text::count(without, "task")
            ))),
            _ => Ok(None),
        }
    }
}
