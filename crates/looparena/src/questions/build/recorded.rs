//! Control points of recorded trials: which are tried, and what was said at each.

use std::collections::BTreeMap;

use loopyard_core::{Arm, ControlPoint, Digest, Message, Question, Transcript};
use loopyard_store::{BlobError, Blobs};
use serde_json::json;

use crate::{Contract, questions::Prompt};

/// A control point, with its packet and the contract that was given there.
#[derive(Debug, Clone)]
pub(super) struct Recorded {
    /// The control point.
    pub(super) point: ControlPoint,
    /// The name of the stage that it is in.
    pub(super) stage: String,
    /// The evidence packet.
    pub(super) packet: String,
    /// The contract. It is one candidate, and not the presumed answer.
    pub(super) contract: Contract,
    /// The `PROVIDER/ID` of the controller that gave it.
    pub(super) controller: String,
}

/// A seeded sample of control points. Each task has one drawn before any has two, so that long trials
/// do not fill it, and a larger sample holds a smaller one.
pub(super) fn sample(mut points: Vec<(&str, ControlPoint)>, size: usize, seed: u64) -> Vec<ControlPoint> {
    points.sort_by_cached_key(|(_, point)| Digest::of_json(json!([seed, point.trial.index, point.round])));

    let (mut drawn, mut passes) = (BTreeMap::<&str, usize>::new(), Vec::new());
    for (task, point) in points {
        let pass = drawn.entry(task).or_default();
        *pass += 1;
        passes.push((*pass, point));
    }
    passes.sort_by_key(|(pass, _)| *pass);
    passes.into_iter().take(size).map(|(_, point)| point).collect()
}

impl Recorded {
    /// Reads a control point from the transcript at the end of its round, or says why it has no contract.
    pub(super) fn read(point: ControlPoint, stage: &str, transcript: &Transcript) -> Result<Self, String> {
        let conversation = transcript.latest(Arm::CONTROLLER).map(|index| &transcript.0[index]);
        let Some((config, [.., Message::User(packet), Message::Assistant(reply)])) =
            conversation.map(|it| (&it.config, it.messages.as_slice()))
        else {
            return Err("the controller did not answer".into());
        };
        let contract = Contract::parse(&reply.text)?;
        Ok(Self {
            point,
            stage: stage.into(),
            packet: packet.clone(),
            contract,
            controller: config.model.name(),
        })
    }

    /// The id of its question.
    pub(super) fn id(&self) -> String {
        format!("{}-r{}", self.point.trial, self.point.round)
    }

    /// Stores the request for three more contracts. The drafter sees no more than the controller had.
    pub(super) async fn request_drafts(&self, blobs: &Blobs) -> Result<Question, BlobError> {
        let request =
            format!("# Packet\n\n{}\n\n# Recorded contract\n\n{}", self.packet, self.contract.to_json());
        let input = blobs.put_json(&Prompt::new(include_str!("drafter.md"), request)).await?;
        Ok(Question { id: self.id(), input, ideal: None, shortcuts: BTreeMap::new() })
    }
}
