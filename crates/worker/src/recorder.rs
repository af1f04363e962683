//! Keeps a trial's record, and stores only what is new in it.

use loopyard_core::{Changes, Digest, Fault, Record, StageRecord, StoredConversation, Transcript, Tree};
use loopyard_tasks::Lab;
use tokio::time::Instant;

pub(crate) struct Recorder<'a> {
    lab: &'a Lab,
    pub(crate) record: Record,
    pub(crate) transcript: Transcript,
    /// How many of each conversation's messages are stored.
    stored: Vec<usize>,
    /// When the record was last stored, or read.
    pub(crate) saved_at: Instant,
}

impl<'a> Recorder<'a> {
    /// Goes on from a stored record, or else from a blank one.
    pub(crate) async fn open(lab: &'a Lab, stored: Option<Digest>, blank: Record) -> Result<Self, Fault> {
        let record = match stored {
            Some(digest) => lab.blobs.get_record(digest).await?,
            None => blank,
        };
        let transcript = lab.blobs.get_transcript(&record).await?;
        let stored = transcript.0.iter().map(|conversation| conversation.messages.len()).collect();
        Ok(Self { lab, record, transcript, stored, saved_at: Instant::now() })
    }

    /// Throws away all the work so far. What it cost stays billed.
    pub(crate) fn start_again(&mut self, restarts: u32) {
        self.record =
            Record { restarted: true, restarts, ..Record::new(self.record.start, self.record.graded_by) };
        self.transcript = Transcript::default();
        self.stored.clear();
    }

    pub(crate) fn stage(&mut self, index: usize) -> &mut StageRecord {
        &mut self.record.stages[index]
    }

    /// Adds a snapshot to a stage.
    pub(crate) async fn add_layer(&mut self, index: usize, layer: &Changes) -> Result<(), Fault> {
        if !layer.0.is_empty() {
            let digest = self.lab.blobs.put_layer(layer).await?;
            self.stage(index).layers.push(digest);
        }
        Ok(())
    }

    /// The workspace as so many stages left it, from the stored bytes.
    pub(crate) async fn tree_after(&self, stages: usize) -> Result<Tree, Fault> {
        let mut tree = Tree::clone(&*self.lab.tree(self.record.start).await?);
        for stage in &self.record.stages[..stages] {
            for layer in &stage.layers {
                tree.apply(&self.lab.blobs.get_layer(*layer).await?);
            }
        }
        Ok(tree)
    }

    /// Stores the messages that are new, and then the record.
    pub(crate) async fn save(&mut self) -> Result<Digest, Fault> {
        let blobs = &self.lab.blobs;
        for (index, conversation) in self.transcript.0.iter().enumerate() {
            if index == self.stored.len() {
                self.record
                    .conversations
                    .push(StoredConversation::new(blobs.put_json(&conversation.heading).await?));
                self.stored.push(0);
            }
            if let new @ [_, ..] = &conversation.messages[self.stored[index]..] {
                self.record.conversations[index].chunks.push(blobs.put_json(new).await?);
                self.stored[index] = conversation.messages.len();
            }
        }

        self.record.elapsed += std::mem::replace(&mut self.saved_at, Instant::now()).elapsed();
        Ok(blobs.put_json(&self.record).await?)
    }
}
