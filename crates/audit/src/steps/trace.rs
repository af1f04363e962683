//! The step that reads each verified scenario against the plan. It asks twice, with the outcomes swapped.

use std::collections::{BTreeMap, BTreeSet};

use loopyard_core::{Ending, Fault, Finding, Halt, Method, Proof, Stop, text};
use serde::Deserialize;

use super::Steps;
use crate::{
    Audit, Question, Speaker,
    prompts::{self, CLASSIFY, TRACE},
};

/// How many scenarios a tracer that reads the whole plan is given at once.
pub(crate) const SITUATIONS_A_REQUEST: usize = 30;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Pick {
    First,
    Second,
    Neither,
}

/// What one order of the outcomes gave: for each sentence that demands one, whether that is the code's.
type Reading = BTreeMap<usize, bool>;

#[derive(Deserialize)]
struct Traced {
    situations: Vec<Situation>,
}

#[derive(Deserialize)]
struct Situation {
    situation: usize,
    demands: Pick,
    #[serde(default)]
    sentences: Vec<String>,
}

/// How one scenario stands to the plan's sentences, by their indices.
#[derive(Default)]
pub(crate) struct Trace {
    /// Its index among the decisions.
    pub(super) scenario: usize,
    /// Those that demand what the code does, in both orders.
    pub(super) sources: BTreeSet<usize>,
    /// Those that demand the opposite.
    opposed: BTreeSet<usize>,
    /// All that were named, in either order.
    pub(super) cited: BTreeSet<usize>,
    /// Whether some question about it was never answered.
    is_partial: bool,
}

impl Trace {
    fn of(scenario: usize, [straight, swapped]: [Reading; 2], is_partial: bool) -> Self {
        let agreed = |is_the_codes: bool| {
            let alike =
                straight.iter().filter(|(index, it)| **it == is_the_codes && swapped.get(index) == Some(it));
            alike.map(|(index, _)| *index).collect()
        };
        let cited = straight.keys().chain(swapped.keys()).copied().collect();
        Self { scenario, sources: agreed(true), opposed: agreed(false), cited, is_partial }
    }

    fn dropped_answers(&self) -> usize {
        self.cited.len() - self.sources.len() - self.opposed.len()
    }
}

impl Pick {
    /// The last of the three words in a reply, which may have thought aloud first.
    fn of(reply: &str) -> Option<Self> {
        reply.to_lowercase().split(|it: char| !it.is_alphabetic()).rev().find_map(|word| match word {
            "first" => Some(Self::First),
            "second" => Some(Self::Second),
            "neither" => Some(Self::Neither),
            _ => None,
        })
    }

    fn is_the_codes(self, is_swapped: bool) -> Option<bool> {
        (self != Self::Neither).then_some((self == Self::First) != is_swapped)
    }
}

fn situation(Finding { given, when, then, opposite, .. }: &Finding, is_swapped: bool) -> String {
    let (first, second) = if is_swapped { (opposite, then) } else { (then, opposite) };
    format!("Given: {given}\nWhen: {when}\nFirst outcome: {first}\nSecond outcome: {second}")
}

impl Audit<'_> {
    fn pair_question(
        &self,
        sentence: usize,
        scenario: &Finding,
        is_swapped: bool,
    ) -> Result<Question, Fault> {
        let sentence = &self.plan.sentences[sentence];
        let context = if sentence.context.is_empty() {
            String::new()
        } else {
            format!("Under: {}\n", sentence.context)
        };
        Ok(Question {
            speaker: Speaker::Tracer,
            system: prompts::joined(self.arm, &[CLASSIFY])?,
            text: format!("{context}Sentence: {}\n\n{}", sentence.text, situation(scenario, is_swapped)),
        })
    }
}

