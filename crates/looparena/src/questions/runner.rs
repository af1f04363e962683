//! Asks a controller one question. It opens no sandbox.

use async_trait::async_trait;
use loopyard_core::{
    Arm, Conversation, ConversationConfig, Ending, Fault, Halt, Letter, Message, Model, Outcome, Question,
    QuestionWork, Record, Reply, Stop, Tree, Verdict,
};
use loopyard_models::{ModelError, Models, written_reply};
use loopyard_runtime::{QuestionRunner, Recorder};
use loopyard_tasks::TaskRuntime;

use crate::questions::{Prompt, drafts_in, letter_in};

/// Asks the questions of the settings `choice` and `draft`.
pub struct ChoiceRunner;

#[async_trait]
impl QuestionRunner for ChoiceRunner {
    async fn ask(
        &self,
        work: &QuestionWork,
        models: &Models,
        runtime: &TaskRuntime,
    ) -> Result<Outcome, Halt> {
        ask(&work.question, &work.arm, models, runtime).await
    }
}

async fn ask(
    question: &Question,
    arm: &Arm,
    models: &Models,
    runtime: &TaskRuntime,
) -> Result<Outcome, Halt> {
    let model = arm.controller().ok_or_else(|| Fault::permanent("the arm has no controller to ask"))?;
    let prompt: Prompt = runtime.blobs.get_json(question.input).await.map_err(Fault::from)?;
    let nothing = runtime.blobs.put_tree(&Tree::default()).await.map_err(Fault::from)?;

    let mut recorder = Recorder::open(runtime, None, Record::new(nothing, question.hash())).await?;
    let conversation = recorder.transcript.0.push_mut(conversation(&prompt, model, models));

    let (answer, verdict, ending) =
        match models.call(conversation, arm.limits.time, &mut recorder.record.tally).await {
            Ok(answered) => {
                recorder.record.agent_errors.get_or_insert_default().cut_replies +=
                    u32::from(answered.reply.cut);
                let judged = judge(question, &answered.reply);
                conversation.messages.push(Message::Assistant(answered.reply));
                judged
            }
            Err(ModelError::Filtered(filtered)) => {
                conversation.messages.extend(filtered.answer.map(|answer| Message::Assistant(answer.reply)));
                (None, Verdict::Failed, Ending::new(Stop::Filtered, filtered.reason))
            }
            Err(ModelError::OutOfTime) => (None, Verdict::Failed, Ending::new(Stop::Limit, "time")),
            // The model had no hand in the question's length, so this is no wrong answer.
            Err(ModelError::Overflow(message)) => {
                return Err(Fault::permanent(format!(
                    "the question is too long for `{}`: {message}",
                    model.name()
                ))
                .into());
            }
            Err(ModelError::Halt(halt)) => return Err(halt),
        };

    let record = recorder.save().await?;
    Ok(Outcome { answer, ..Outcome::untested(&recorder.record, verdict, ending, record) })
}

fn conversation(prompt: &Prompt, model: &Model, models: &Models) -> Conversation {
    let config = ConversationConfig {
        role: Arm::CONTROLLER.into(),
        model: model.clone(),
        max_tokens_field: models.max_tokens_field(&model.provider),
        system: prompt.system(),
        tools: Vec::new(),
        program: None,
        one_tool_call: false,
    };
    Conversation { config, messages: prompt.messages(|text| written_reply(model.api, text)) }
}

fn judge(question: &Question, reply: &Reply) -> (Option<Letter>, Verdict, Ending) {
    let read = match question.ideal {
        Some(_) => letter_in(&reply.text).map(Some).ok_or_else(|| "it names no candidate".to_owned()),
        None => drafts_in(&reply.text).map(|_| None),
    };
    match read {
        Ok(answer) => (answer, Verdict::passed_if(answer == question.ideal), Ending::FINISHED),
        Err(flaw) => {
            let cut = if reply.cut { ", and was cut off at the token cap" } else { "" };
            (
                None,
                Verdict::Failed,
                Ending::new(Stop::Violation, format!("the answer is not valid{cut}: {flaw}")),
            )
        }
    }
}
