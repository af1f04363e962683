//! Opens the journal that the flags name, to read it or to lead it.

use std::{fs, sync::Arc, time::Duration};

use loopyard_core::{Digest, Refusal};
use loopyard_store::{Journal, JournalError, RedisJournal, SqliteJournal};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{args::Place, home::Home};

/// How long a coordinator's mark on a Redis journal outlives it, and how often the mark is renewed.
const MARK_LIFE: Duration = Duration::from_secs(6);
const MARK_RENEWAL: Duration = Duration::from_secs(1);

/// This home's mark on a Redis journal, which keeps a coordinator of another home from deposing ours.
pub(crate) struct Mark {
    journal: Arc<RedisJournal>,
    holder: String,
    renewal: AbortOnDropHandle<()>,
}

pub(crate) async fn to_read(place: &Place, home: &Home) -> anyhow::Result<Arc<dyn Journal>> {
    Ok(match &place.redis {
        Some(address) => Arc::new(redis(address).await?),
        None => Arc::new(SqliteJournal::open(&home.path.join("journal.sqlite"))?),
    })
}

pub(crate) async fn to_lead(place: &Place, home: &Home) -> anyhow::Result<(Arc<dyn Journal>, Option<Mark>)> {
    let Some(address) = &place.redis else { return Ok((to_read(place, home).await?, None)) };

    let journal = Arc::new(redis(address).await?);
    for warning in journal.check_durability().await.map_err(Refusal::new)? {
        tracing::warn!("{warning}");
    }
    let mark = Mark::make(Arc::clone(&journal), home).await?;
    Ok((journal, Some(mark)))
}

pub(crate) async fn redis(address: &str) -> Result<RedisJournal, Refusal> {
    RedisJournal::connect(address).await.map_err(|error| match error {
        JournalError::Unavailable { .. } => {
            Refusal::new(error).help("Start Redis, and give --redis as redis://HOST:PORT.")
        }
        other => Refusal::new(other),
    })
}

impl Mark {
    async fn make(journal: Arc<RedisJournal>, home: &Home) -> anyhow::Result<Self> {
        // The home's own lock shows that an earlier holder of this name is gone.
        let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let holder = Digest::of(format!("{machine}{}", home.path.display())).to_string();

        let deadline = Instant::now() + MARK_LIFE;
        while !journal.occupy(&holder, MARK_LIFE).await? {
            if Instant::now() > deadline {
                let refusal = Refusal::new("another coordinator is using this Redis");
                return Err(refusal
                    .help("Reach it with --server, or use another database, as in redis://HOST:PORT/1.")
                    .into());
            }
            sleep(MARK_RENEWAL).await;
        }

        let renewal = AbortOnDropHandle::new(tokio::spawn(renew(Arc::clone(&journal), holder.clone())));
        Ok(Self { journal, holder, renewal })
    }

    pub(crate) async fn lift(self) {
        drop(self.renewal);
        if let Err(error) = self.journal.occupy(&self.holder, Duration::ZERO).await {
            tracing::debug!("the mark is left to expire: {error}");
        }
    }
}

async fn renew(journal: Arc<RedisJournal>, holder: String) {
    loop {
        sleep(MARK_RENEWAL).await;
        if let Err(error) = journal.occupy(&holder, MARK_LIFE).await {
            tracing::debug!("cannot renew the mark: {error}");
        }
    }
}