impl Steps<'_> {
    /// Traces every verified scenario to the sentences at some indices.
    pub(crate) async fn trace(&mut self, sentences: &[usize]) -> Result<Vec<Trace>, Halt> {
        let decisions = &self.findings.decisions;
        let verified: Vec<_> =
            (0..decisions.len()).filter(|index| decisions[*index].status.stands()).collect();
        let traces = self.trace_without(&verified, sentences, &[]).await?;

        let dropped: usize = traces.iter().map(Trace::dropped_answers).sum();
        if dropped > 0 {
            let cited: usize = traces.iter().map(|trace| trace.cited.len()).sum();
            self.note(format!(
                "Of the tracer's {} that a sentence demands an outcome, {dropped} changed when the outcomes were swapped, and were dropped.",
                text::count(cited, "answer")
            ));
        }
        let sourced = traces.iter().filter(|trace| !trace.sources.is_empty()).count();
        self.context.end_step("trace", format!("{sourced} of {} are in the plan", traces.len())).await?;
        Ok(traces)
    }

    pub(super) async fn trace_without(
        &mut self,
        scenarios: &[usize],
        sentences: &[usize],
        hidden: &[usize],
    ) -> Result<Vec<Trace>, Halt> {
        let mut traces = Vec::new();
        if self.audit.method == Method::Traced {
            for some in scenarios.chunks(SITUATIONS_A_REQUEST) {
                traces.extend(self.trace_at_once(some, sentences, hidden).await?);
            }
            return Ok(traces);
        }

        let shown: Vec<_> = sentences.iter().copied().filter(|index| !hidden.contains(index)).collect();
        for scenario in scenarios {
            traces.push(self.trace_by_pairs(*scenario, &shown).await?);
        }
        Ok(traces)
    }

    /// The classifier sees one sentence at a time, so it can read no intent into the plan as a whole.
    async fn trace_by_pairs(&mut self, scenario: usize, sentences: &[usize]) -> Result<Trace, Halt> {
        let pairs: Vec<_> = sentences.iter().flat_map(|index| [(*index, false), (*index, true)]).collect();
        let finding = &self.findings.decisions[scenario];
        let questions =
            pairs.iter().map(|(index, is_swapped)| self.audit.pair_question(*index, finding, *is_swapped));

        let flaw =
            |reply: &str| Pick::of(reply).is_none().then(|| "it is not first, second or neither".into());
        let replies = self.context.ask(questions.collect::<Result<_, _>>()?, &flaw).await?;

        let (mut readings, mut is_partial) = ([Reading::new(), Reading::new()], false);
        for ((sentence, is_swapped), reply) in pairs.into_iter().zip(replies) {
            let unreadable = || Ending::new(Stop::Violation, "the reply names no outcome");
            match reply.and_then(|reply| Pick::of(&reply).ok_or_else(unreadable)) {
                Ok(pick) => readings[usize::from(is_swapped)]
                    .extend(pick.is_the_codes(is_swapped).map(|it| (sentence, it))),
                Err(why) => {
                    is_partial = true;
                    self.cut_short(why, "some of the tracing");
                }
            }
        }
        Ok(Trace::of(scenario, readings, is_partial))
    }

    async fn trace_at_once(
        &mut self,
        scenarios: &[usize],
        sentences: &[usize],
        hidden: &[usize],
    ) -> Result<Vec<Trace>, Halt> {
        let (plan, system) = (self.audit.plan, prompts::joined(self.audit.arm, &[TRACE])?);
        let question = |is_swapped| {
            let listed = (1..).zip(scenarios).map(|(number, scenario)| {
                format!(
                    "\n\nSituation {number}\n{}",
                    situation(&self.findings.decisions[*scenario], is_swapped)
                )
            });
            Question {
                speaker: Speaker::Tracer,
                system: system.clone(),
                text: plan.shown(hidden) + &listed.collect::<String>(),
            }
        };
        let questions = [false, true].map(question).into();
        let omission = |Traced { situations }: &Traced| {
            let lacking =
                (1..=scenarios.len()).find(|number| situations.iter().all(|it| it.situation != *number));
            lacking.map(|number| format!("it has no entry for situation {number}"))
        };
        let replies = self.ask_for_all(questions, &omission, "some of the tracing").await?;

        let mut readings = vec![[None, None]; scenarios.len()];
        for (is_swapped, reply) in [false, true].into_iter().zip(replies) {
            for answer in reply.into_iter().flat_map(|it| it.situations) {
                let cited = answer
                    .sentences
                    .iter()
                    .filter_map(|id| plan.find(id))
                    .filter(|it| sentences.contains(it));
                let reading =
                    cited.filter_map(|index| Some((index, answer.demands.is_the_codes(is_swapped)?)));
                if let Some(orders) =
                    answer.situation.checked_sub(1).and_then(|index| readings.get_mut(index))
                {
                    orders[usize::from(is_swapped)] = Some(reading.collect::<Reading>());
                }
            }
        }

        let trace = |(scenario, orders): (&usize, [Option<Reading>; 2])| {
            let is_partial = orders.contains(&None);
            Trace::of(*scenario, orders.map(Option::unwrap_or_default), is_partial)
        };
        Ok(scenarios.iter().zip(readings).map(trace).collect())
    }

    /// Leaves among the decisions only what no sentence demands.
    pub(crate) fn keep_unsourced(&mut self, traces: Vec<Trace>) {
        for Trace { scenario, sources, opposed, is_partial, .. } in traces.into_iter().rev() {
            let mut opposed = opposed.iter().map(|index| &self.audit.plan.sentences[*index]);
            let first_opposed = opposed.clone().next();
            // A scenario that shows a dropped requirement is that requirement, and no decision besides.
            let is_dropped =
                opposed.any(|sentence| self.findings.dropped.iter().any(|it| it.id == sentence.id));

            if !sources.is_empty() || is_dropped {
                self.sourced.push(self.findings.decisions.remove(scenario));
                continue;
            }
            let finding = &mut self.findings.decisions[scenario];
            finding.contradicts = first_opposed.map(|sentence| sentence.text.clone());
            if is_partial {
                finding.status = Proof::Unproved;
                finding.evidence = Some(
                    "It is true of the code, and the tracer did not say whether the plan demands it.".into(),
                );
            }
        }
    }
}
