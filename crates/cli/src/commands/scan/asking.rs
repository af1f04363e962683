//! Has a model read transcripts, in a sweep of its own. So the calls run on workers, under a budget, and none is bought twice.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_api::TrialFilter;
use loopyard_core::{
    Arm, InputError, Limits, Message, Model, Money, Plan, Question, Row, Setting, Suspicion, SweepStatus,
    text,
};
use loopyard_runtime::loops::SOLO;
use loopyard_scan::model::{Checked, Excerpt};

use super::scanned::{Scanned, arm_of, id_of, stored_work};
use crate::{args::Place, drive, home::Home, recording::Recording, terminal::say};

/// How much of the user's question tells its findings from another question's, in bytes.
const QUESTION_BYTES: usize = 400;

pub(super) async fn ask(
    place: &Place,
    recording: &Recording,
    rows: &[Row],
    model: &str,
    question: Option<&str>,
    budget: Option<Money>,
) -> anyhow::Result<Scanned> {
    let (_, model) = recording.model("model", model)?;
    if budget.is_some() && model.price.is_none() {
        return Err(InputError::new(format!(
            "`{}` has no price, so no limit on spending could hold",
            model.name()
        ))
        .into());
    }
    if question.is_some_and(|question| question.trim().is_empty()) {
        return Err(InputError::new("--ask needs a question").into());
    }
    let blobs = Home::open(place)?.loader()?.blobs;

    let mut plan = plan_of_scan(&recording.plan, &model);
    for row in rows {
        let Some((arm, (_, transcript))) =
            arm_of(&recording.plan, row).zip(stored_work(&recording.reader, row).await?)
        else {
            continue;
        };
        for (part, excerpt) in Excerpt::all(&transcript, arm, &model, question).iter().enumerate() {
            let (id, input) = (format!("{}/{}", id_of(row), part + 1), blobs.put_json(excerpt).await?);
            plan.questions.push(Question { id, input, ideal: None, shortcuts: BTreeMap::new() });
        }
    }
    if plan.questions.is_empty() {
        return Err(InputError::new("no graded trial of this sweep has a transcript to read").into());
    }

    let questions = plan.questions.clone();
    let (driver, started) = recording.launch(place, plan, blobs, budget)?.start(place).await?;
    let status = driver.see_through(started, async |_, status| Ok(status)).await?;
    let by = question.map_or(model.name(), |question| {
        format!("{}: {}", model.name(), text::shorten(question, QUESTION_BYTES))
    });
    collect(recording, &status, &questions, by, place.server.is_none()).await
}

/// The scanner is asked as a controller is, in an arm that runs no task.
fn plan_of_scan(source: &Plan, model: &Model) -> Plan {
    let arm = Arm {
        name: model.name(),
        loop_name: SOLO.name.into(),
        loop_version: SOLO.version,
        models: BTreeMap::from([(Arm::CONTROLLER.into(), model.clone())]),
        prompts: BTreeMap::new(),
        options: Default::default(),
        limits: Limits::default(),
        keys: BTreeMap::new(),
        program: None,
        patches: None,
        additions: None,
        loop_file: None,
    };
    let name = format!("{}-scan", text::shorten(&source.name, Plan::MAX_NAME_BYTES - 10));
    Plan {
        reuse: vec![name.clone()],
        name,
        settings: vec![Setting::Scan],
        arms: vec![arm],
        ..source.emptied()
    }
}

/// A trial counts as scanned only if each of its parts has an answer that can be read.
async fn collect(
    Recording { reader, .. }: &Recording,
    status: &SweepStatus,
    questions: &[Question],
    by: String,
    is_embedded: bool,
) -> anyhow::Result<Scanned> {
    let inputs: BTreeMap<_, _> = questions.iter().map(|question| (&question.id, question.input)).collect();
    let (mut found, mut unread, mut unfounded) =
        (BTreeMap::<String, Vec<Suspicion>>::new(), BTreeSet::new(), 0);

    for row in reader.client.trials(&status.id.to_string(), TrialFilter::default()).await? {
        let trial = row.task.split('/').next().unwrap_or_default().to_owned();
        let reply = stored_work(reader, &row)
            .await?
            .and_then(|(_, mut transcript)| transcript.0.pop()?.messages.pop());
        let (Some(Message::Assistant(reply)), Some(input), Some(true)) =
            (reply, inputs.get(&row.task), row.success)
        else {
            unread.insert(trial);
            continue;
        };
        let excerpt: Excerpt = reader.blobs.get_json(*input).await?;
        let checked: Checked = excerpt.check(&reply.text, &by).map_err(anyhow::Error::msg)?;
        unfounded += checked.unfounded;
        found.entry(trial).or_default().extend(checked.suspicions);
    }
    found.retain(|trial, _| !unread.contains(trial));
    for suspicions in found.values_mut() {
        suspicions.sort_by_key(|it| it.turn);
        suspicions.truncate(Suspicion::MAX_COUNT);
    }

    say(format!("The scan was billed {}.", status.spending()));
    if unfounded > 0 {
        say(format!(
            "It dropped {} whose quote is not in the turn that it cites.",
            text::count(unfounded, "finding")
        ));
    }
    if status.lacking() > 0 {
        drive::explain_gap(status, is_embedded);
    }
    if !unread.is_empty() {
        say(format!(
            "It has no usable answer for {}. `loopyard trials {}` shows why.",
            text::count(unread.len(), "trial"),
            status.id
        ));
    }
    Ok(Scanned { by: Some(by), found, is_incomplete: !unread.is_empty() })
}
