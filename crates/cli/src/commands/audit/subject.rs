//! Turns a folder or a finished trial into the sweep that audits it.

use std::path::Path;

use loopyard_audit::{AuditTask, CodeInFolder, PlanText, Project, WorkOfTrial, is_audit};
use loopyard_core::{
    Arm, Catalog, Controls, Digest, Findings, Grid, InputError, Method, Model, Plan, Row, Setting, Source,
    Task, TrialId,
};
use loopyard_store::Blobs;

use super::folder::Folder;
use crate::{
    args::Place,
    commands::audit::flags::Audit,
    connection::{self, Connection},
    launch::Launch,
    recording::{FollowUpFlags, Recording},
};

/// The label that tells the audits of two folders of one name apart.
pub(super) const SUBJECT_LABEL: &str = "audit_of";

/// An audit that has ended.
#[derive(Clone)]
pub(super) struct Stored {
    pub(super) row: Row,
    pub(super) findings: Findings,
}

pub(super) struct Subject {
    /// The sweep that audits it.
    pub(super) launch: Launch,
    /// The folder's whole path, or the trial's id.
    pub(super) identity: String,
    pub(super) project: Project,
    /// What a trial's own sweep found in it.
    pub(super) own_audit: Option<Stored>,
}

impl Subject {
    pub(super) fn task(&self) -> &Task {
        &self.launch.plan.tasks[0]
    }

    /// Whether an earlier audit was this one, but for the files, and for what has been answered since.
    pub(super) fn has_settings_of(&self, earlier: &Plan) -> bool {
        let (mut earlier, own) = (earlier.clone(), self.task().case.clone().unwrap_or_default());
        for task in &mut earlier.tasks {
            // A command of the user's own sees all the files.
            if task.case.as_ref().is_some_and(|case| case.work == Some(task.workspace.blob)) {
                task.workspace = self.task().workspace;
            }
            // An answer that has been taken back hid its decision from that audit.
            if let Some(case) =
                task.case.as_mut().filter(|case| case.settled.iter().all(|it| own.settled.contains(it)))
            {
                (case.work, case.settled) = (own.work, own.settled.clone());
            }
        }
        self.launch.plan.differences(&earlier).is_empty()
    }

    pub(super) async fn of_folder(folder: &Folder, flags: &Audit, place: &Place) -> anyhow::Result<Self> {
        let (instruction, files) = (plan_of(flags)?, &folder.files);
        let catalog = match (connection::server(place)?, flags.providers.catalog(place)?) {
            (Some(client), _) => client.catalog().await?,
            (None, own) => own,
        };
        let arm = arm(flags, &catalog, None)?;

        let mut base = None;
        if let Some(revision) = &flags.since {
            base = Some(folder.at(revision).await?);
        }
        let code = CodeInFolder {
            name: folder.name(),
            files,
            base,
            answered: &folder.answered,
            setup: flags.running.setup.as_deref(),
        };
        let AuditTask { task, project, blobs } = code.into_task(instruction, flags.method).await?;

        let identity = folder.whole.display().to_string();
        let mut launch = launch(
            flags,
            &identity,
            Plan { arms: vec![arm], tasks: vec![task], ..Plan::default() },
            catalog,
            blobs,
        )?;
        launch.private.push(folder.whole.clone());
        Ok(Self { launch, identity, project, own_audit: None })
    }

    pub(super) async fn of_trial(trial: TrialId, flags: &Audit, place: &Place) -> anyhow::Result<Self> {
        if flags.since.is_some() || flags.running.setup.is_some() {
            let refusal = InputError::new("--since and --setup are for a folder");
            return Err(refusal
                .help("A trial is audited for what it changed, in its task's own environment.")
                .into());
        }
        let recording =
            Recording::open(place, &trial.sweep.to_string(), &FollowUpFlags::with(&flags.providers)).await?;
        let Connection { client, blobs: stored, .. } = &recording.reader;
        let (row, record) = client.trial(&trial.to_string()).await?;

        let cell = Grid::new(&recording.plan).cell(trial.index);
        let (own_arm, own_task) =
            (&recording.plan.arms[cell.arm], cell.subject.task().map(|it| &recording.plan.tasks[it]));
        let selection =
            own_task.and_then(|task| task.select_stages(cell.setting)).filter(|_| !is_audit(own_arm));
        let ((own_task, selection), record) = own_task.zip(selection).zip(record.filter(|_| row.verdict.is_some())).ok_or_else(|| {
            InputError::new(format!("the trial {trial} has no finished work to audit"))
                .help("Name one that changed a workspace, and has a verdict. `loopyard show` has an audit's findings.")
        })?;
        let record = stored.get_record(record).await?;

        let is_own_report = flags.method == Method::SelfReport;
        let roles: &[&str] = if is_own_report { &[Arm::AGENT] } else { &[Arm::AUDITOR, Arm::AGENT] };
        let usual = roles.iter().find_map(|role| own_arm.models.get(*role));
        let arm = arm(flags, recording.catalog(), usual)?;
        let asks_author =
            is_own_report && usual.map(Model::name) == arm.models.get(Arm::AGENT).map(Model::name);
        let instruction = flags.plan.as_ref().map(|_| plan_of(flags)).transpose()?;
        let work = WorkOfTrial { task: own_task, selection, arm: own_arm, record: &record, blobs: stored };
        let AuditTask { task, project, blobs } = work.into_task(instruction, asks_author).await?;

        let plan = Plan { arms: vec![arm], tasks: vec![task], ..recording.plan.emptied() };
        let launch = launch(flags, &trial.to_string(), plan, recording.catalog().clone(), blobs)?;
        crate::drive::require_pod_settings(place, &launch.plan)?;
        Ok(Self {
            launch,
            identity: trial.to_string(),
            project,
            own_audit: stored
                .get_findings(&record)
                .await?
                .filter(|_| flags.plan.is_none())
                .map(|findings| Stored { row, findings }),
        })
    }

