//! Opens and grades the stages of a task that brings its own scripts.

use loopyard_core::{Digest, Fault, Grade, Procedure, Rewards, StoredTree, TestRun};
use loopyard_sandbox::{Company, Exit, Output, Purpose, Sandbox, SandboxError, Shortage, Workspace};

use crate::{
    Site,
    artifacts::{collect, deliver},
    image::{Image, Wanted},
    lab::QUOTED_BYTES,
    reward,
    script::{remove, succeeds},
    verifier::{MAKE_LOG_FOLDERS, Setback, TESTS_FOLDER, VERIFIER_FOLDER, VerifierInput, unrunnable},
};

/// What came of handing in a stage's work.
#[derive(Debug)]
pub enum Handed {
    /// It has been graded, and cannot be again.
    Graded(Grade),
    /// It is to be [graded apart](Site::grade_apart), from this tree of artifacts, or with none from its workspace.
    Stored(Option<Digest>),
}

impl Site<'_> {
    /// Readies an agent's sandbox for a stage, or tells why that failed. `earlier` is that of the stage before.
    pub async fn open_stage(
        &self,
        procedure: &Procedure,
        earlier: Option<&Procedure>,
        workspace: &mut Workspace,
    ) -> Result<Result<(), String>, Fault> {
        let sandbox = &mut workspace.sandbox;
        for folder in
            earlier.filter(|it| it.is_in_place()).iter().flat_map(|_| [TESTS_FOLDER, VERIFIER_FOLDER])
        {
            if let Err(refused) = remove(sandbox, &self.lab.blobs, folder).await? {
                return Ok(Err(format!("the last stage's {folder} cannot be removed: {refused}")));
            }
        }
        if procedure.is_rewarded() {
            succeeds(sandbox, MAKE_LOG_FOLDERS).await?;
        }
        for script in &procedure.opening {
            let (how, said) =
                match self.lab.errand(script).await?.run(sandbox, &self.lab.blobs, QUOTED_BYTES).await? {
                    Ok(Output { exit: Exit::Status(0), .. }) => continue,
                    Ok(Output { exit: Exit::Status(status), text }) => {
                        (format!("exited with {status}"), text)
                    }
                    Ok(Output { text, .. }) => (format!("did not end within {:?}", script.timeout), text),
                    Err(refused) => (format!("cannot start: {refused}"), String::new()),
                };
            let what = if script.retries.is_some() { "health check" } else { "setup" };
            return Ok(Err(format!("the stage's {what} {how}\n{said}").trim_end().to_owned()));
        }
        sandbox.act_as(procedure.user.as_deref()).await?.map_err(Fault::lasting)?;
        Ok(Ok(()))
    }

    /// The grade of a stage that could not be opened, so that its verifier never ran.
    pub async fn unopened(&self, reason: String) -> Result<Grade, Fault> {
        reward::grade(
            &self.lab.blobs,
            self.task,
            TestRun { trouble: Some(reason), ..TestRun::default() },
            Rewards::default(),
        )
        .await
    }

    /// Takes what its verifier needs from the agent's sandbox, or runs the verifier there.
    pub async fn hand_in(&self, procedure: &Procedure, workspace: &mut Workspace) -> Result<Handed, Fault> {
        let Some(image) = self.image.as_ref().filter(|_| procedure.is_rewarded()) else {
            return Ok(Handed::Stored(None));
        };
        let sandbox = &mut workspace.sandbox;
        let handed = async {
            for script in &procedure.closing {
                let ran = self.lab.errand(script).await?.run(sandbox, &self.lab.blobs, QUOTED_BYTES).await?;
                if !ran.as_ref().is_ok_and(|output| output.exit == Exit::Status(0)) {
                    tracing::info!(task = self.task.id, "a command that collects artifacts failed: {ran:?}");
                }
            }
            if !procedure.is_in_place() {
                let artifacts = collect(sandbox, &self.lab.blobs, &procedure.artifacts).await?;
                return Ok(Handed::Stored(Some(
                    self.lab.blobs.store_tree(&artifacts).await.map_err(Fault::from)?,
                )));
            }

            let mut graded = Err(Setback::Short(Shortage::Memory));
            for company in Company::TRIES {
                let room = self.lab.sandboxes.admit_tests(&self.task.environment, company).await;
                graded = self.run_verifier(procedure, sandbox, image).await;
                if !matches!(graded, Err(Setback::Short(_))) {
                    room.learn_from(sandbox);
                    break;
                }
            }
            graded.map(Handed::Graded)
        };
        match handed.await {
            Ok(handed) => Ok(handed),
            // It had a shell and a working directory before the agent came.
            Err(Setback::Refused(refused)) => self
                .settle(procedure, Setback::Failed(unrunnable(&refused), String::new()))
                .await
                .map(Handed::Graded),
            Err(setback) => self.settle(procedure, setback).await.map(Handed::Graded),
        }
    }

    /// Grades stored work in a fresh sandbox.
    #[tracing::instrument(name = "grade", skip_all)]
    pub async fn grade_apart(
        &self,
        procedure: &Procedure,
        artifacts: Option<Digest>,
        work: &StoredTree,
    ) -> Result<Grade, Fault> {
        let environment = procedure.verifier_environment.as_ref();
        let environment =
            environment.ok_or_else(|| Fault::lasting("it is graded only in the agent's own sandbox"))?;
        let wanted = if procedure.is_rewarded() { Wanted::Nothing } else { Wanted::ForGrading };
        let image = self.lab.image(environment, wanted).await?;

        let mut shortage = Shortage::Memory;
        for company in Company::TRIES {
            let room = self.lab.sandboxes.admit_tests(&self.task.environment, company).await;
            let mut sandbox = self.open(&image.fill_in(environment), Purpose::Tests(None)).await?;
            image.enter(&mut sandbox, &self.lab.blobs, work).await?;

            let graded = self.verify(procedure, artifacts, &mut sandbox, &image).await;
            if let Err(Setback::Short(met)) = graded {
                shortage = met;
                continue;
            }
            room.learn_from(&sandbox);
            return match graded {
                Ok(grade) => Ok(grade),
                Err(setback) => self.settle(procedure, setback).await,
            };
        }
        Err(SandboxError::Short(shortage).into())
    }

    /// Runs a stage's verifier in a sandbox of its own.
    async fn verify(
        &self,
        procedure: &Procedure,
        artifacts: Option<Digest>,
        sandbox: &mut Sandbox,
        image: &Image,
    ) -> Result<Grade, Setback> {
        if let Some(artifacts) = artifacts {
            let stored = self.lab.blobs.open_tree([artifacts]).await.map_err(Fault::from)?;
            deliver(sandbox, &procedure.artifacts, &self.lab.blobs, &stored).await?;
        }
        self.run_verifier(procedure, sandbox, image).await
    }

    async fn run_verifier(
        &self,
        procedure: &Procedure,
        sandbox: &mut Sandbox,
        image: &Image,
    ) -> Result<Grade, Setback> {
        let input = VerifierInput {
            lab: self.lab,
            task: self.task,
            script: &procedure.verifier,
            image_has_tests: image.has_tests,
            is_proven: self.trusts_verifier,
        };
        (self.lab.verifier_for)(procedure.grading).verify(&input, sandbox).await
    }

    /// Work that hangs or wrecks its tests has failed. Left ungraded, it would drop out of every rate.
    async fn settle(&self, procedure: &Procedure, setback: Setback) -> Result<Grade, Fault> {
        match setback {
            Setback::Failed(reason, log) => {
                let name = self.task.tests.reward_rule.reward.clone().unwrap_or(Rewards::MAIN.into());
                let rewards = Rewards(procedure.is_rewarded().then_some((name, 0.0)).into_iter().collect());
                reward::grade(
                    &self.lab.blobs,
                    self.task,
                    TestRun { trouble: Some(reason), log, ..TestRun::default() },
                    rewards,
                )
                .await
            }
            Setback::Refused(refused) => Err(Fault::lasting(unrunnable(&refused))),
            Setback::Short(shortage) => Err(SandboxError::Short(shortage).into()),
            Setback::Fault(fault) => Err(fault),
        }
    }
}
