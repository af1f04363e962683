//! Asks a model one question. It opens no sandbox.

use loopyard_core::{
    Api, Arm, Conversation, ConversationConfig, Ending, Fault, Halt, Letter, Message, Outcome, Question,
    QuestionWork, Record, Reply, Stop, Tree, Verdict,
};
use loopyard_models::{ModelError, Models};
use loopyard_tasks::TaskRuntime;

use crate::Recorder;

/// Sends a system prompt and some messages to an arm's controller, and records the answer.
///
/// `messages` writes them for the model's API. `read` gives the candidate that a reply names, if the question has
/// candidates, or why the reply is not valid.
pub async fn ask_model(
    QuestionWork { question, arm, .. }: &QuestionWork,
    system: String,
    messages: impl FnOnce(Api) -> Vec<Message>,
    read: impl FnOnce(&str) -> Result<Option<Letter>, String>,
    models: &Models,
    runtime: &TaskRuntime,
) -> Result<Outcome, Halt> {
    let model = arm.controller().ok_or_else(|| Fault::permanent("the arm has no controller to ask"))?;
    let config = ConversationConfig {
        role: Arm::CONTROLLER.into(),
        model: model.clone(),
        max_tokens_field: models.max_tokens_field(&model.provider),
        system,
        tools: Vec::new(),
        program: None,
        one_tool_call: false,
    };
    let nothing = runtime.blobs.put_tree(&Tree::default()).await.map_err(Fault::from)?;

    let mut recorder = Recorder::open(runtime, None, Record::new(nothing, question.hash())).await?;
    let conversation = recorder.transcript.0.push_mut(Conversation { config, messages: messages(model.api) });

    let (answer, verdict, ending) =
        match models.call(conversation, arm.limits.time, &mut recorder.record.tally).await {
            Ok(answered) => {
                recorder.record.agent_errors.get_or_insert_default().cut_replies +=
                    u32::from(answered.reply.cut);
                let judged = judge(question, &answered.reply, read(&answered.reply.text));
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

fn judge(
    question: &Question,
    reply: &Reply,
    read: Result<Option<Letter>, String>,
) -> (Option<Letter>, Verdict, Ending) {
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