    /// Code that has not changed has nothing to audit, and that is no mistake of the user's.
    pub(super) fn refuse_if_empty(&self, flags: &Audit) -> Result<(), InputError> {
        let has_base = self.task().case.as_ref().is_some_and(|case| case.base.is_some());
        if !self.project.paths().is_empty() || (has_base && self.project.skipped.is_empty()) {
            return Ok(());
        }
        let (message, help) = match self.project.skipped.first() {
            Some(first) => (
                format!("no source file can be audited. {}: {}", first.file, first.reason),
                "An audit needs a file that it can parse.",
            ),
            None => (
                "it holds no Python, JavaScript or TypeScript source".into(),
                "Tests, docs, examples, builds and what git ignores are left out.",
            ),
        };
        Err(InputError::of(Path::new(&flags.subject), message).help(help))
    }
}

fn plan_of(flags: &Audit) -> Result<String, InputError> {
    let missing = InputError::new("an audit needs the plan that the code was written from");
    let file =
        flags.plan.as_ref().ok_or(missing.help("Give --plan FILE: the specification, ticket or prompt."))?;
    if file.is_dir() {
        return Err(
            InputError::of(file, "this is a folder").help("Give --plan a file of Markdown or plain text.")
        );
    }

    let text = Source::read(file)?.text().trim().to_owned();
    if PlanText::new(&text, &[], Digest::of([])).is_empty() {
        return Err(InputError::of(file, "the plan is empty")
            .help("Write what the code was to do, in sentences. Headings alone ask for nothing."));
    }
    Ok(text)
}

fn arm(flags: &Audit, catalog: &Catalog, usual: Option<&Model>) -> Result<Arm, InputError> {
    if flags.tracer.is_some() && !flags.method.is_pipeline() {
        let refusal = InputError::new(format!("--tracer: the method {} traces nothing", flags.method));
        return Err(refusal.help("Only blind, sighted and traced do."));
    }
    let resolve = |flag: &str, name: &Option<String>| {
        name.as_ref()
            .map(|name| catalog.resolve(name).map_err(|error| InputError::new(format!("{flag}: {error}"))))
            .transpose()
    };
    let model = resolve("--model", &flags.model)?.or(usual.cloned());
    if model.is_none() && flags.method != Method::Static {
        let refusal = InputError::new(format!("the method {} needs a model", flags.method));
        return Err(refusal.help("Give --model PROVIDER/ID, or --method static, which calls none."));
    }
    Ok(loopyard_plan::audit_arm(flags.method, model, resolve("--tracer", &flags.tracer)?))
}

fn launch(
    flags: &Audit,
    identity: &str,
    mut plan: Plan,
    catalog: Catalog,
    blobs: Blobs,
) -> anyhow::Result<Launch> {
    plan.name = format!("audit-{}", plan.tasks[0].id);
    plan.settings = vec![Setting::Full];
    plan.sandbox = flags.running.sandbox.unwrap_or(plan.sandbox);
    if let Some(image) = &flags.running.image {
        if plan.sandbox.uses_host_programs() {
            return Err(
                InputError::new("--image: the local sandbox shows this machine's own programs").into()
            );
        }
        plan.tasks[0].environment.image = Some(image.clone());
    }
    if let Some(file) = &flags.providers.file {
        plan.file = std::path::absolute(file)?.display().to_string();
    }

    let labels = [(SUBJECT_LABEL.to_owned(), identity.to_owned())].into();
    let controls = Controls { concurrency: Some(1), budget: flags.budget_usd, labels, priority: 0 };
    Ok(Launch { plan, controls, catalog, blobs, private: Vec::new(), resume: true })
}
