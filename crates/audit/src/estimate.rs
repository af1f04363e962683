//! What an audit is likely to cost, from the very requests that it will send where those are known.

use loopyard_core::{AnswerKey, Arm, Fault, Method, Money, Usage};

use crate::{
    Audit, Question, Speaker,
    judge::FINDINGS_A_REQUEST,
    steps::{HIDDEN_SENTENCES, SITUATIONS_A_REQUEST},
};

// Each pair is the low and the high end of what is assumed.

/// Bytes of code and prose a token.
const BYTES_A_TOKEN: [f64; 2] = [4.0, 3.0];

/// Scenarios for each decision point.
const SCENARIOS_A_POINT: [f64; 2] = [0.15, 0.6];

/// The tokens of one scenario with its checks, of one probe, and of one scenario as a tracer reads it.
const SCENARIO_TOKENS: [f64; 2] = [200.0, 400.0];
const PROBE_TOKENS: [f64; 2] = [80.0, 200.0];
const SITUATION_TOKENS: [f64; 2] = [50.0, 100.0];

/// What a model thinks before a long answer and before a one-word answer, in tokens.
const THINKING_TOKENS: [f64; 2] = [0.0, 6000.0];
const PICK_TOKENS: [f64; 2] = [2.0, 200.0];

/// The classifier's instructions and one sentence, and the other tracer's instructions, in tokens.
const TRACER_TOKENS: f64 = 200.0;

/// The low and the high end of an audit's likely work.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    /// Model calls.
    pub calls: [u64; 2],
    /// Their cost at list price, if every model has one.
    pub cost: Option<[Money; 2]>,
}

/// So many like calls, with the tokens of each.
struct Calls {
    speaker: Speaker,
    count: f64,
    input: f64,
    output: f64,
}

/// Estimates an audit, and with a key, its judging. It leaves out an author's earlier conversation.
pub fn estimate(audit: Audit<'_>, key: Option<&AnswerKey>) -> Result<Estimate, Fault> {
    let [low, high] = [calls(audit, key, 0)?, calls(audit, key, 1)?];

    let cost = |calls: &[Calls]| -> Option<Money> {
        let of = |Calls { speaker, count, input, output }: &Calls| {
            let usage = Usage { input: *input as u64, output: *output as u64, ..Usage::default() };
            Some(
                audit.arm.models.get(speaker.role(audit.arm))?.price.as_ref()?.listed(usage)
                    * count.ceil() as u64,
            )
        };
        calls.iter().map(of).sum()
    };
    Ok(Estimate {
        calls: [&low, &high].map(|calls| calls.iter().map(|it| it.count.ceil() as u64).sum()),
        cost: cost(&low).zip(cost(&high)).map(Into::into),
    })
}

fn calls(audit: Audit<'_>, key: Option<&AnswerKey>, end: usize) -> Result<Vec<Calls>, Fault> {
    let (parts, sentences) = (audit.project.parts(), audit.plan.len() as f64);
    let scenarios = (audit.project.points().count() as f64 * SCENARIOS_A_POINT[end]).max(parts.len() as f64);
    let one = |Question { speaker, system, text }: Question, output: f64| Calls {
        speaker,
        count: 1.0,
        input: (system.len() + text.len()) as f64 / BYTES_A_TOKEN[end],
        output: output + THINKING_TOKENS[end],
    };

    let mut calls = Vec::new();
    for part in parts.iter().filter(|_| audit.method != Method::Static) {
        calls.push(one(audit.finding_question(part)?, scenarios / parts.len() as f64 * SCENARIO_TOKENS[end]));
    }

    if parts.is_empty() {
        return Ok(calls);
    }
    let probed = match audit.method {
        Method::Verified => end * audit.plan.len().div_ceil(4),
        method => usize::from(method.is_pipeline()) * audit.plan.len(),
    };
    let probing = audit.probing_questions(&(0..probed).map(|index| (index, "")).collect::<Vec<_>>())?;
    let written = probed as f64 / probing.len() as f64 * PROBE_TOKENS[end];
    calls.extend(probing.into_iter().map(|question| one(question, written)));

    let traced = scenarios + HIDDEN_SENTENCES as f64;
    let tracer = |count, input, output| Calls {
        speaker: Speaker::Tracer,
        count,
        input: input + TRACER_TOKENS,
        output,
    };
    match audit.method {
        Method::Traced => {
            let situations = scenarios.min(SITUATIONS_A_REQUEST as f64) * SITUATION_TOKENS[end];
            let plan = audit.plan.shown(&[]).len() as f64 / BYTES_A_TOKEN[end];
            let requests = (scenarios / SITUATIONS_A_REQUEST as f64).ceil() + 1.0;
            calls.push(tracer(2.0 * requests, plan + situations, situations / 3.0 + THINKING_TOKENS[end]));
        }
        Method::Sighted | Method::Blind => {
            calls.push(tracer(2.0 * traced.ceil() * sentences, SITUATION_TOKENS[end], PICK_TOKENS[end]));
        }
        _ => {}
    }

    if let Some(key) = key.filter(|_| audit.arm.models.contains_key(Arm::JUDGE)) {
        let judging = one(
            audit.judging_question(key, [].into_iter())?,
            scenarios.min(FINDINGS_A_REQUEST as f64) * 10.0,
        );
        calls.push(Calls { count: scenarios / FINDINGS_A_REQUEST as f64, ..judging });
    }
    Ok(calls)
}
