//! Turns a folder of code, or a finished trial's work, into the task that audits it.

use loopyard_core::{
    Arm, Case, Digest, Environment, Method, Record, Stage, StageSelection, Task, Tests, Tree, TreeId,
};
use loopyard_store::{BlobError, Blobs, ObjectBlobs};

use crate::{Answered, Project, Setup};

/// The image of a sandbox that is a container, where none is named.
const PYTHON_IMAGE: &str = "python:3.12-slim";
const NODE_IMAGE: &str = "node:22-slim";

/// The task of an audit.
pub struct AuditTask {
    /// It has one stage, whose instruction is the plan.
    pub task: Task,
    /// The source files that the audit will read.
    pub project: Project,
    /// The blobs that the task names.
    pub blobs: Blobs,
}

/// A user's own code.
pub struct CodeInFolder<'a> {
    /// The folder's name.
    pub name: String,
    /// Its files.
    pub files: &'a Tree,
    /// An earlier state of them, if only the changes since then are audited.
    pub base: Option<Tree>,
    /// The cards that have been answered, which are not shown again.
    pub answered: &'a Answered,
    /// The user's own command that installs the dependencies.
    pub setup: Option<&'a str>,
}

impl CodeInFolder<'_> {
    /// The task that audits it against this plan.
    pub async fn into_task(self, plan: String, method: Method) -> Result<AuditTask, BlobError> {
        let Self { name, files, mut base, answered, setup } = self;
        let project = Project::survey(files, base.as_ref());
        let setup = match setup {
            _ if !method.executes() => Setup::default(),
            Some(command) => Setup {
                command: Some(command.to_owned()).filter(|it| !it.trim().is_empty()),
                files: files.clone(),
            },
            None => Setup::of(&project, files),
        };

        let (blobs, mut work) = (Blobs::new(ObjectBlobs::memory()), files.clone());
        setup.link_packages(&mut work);
        let mut case =
            Case { work: Some(blobs.put_tree(&work).await?), settled: answered.rules(), ..Case::default() };
        if let Some(base) = &mut base {
            setup.link_packages(base);
            case.base = Some(blobs.put_tree(base).await?);
        }

        let image = if project.is_mostly_python() { PYTHON_IMAGE } else { NODE_IMAGE };
        let environment =
            Environment { image: Some(image.into()), setup: setup.command, ..Environment::default() };
        let workspace = blobs.put_tree(&setup.files).await?;
        Ok(AuditTask { task: task(name, environment, workspace, plan, case, &blobs).await?, project, blobs })
    }
}

/// What an agent left at the end of a trial.
pub struct WorkOfTrial<'a> {
    /// The trial's task.
    pub task: &'a Task,
    /// The stages that it was to run.
    pub selection: StageSelection<'a>,
    /// Its arm.
    pub arm: &'a Arm,
    /// Its last record.
    pub record: &'a Record,
    /// The blobs of its sweep.
    pub blobs: &'a Blobs,
}

impl WorkOfTrial<'_> {
    /// The task that audits it against this plan, or else against the instructions of the stages that it reached.
    /// With `asks_author`, the audit continues the agent's own conversation.
    pub async fn into_task(self, plan: Option<String>, asks_author: bool) -> Result<AuditTask, BlobError> {
        let Self { task: own, selection, arm, record, blobs: stored } = self;
        let (work, base) = (stored.get_tree(record.layers()).await?, stored.get_tree([record.start]).await?);
        let blobs = Blobs::new(ObjectBlobs::memory());
        let mut case = Case {
            work: Some(blobs.put_tree(&work).await?),
            base: Some(blobs.put_tree(&base).await?),
            ..Case::default()
        };
        if asks_author {
            let transcript = stored.get_transcript(record).await?;
            if let Some(index) = transcript.latest(Arm::AGENT) {
                case.author = Some(blobs.put_json(&transcript.0[index]).await?);
            }
        }

        let reached = if arm.is_tested_each_round() { selection.stages.len() } else { record.stages.len() };
        let stages = selection.earlier.iter().chain(selection.stages.iter().take(reached));
        let plan = plan.unwrap_or_else(|| {
            stages.map(|stage| stage.instruction.as_str()).collect::<Vec<_>>().join("\n\n")
        });

        // `setup` has the network, so it sees the task's own workspace and nothing that an agent wrote.
        let workspace = blobs.put_tree(&stored.get_tree([own.workspace.blob]).await?).await?;
        let task = task(own.id.clone(), own.environment.clone(), workspace, plan, case, &blobs).await?;
        Ok(AuditTask { task, project: Project::survey(&work, Some(&base)), blobs })
    }
}

async fn task(
    id: String,
    environment: Environment,
    workspace: Digest,
    instruction: String,
    case: Case,
    blobs: &Blobs,
) -> Result<Task, BlobError> {
    let grading = TreeId::archive(blobs.put_tree(&Tree::default()).await?);
    let stage = Stage { name: Arm::AUDIT.into(), instruction, grading, solution: None, scripts: None };
    Ok(Task {
        case: Some(case),
        ..Task::new(id, environment, Tests::NONE, TreeId::archive(workspace), vec![stage])
    })
}
