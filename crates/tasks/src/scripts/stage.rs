//! Opens and grades the stages of a task that brings its own scripts.

use loopyard_core::{Digest, Fault, Grade, Network, Rewards, Stage, StageScripts, StoredTree, TestRun};
use loopyard_sandbox::{Company, Exit, Output, Purpose, Sandbox, SandboxError, Shortage, Workspace};

use crate::{
    PreparedTask, QUOTED_BYTES,
    environment::image::{Image, WorkspaceUse},
    scripts::{
        artifacts::{collect, deliver},
        reward,
        script::{remove, service_of, succeeds},
        verifier::{
            MAKE_LOG_FOLDERS, TESTS_FOLDER, VERIFIER_FOLDER, VerifierError, VerifierInput, unrunnable,
        },
    },
};

/// What came of handing in a stage's work.
#[derive(Debug)]
pub enum CollectedWork {
    /// It has been graded, and cannot be again.
    Graded(Grade),
    /// It is to be [graded apart](PreparedTask::grade_apart), from this tree of artifacts, or with none from its workspace.
    Stored(Option<Digest>),
}

impl PreparedTask<'_> {
    /// Readies an agent's sandbox for a stage, or tells why that failed. `earlier` is that of the stage before.
    pub async fn open_stage(
        &self,
        stage: &Stage,
        earlier: Option<&StageScripts>,
        workspace: &mut Workspace,
    ) -> Result<Result<(), String>, Fault> {
        let Some(scripts) = &stage.scripts else { return Ok(Ok(())) };
        let sandbox = &mut workspace.sandbox;
        for folder in
            earlier.filter(|it| it.is_in_place()).iter().flat_map(|_| [TESTS_FOLDER, VERIFIER_FOLDER])
        {
            if let Err(refused) = remove(sandbox, &self.runtime.blobs, folder).await? {
                return Ok(Err(format!("the last stage's {folder} cannot be removed: {refused}")));
            }
        }
        if scripts.is_rewarded() {
            succeeds(sandbox, MAKE_LOG_FOLDERS).await?;
        }
        sandbox.grant(self.task.environment.usual_network(), false).await?;
        for script in &scripts.opening {
            let (how, said) = match self
                .runtime
                .load_script(script)
                .await?
                .run(sandbox, &self.runtime.blobs, QUOTED_BYTES)
                .await?
            {
                Ok(Output { exit: Exit::Status(0), .. }) => continue,
                Ok(Output { exit: Exit::Status(status), text }) => (format!("exited with {status}"), text),
                Ok(Output { text, .. }) => (format!("did not end within {:?}", script.timeout), text),
                Err(refused) => (format!("cannot start: {refused}"), String::new()),
            };
            let what = if script.retries.is_some() { "health check" } else { "setup" };
            return Ok(Err(format!("the stage's {what} {how}\n{said}").trim_end().to_owned()));
        }
        self.hand_to_agent(stage, sandbox).await.map(Ok)
    }

    /// Gives a sandbox the user and the network that the agent has in a stage.
    pub async fn hand_to_agent(&self, stage: &Stage, sandbox: &mut Sandbox) -> Result<(), Fault> {
        sandbox.set_network(self.task.agent_network(stage));
        let user = stage.scripts.as_ref().and_then(|scripts| scripts.user.as_deref());
        sandbox.act_as(user).await?.map_err(Fault::permanent)
    }

    /// The grade of a stage that could not be opened, so that its verifier never ran.
    pub async fn unopened(&self, reason: String) -> Result<Grade, Fault> {
        reward::grade(
            &self.runtime.blobs,
            self.task,
            TestRun { trouble: Some(reason), ..TestRun::default() },
            Rewards::default(),
        )
        .await
    }

    /// Takes what its verifier needs from the agent's sandbox, or runs the verifier there.
    pub async fn hand_in(
        &self,
        scripts: &StageScripts,
        workspace: &mut Workspace,
    ) -> Result<CollectedWork, Fault> {
        let Some(image) = self.image.as_ref().filter(|_| scripts.is_rewarded()) else {
            return Ok(CollectedWork::Stored(None));
        };
        let sandbox = &mut workspace.sandbox;
        let handed = async {
            sandbox.check_services().await?;
            for script in &scripts.closing {
                let mut service = service_of(sandbox, script.service.as_deref()).await?;
                let place = service.as_deref_mut().unwrap_or(sandbox);
                let ran = self
                    .runtime
                    .load_script(script)
                    .await?
                    .run(place, &self.runtime.blobs, QUOTED_BYTES)
                    .await?;
                if !ran.as_ref().is_ok_and(|output| output.exit == Exit::Status(0)) {
                    tracing::info!(task = self.task.id, "a command that collects artifacts failed: {ran:?}");
                }
            }
            if !scripts.is_in_place() {
                let artifacts = collect(sandbox, &self.runtime.blobs, &scripts.artifacts).await?;
                return Ok(CollectedWork::Stored(Some(
                    self.runtime.blobs.store_tree(&artifacts).await.map_err(Fault::from)?,
                )));
            }

            let mut graded = Err(VerifierError::Short(Shortage::Memory));
            for company in Company::TRIES {
                let room = self.runtime.sandboxes.admit_tests(&self.task.environment, company).await;
                graded = self.verify_in_place(scripts, sandbox, image).await;
                if !matches!(graded, Err(VerifierError::Short(_))) {
                    room.learn_from(sandbox);
                    break;
                }
            }
            graded.map(CollectedWork::Graded)
        };
        match handed.await {
            Ok(handed) => Ok(handed),
            // It had a shell and a working directory before the agent came.
            Err(VerifierError::Refused(refused)) => self
                .grade_error(scripts, VerifierError::Failed(unrunnable(&refused), String::new()))
                .await
                .map(CollectedWork::Graded),
            Err(error) => self.grade_error(scripts, error).await.map(CollectedWork::Graded),
        }
    }

    /// Grades stored work in a fresh sandbox.
    #[tracing::instrument(name = "grade", skip_all)]
    pub async fn grade_apart(
        &self,
        scripts: &StageScripts,
        artifacts: Option<Digest>,
        work: &StoredTree,
    ) -> Result<Grade, Fault> {
        let environment = scripts.verifier_environment.as_ref();
        let environment =
            environment.ok_or_else(|| Fault::permanent("it is graded only in the agent's own sandbox"))?;
        let wanted = if scripts.is_rewarded() { WorkspaceUse::Nothing } else { WorkspaceUse::ForGrading };
        let image = self.runtime.image(environment, wanted).await?;

        let mut shortage = Shortage::Memory;
        for company in Company::TRIES {
            let room = self.runtime.sandboxes.admit_tests(&self.task.environment, company).await;
            let mut sandbox = self.open(&image.fill_in(environment), Purpose::Tests(None)).await?;
            image.start(&mut sandbox, environment, &self.runtime.blobs).await?;
            image.lay(&mut sandbox, &self.runtime.blobs, work).await?;

            let graded = self.verify(scripts, artifacts, &mut sandbox, &image).await;
            if let Err(VerifierError::Short(met)) = graded {
                shortage = met;
                continue;
            }
            room.learn_from(&sandbox);
            return match graded {
                Ok(grade) => Ok(grade),
                Err(error) => self.grade_error(scripts, error).await,
            };
        }
        Err(SandboxError::Short(shortage).into())
    }

    /// Runs a stage's verifier in a sandbox of its own.
    async fn verify(
        &self,
        scripts: &StageScripts,
        artifacts: Option<Digest>,
        sandbox: &mut Sandbox,
        image: &Image,
    ) -> Result<Grade, VerifierError> {
        if let Some(artifacts) = artifacts {
            let stored = self.runtime.blobs.open_tree([artifacts]).await.map_err(Fault::from)?;
            deliver(sandbox, &scripts.artifacts, &self.runtime.blobs, &stored).await?;
        }
        let network = scripts.verifier_environment.as_ref().map_or(Network::Off, |it| it.usual_network());
        self.run_verifier(scripts, network, sandbox, image).await
    }

    /// Runs it in the agent's own.
    async fn verify_in_place(
        &self,
        scripts: &StageScripts,
        sandbox: &mut Sandbox,
        image: &Image,
    ) -> Result<Grade, VerifierError> {
        let environment = &self.task.environment;
        let network = scripts.verifier_network.clone().unwrap_or_else(|| environment.usual_network());
        if !environment.sealed {
            return self.run_verifier(scripts, network, sandbox, image).await;
        }

        self.lend_commits(&self.runtime.load_script(&scripts.verifier).await?, image, sandbox).await?;
        let graded = self.run_verifier(scripts, network, sandbox, image).await?;
        Self::take_back_commits(sandbox).await?;
        Ok(graded)
    }

    async fn run_verifier(
        &self,
        scripts: &StageScripts,
        network: Network,
        sandbox: &mut Sandbox,
        image: &Image,
    ) -> Result<Grade, VerifierError> {
        let judge = self.sandboxes.judge();
        if self.task.needs_judge() && judge.is_none() {
            let reason =
                "its verifier calls a model. Run `reference` and `idle` in a sweep that has a `judge`";
            return Err(Fault::permanent(reason).into());
        }
        let input = VerifierInput {
            blobs: &self.runtime.blobs,
            task: self.task,
            script: &self.runtime.load_script(&scripts.verifier).await?,
            image_has_tests: image.has_tests,
            is_proven: self.trusts_verifier,
        };

        sandbox.grant(network, judge.is_some()).await?;
        let graded = (self.runtime.verifier_for)(scripts.grading).verify(&input, sandbox).await;
        sandbox.end_grant();

        // A verifier that got no answer from its judge, or lost a service, most often gives 0.
        if judge.is_some_and(|judge| judge.has_failed()) {
            return Err(Fault::transient("its judge gave no answer").into());
        }
        sandbox.check_services().await?;
        graded
    }

    /// Work that hangs or wrecks its tests has failed. Left ungraded, it would drop out of every rate.
    async fn grade_error(&self, scripts: &StageScripts, error: VerifierError) -> Result<Grade, Fault> {
        match error {
            VerifierError::Failed(reason, log) => {
                let name = self.task.tests.reward_rule.reward.clone().unwrap_or(Rewards::MAIN.into());
                let rewards = Rewards(scripts.is_rewarded().then_some((name, 0.0)).into_iter().collect());
                reward::grade(
                    &self.runtime.blobs,
                    self.task,
                    TestRun { trouble: Some(reason), log, ..TestRun::default() },
                    rewards,
                )
                .await
            }
            VerifierError::Refused(refused) => Err(Fault::permanent(unrunnable(&refused))),
            VerifierError::Short(shortage) => Err(SandboxError::Short(shortage).into()),
            VerifierError::Fault(fault) => Err(fault),
        }
    }
}
