//! Keeps a trial's record, and stores only what is new in it.

use loopyard_core::{
    Arm, Conversation, Digest, Fault, LiveTurn, Message, Origin, Record, Reply, StageRecord, StoredChanges,
    StoredConversation, StoredTree, Transcript,
};
use loopyard_models::{Models, written_reply};
use loopyard_tasks::TaskRuntime;
use loopyard_time::Stopwatch;

/// A trial's record and transcript.
pub struct Recorder<'a> {
    runtime: &'a TaskRuntime,
    /// The record.
    pub record: Record,
    /// Every conversation so far.
    pub transcript: Transcript,
    /// How many of each conversation's messages are stored.
    stored: Vec<usize>,
    /// How many of each conversation's messages there were when its turns were last asked for.
    shown: Vec<usize>,
    /// How many of the first conversations' headings are stored as they now are.
    configs_stored: usize,
    /// Started when the record was last stored, or read.
    pub saved_at: Stopwatch,
}

impl<'a> Recorder<'a> {
    /// Goes on from a stored record, or else from a blank one.
    pub async fn open(
        runtime: &'a TaskRuntime,
        stored: Option<Digest>,
        blank: Record,
    ) -> Result<Self, Fault> {
        let record = match stored {
            Some(digest) => runtime.blobs.get_record(digest).await?,
            None => blank,
        };
        let transcript = runtime.blobs.get_transcript(&record).await?;
        let stored = transcript.0.iter().map(|conversation| conversation.messages.len()).collect();
        Ok(Self {
            runtime,
            configs_stored: transcript.0.len(),
            record,
            transcript,
            stored,
            shown: Vec::new(),
            saved_at: Stopwatch::start(),
        })
    }

    /// Makes another trial's control point the start of this one, under this arm's models.
    pub(crate) fn branch(&mut self, origin: &Origin, arm: &Arm, models: &Models) -> Result<(), Fault> {
        for (role, model) in &arm.models {
            let Some(index) = self.transcript.latest(role) else { continue };
            let Conversation { config, messages } = &mut self.transcript.0[index];

            // One model's own items, such as signed thinking, are refused by another.
            if role == Arm::CONTROLLER && (config.model.name(), config.model.api) != (model.name(), model.api)
            {
                for message in messages.iter_mut() {
                    if let Message::Assistant(reply) = message {
                        *reply = Reply { usage: reply.usage, ..written_reply(model.api, &reply.text) };
                    }
                }
                self.record.conversations[index].chunks.clear();
                self.stored[index] = 0;
            }
            (config.model, config.max_tokens_field) =
                (model.clone(), models.max_tokens_field(&model.provider));
            self.configs_stored = self.configs_stored.min(index);
        }

        if let Some(contract) = &origin.contract {
            let index = self.transcript.latest(Arm::CONTROLLER);
            let index = index.ok_or_else(|| Fault::permanent("the control point has no controller"))?;
            let Conversation { config, messages } = &mut self.transcript.0[index];
            messages.push(Message::Assistant(written_reply(config.model.api, contract)));
        }
        for (stored, conversation) in self.record.conversations.iter_mut().zip(&self.transcript.0) {
            stored.inherited = conversation.messages.len();
        }
        self.record.control_point = Some(origin.point.record);
        Ok(())
    }

    /// Throws away all the work so far. What it cost stays billed. This worker's image may give another start.
    pub fn start_again(&mut self, start: Digest, restarts: u32) {
        self.record = Record { restarted: true, restarts, ..Record::new(start, self.record.graded_by) };
        self.transcript = Transcript::default();
        self.stored.clear();
        self.shown.clear();
        self.configs_stored = 0;
    }

    /// The latest turns of the last conversation that has grown since this was last called, if it has any.
    pub(crate) fn fresh_turns(&mut self) -> Option<Vec<LiveTurn>> {
        let lengths = self.transcript.0.iter().map(|conversation| conversation.messages.len()).collect();
        let before = std::mem::replace(&mut self.shown, lengths);
        let grown = (0..self.shown.len()).rev().filter(|index| before.get(*index) != self.shown.get(*index));
        grown.map(|index| self.transcript.latest_turns(index)).find(|turns| !turns.is_empty())
    }

    /// The record of a stage that has begun.
    pub fn stage(&mut self, index: usize) -> &mut StageRecord {
        &mut self.record.stages[index]
    }

    /// Adds a snapshot to a stage.
    pub async fn add_layer(&mut self, index: usize, layer: &StoredChanges) -> Result<(), Fault> {
        if !layer.0.is_empty() {
            let digest = self.runtime.blobs.store_layer(layer).await?;
            self.stage(index).layers.push(digest);
        }
        Ok(())
    }

    /// The workspace as so many stages left it, from the stored bytes.
    pub async fn tree_after(&self, stages: usize) -> Result<StoredTree, Fault> {
        self.tree_within(stages, 0).await
    }

    /// The workspace with only so many of the layers of the stage at this index.
    pub async fn tree_within(&self, index: usize, layers: usize) -> Result<StoredTree, Fault> {
        let earlier: usize = self.record.stages[..index].iter().map(|stage| stage.layers.len()).sum();
        let mut tree = StoredTree::clone(&*self.runtime.tree(self.record.start).await?);
        for layer in self.record.layers().skip(1).take(earlier + layers).collect::<Vec<_>>() {
            tree.apply(&self.runtime.blobs.open_layer(layer).await?);
        }
        Ok(tree)
    }

    /// Stores the messages that are new, and then the record.
    pub async fn save(&mut self) -> Result<Digest, Fault> {
        let blobs = &self.runtime.blobs;
        for (index, conversation) in self.transcript.0.iter().enumerate() {
            if index >= self.configs_stored {
                let config = blobs.put_json(&conversation.config).await?;
                match self.record.conversations.get_mut(index) {
                    Some(stored) => stored.config = config,
                    None => self.record.conversations.push(StoredConversation::new(config)),
                }
                self.stored.resize(self.record.conversations.len(), 0);
                self.configs_stored = index + 1;
            }
            if let new @ [_, ..] = &conversation.messages[self.stored[index]..] {
                self.record.conversations[index].chunks.push(blobs.put_json(new).await?);
                self.stored[index] = conversation.messages.len();
            }
        }

        self.record.elapsed += std::mem::replace(&mut self.saved_at, Stopwatch::start()).elapsed();
        Ok(blobs.put_json(&self.record).await?)
    }
}
