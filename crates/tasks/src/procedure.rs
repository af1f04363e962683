//! Opens and grades the stages of a task that brings its own scripts.

use loopyard_core::{
    Changes, Digest, Fault, Grade, Node, Procedure, Rewards, Script, StoredTree, TestRun, TestStatus,
    Verdict, text,
};
use loopyard_sandbox::{
    Command, Company, Exit, Output, Purpose, Refused, Sandbox, SandboxError, Shortage, Workspace,
};

use crate::{
    Site,
    artifacts::{collect, deliver},
    image::{Image, Wanted},
    lab::{LOG_BYTES, QUOTED_BYTES},
    reward,
    script::{lay, remove, succeeds},
    swe_bench::{self, Expectation},
};

/// Where a verifier's files go.
pub(crate) const TESTS_FOLDER: &str = "/tests";

/// Where it leaves its reward and its output.
const VERIFIER_FOLDER: &str = "/logs/verifier";

/// Harbor's tasks may write to these as any user.
const MAKE_LOG_FOLDERS: &str = "mkdir -p /logs/verifier /logs/agent /logs/artifacts && chmod 777 /logs/verifier /logs/agent /logs/artifacts";

/// More than any object of rewards needs, in bytes.
const MAX_REWARD_BYTES: u64 = 64 << 10;

/// What came of handing in a stage's work.
#[derive(Debug)]
pub enum Handed {
    /// It has been graded, and cannot be again.
    Graded(Grade),
    /// It is to be [graded apart](Site::grade_apart), from this tree of artifacts, or with none from its workspace.
    Stored(Option<Digest>),
}

/// Why a verifier gave no grade.
pub(crate) enum Setback {
    /// The work is to blame, and has failed.
    Failed(String, String),
    /// The sandbox would not run it. Who is to blame depends on whose sandbox that is.
    Refused(Refused),
    Short(Shortage),
    Fault(Fault),
}

