//! How a controller is asked to choose among four contracts, or to draft three.

use async_trait::async_trait;
use loopyard_core::{Fault, Halt, Outcome, QuestionWork, Setting};
use loopyard_models::{Models, written_reply};
use loopyard_runtime::{QuestionRunner, ask_model};
use loopyard_tasks::TaskRuntime;

use crate::questions::{Prompt, drafts_in, letter_in};

/// Asks the questions of the settings `choice` and `draft`.
pub struct ChoiceRunner;

#[async_trait]
impl QuestionRunner for ChoiceRunner {
    fn accepts(&self, setting: Setting) -> bool {
        matches!(setting, Setting::Choice | Setting::Draft)
    }

    async fn ask(
        &self,
        work: &QuestionWork,
        models: &Models,
        runtime: &TaskRuntime,
    ) -> Result<Outcome, Halt> {
        let prompt: Prompt = runtime.blobs.get_json(work.question.input).await.map_err(Fault::from)?;
        let messages = |api| prompt.messages(|text| written_reply(api, text));
        let read = |reply: &str| match work.question.ideal {
            Some(_) => letter_in(reply).map(Some).ok_or_else(|| "it names no candidate".to_owned()),
            None => drafts_in(reply).map(|_| None),
        };
        ask_model(work, prompt.system(), messages, read, models, runtime).await
    }
}
