//! Runs a Harbor task's tests, and reads the reward that they leave.

use async_trait::async_trait;
use loopyard_core::{Changes, Fault, Grade, Node, Rewards, Script, TestRun, TestStatus, text};
use loopyard_sandbox::{Command, Sandbox};
use loopyard_tasks::{
    LOG_BYTES, LoadedScript, QUOTED_BYTES, reward,
    script::{lay, remove, succeeds},
    verifier::{
        MAKE_LOG_FOLDERS, TESTS_FOLDER, VERIFIER_FOLDER, Verifier, VerifierError, VerifierInput, exit_status,
        unrunnable,
    },
};

use super::rewards;

/// More than any object of rewards needs, in bytes.
const MAX_REWARD_BYTES: u64 = 64 << 10;

pub(crate) struct RewardVerifier;

#[async_trait]
impl Verifier for RewardVerifier {
    async fn verify(&self, input: &VerifierInput<'_>, sandbox: &mut Sandbox) -> Result<Grade, VerifierError> {
        let &VerifierInput { blobs, task, script: tests, image_has_tests, is_proven } = input;
        let verifier = &tests.script;

        // What an agent planted there goes, unless it cannot be told from what the image has.
        if verifier.files.is_some() && (!image_has_tests || task.stages.len() > 1) {
            remove(sandbox, blobs, TESTS_FOLDER).await??;
        }
        lay(sandbox, blobs, "/logs", |logs| Changes([(logs.clone(), Some(Node::Folder))].into())).await??;
        remove(sandbox, blobs, VERIFIER_FOLDER).await??;
        succeeds(sandbox, &format!("{MAKE_LOG_FOLDERS}; chmod +x {}", verifier.command)).await?;

        // A user that is missing is far more likely the task's mistake than the agent's doing.
        sandbox
            .act_as(verifier.user.as_deref())
            .await?
            .map_err(|refused| Fault::permanent(unrunnable(&refused)))?;

        // Some verifiers read their own output from there.
        let output = format!("{VERIFIER_FOLDER}/test-stdout.txt");
        let command = format!("({}) >{output} 2>&1", verifier.command);
        let redirected =
            LoadedScript { script: Script { command, ..verifier.clone() }, files: tests.files.clone() };
        let exit = redirected.run(sandbox, blobs, 0).await??.exit;
        let show = Command {
            script: &format!("cat {output}"),
            timeout: verifier.timeout,
            keep: LOG_BYTES,
            env: &[],
        };
        let log = sandbox.run(show).await??.text;
        let status = exit_status(exit, verifier, &log)?;

        sandbox.act_as(Some("0")).await??;
        let rewards = match sandbox.read(&format!("{VERIFIER_FOLDER}/reward.json"), MAX_REWARD_BYTES).await? {
            Ok(json) => rewards::from_json(&json),
            Err(_) => match sandbox.read(&format!("{VERIFIER_FOLDER}/reward.txt"), MAX_REWARD_BYTES).await? {
                Ok(text) => rewards::from_text(&text),
                Err(_) => Err(format!("it wrote neither reward.txt nor reward.json in {VERIFIER_FOLDER}")),
            },
        };
        let rewards = rewards.map_err(|flaw| {
            let reason = format!("the verifier left no reward: {flaw}");
            if is_proven {
                return VerifierError::Failed(reason, log.clone());
            }
            Fault::permanent(format!("{reason}\n{}", text::abridge(log.trim(), QUOTED_BYTES)).trim_end())
                .into()
        })?;

        let status_of_all =
            if task.tests.reward_rule.passes(&rewards) { TestStatus::Passed } else { TestStatus::Failed };
        let tests = [(Rewards::MAIN.to_owned(), status_of_all)].into();
        Ok(reward::grade(
            blobs,
            task,
            TestRun { tests, exit_status: Some(status), log, ..TestRun::default() },
            rewards,
        )
        .await?)
    }
}