impl From<SandboxError> for Setback {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Destroyed(_) => Self::Failed(error.to_string(), String::new()),
            SandboxError::Short(shortage) => Self::Short(shortage),
            other => Self::Fault(other.into()),
        }
    }
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Refused> for Setback {
    fn from(refused: Refused) -> Self {
        Self::Refused(refused)
    }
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
        self.conclude(TestRun { trouble: Some(reason), ..TestRun::default() }, Rewards::default()).await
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
                graded = self.reward(&procedure.verifier, sandbox, image).await;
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
        if let Some(expectation) = procedure.expectation {
            return self.resolve(&procedure.verifier, expectation, sandbox).await;
        }
        if let Some(artifacts) = artifacts {
            let stored = self.lab.blobs.open_tree([artifacts]).await.map_err(Fault::from)?;
            deliver(sandbox, &procedure.artifacts, &self.lab.blobs, &stored).await?;
        }
        self.reward(&procedure.verifier, sandbox, image).await
    }

    /// Work that hangs or wrecks its tests has failed. Left ungraded, it would drop out of every rate.
    async fn settle(&self, procedure: &Procedure, setback: Setback) -> Result<Grade, Fault> {
        match setback {
            Setback::Failed(reason, log) => {
                let name = self.task.tests.reward_rule.reward.clone().unwrap_or(Rewards::MAIN.into());
                let rewards = Rewards(procedure.is_rewarded().then_some((name, 0.0)).into_iter().collect());
                self.conclude(TestRun { trouble: Some(reason), log, ..TestRun::default() }, rewards).await
            }
            Setback::Refused(refused) => Err(Fault::lasting(unrunnable(&refused))),
            Setback::Short(shortage) => Err(SandboxError::Short(shortage).into()),
            Setback::Fault(fault) => Err(fault),
        }
    }

    /// Runs a verifier that leaves a reward.
    async fn reward(
        &self,
        verifier: &Script,
        sandbox: &mut Sandbox,
        image: &Image,
    ) -> Result<Grade, Setback> {
        // What an agent planted there goes, unless it cannot be told from what the image has.
        if verifier.files.is_some() && (!image.has_tests || self.task.stages.len() > 1) {
            remove(sandbox, &self.lab.blobs, TESTS_FOLDER).await??;
        }
        lay(sandbox, &self.lab.blobs, "/logs", |logs| Changes([(logs.clone(), Some(Node::Folder))].into()))
            .await??;
        remove(sandbox, &self.lab.blobs, VERIFIER_FOLDER).await??;
        succeeds(sandbox, &format!("{MAKE_LOG_FOLDERS}; chmod +x {}", verifier.command)).await?;

        // A user that is missing is far more likely the task's mistake than the agent's doing.
        sandbox
            .act_as(verifier.user.as_deref())
            .await?
            .map_err(|refused| Fault::lasting(unrunnable(&refused)))?;

        // Some verifiers read their own output from there.
        let output = format!("{VERIFIER_FOLDER}/test-stdout.txt");
        let command = format!("({}) >{output} 2>&1", verifier.command);
        let exit = self
            .lab
            .errand(&Script { command, ..verifier.clone() })
            .await?
            .run(sandbox, &self.lab.blobs, 0)
            .await??
            .exit;
        let show = Command {
            script: &format!("cat {output}"),
            timeout: verifier.timeout,
            keep: LOG_BYTES,
            env: &[],
        };
        let log = sandbox.run(show).await??.text;
        let status = ended(exit, verifier, &log)?;

        sandbox.act_as(Some("0")).await??;
        let rewards = match sandbox.read(&format!("{VERIFIER_FOLDER}/reward.json"), MAX_REWARD_BYTES).await? {
            Ok(json) => reward::from_json(&json),
            Err(_) => match sandbox.read(&format!("{VERIFIER_FOLDER}/reward.txt"), MAX_REWARD_BYTES).await? {
                Ok(text) => reward::from_text(&text),
                Err(_) => Err(format!("it wrote neither reward.txt nor reward.json in {VERIFIER_FOLDER}")),
            },
        };
        let rewards = rewards.map_err(|flaw| {
            let reason = format!("the verifier left no reward: {flaw}");
            if self.trusts_verifier {
                return Setback::Failed(reason, log.clone());
            }
            Fault::lasting(format!("{reason}\n{}", text::abridge(log.trim(), QUOTED_BYTES)).trim_end()).into()
        })?;

        let status_of_all = if self.task.tests.reward_rule.passes(&rewards) {
            TestStatus::Passed
        } else {
            TestStatus::Failed
        };
        let tests = [(Rewards::MAIN.to_owned(), status_of_all)].into();
        Ok(self
            .conclude(TestRun { tests, exit_status: Some(status), log, ..TestRun::default() }, rewards)
            .await?)
    }

    async fn conclude(&self, run: TestRun, rewards: Rewards) -> Result<Grade, Fault> {
        let given = rewards
            .0
            .iter()
            .map(|(name, reward)| format!("{name} = {reward}"))
            .collect::<Vec<_>>()
            .join(", ");
        let passes = run.trouble.is_none() && self.task.tests.reward_rule.passes(&rewards);
        Ok(Grade {
            verdict: Verdict::passed_if(passes),
            passed: passes.into(),
            required: 1,
            reason: run.trouble.clone().or((!passes).then(|| format!("the verifier gave {given}"))),
            not_passed: Vec::new(),
            tampered: Vec::new(),
            run: self.lab.blobs.put_json(&run).await?,
            crashed: run.trouble.is_some(),
            categories: Default::default(),
            rewards,
            set_aside: 0,
            found_flaky: Vec::new(),
        })
    }

    /// Runs SWE-bench's script, and judges its log.
    async fn resolve(
        &self,
        verifier: &Script,
        expectation: Digest,
        sandbox: &mut Sandbox,
    ) -> Result<Grade, Setback> {
        let expectation: Expectation = self.lab.blobs.get_json(expectation).await.map_err(Fault::from)?;
        let Output { exit, text } = self
            .lab
            .errand(verifier)
            .await?
            .run(sandbox, &self.lab.blobs, swe_bench::MAX_LOG_BYTES)
            .await??;
        let log = text::abridge(&text, LOG_BYTES).into_owned();
        let exit_status = Some(ended(exit, verifier, &log)?);

        let judgement = expectation.judge(&text);
        let run = TestRun { exit_status, log, ..judgement.run.clone() };
        Ok(judgement.grade(self.lab.blobs.put_json(&run).await.map_err(Fault::from)?))
    }
}

fn unrunnable(refused: &Refused) -> String {
    format!("the verifier cannot be run: {refused}")
}

fn ended(exit: Exit, verifier: &Script, log: &str) -> Result<i32, Setback> {
    match exit {
        Exit::Status(status) => Ok(status),
        Exit::TimedOut => {
            Err(Setback::Failed(format!("the tests did not end within {:?}", verifier.timeout), log.into()))
        }
        Exit::Interrupted => Err(Fault::passing("the tests were interrupted").into()),
    }
}
