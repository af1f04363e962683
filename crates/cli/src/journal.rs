//! Opens the journal that the flags name, to read it or to lead it.

use std::{fs, sync::Arc, time::Duration};

use loopyard_core::{Digest, InputError};
use loopyard_store::{Blobs, Journal, JournalError, RedisJournal, SqliteJournal};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{args::Place, credentials, home::Home};

/// How long a coordinator's mark on a Redis journal outlives it, and how often the mark is renewed.
const MARK_LIFE: Duration = Duration::from_secs(6);
const MARK_RENEWAL: Duration = Duration::from_secs(1);

/// This home's mark on a Redis journal, which keeps a coordinator of another home from deposing ours.
pub(crate) struct Mark {
    journal: Arc<RedisJournal>,
    holder: String,
    renewal: AbortOnDropHandle<()>,
}

pub(crate) async fn to_read(place: &Place, home: &Home, blobs: &Blobs) -> anyhow::Result<Arc<dyn Journal>> {
    Ok(match &place.redis {
        Some(address) => Arc::new(redis(address, place).await?.with_archive(blobs.clone())),
        None => Arc::new(SqliteJournal::open(&home.path.join("journal.sqlite"))?),
    })
}

pub(crate) async fn to_lead(
    place: &Place,
    home: &Home,
    blobs: &Blobs,
) -> anyhow::Result<(Arc<dyn Journal>, Option<Mark>)> {
    let Some(address) = &place.redis else { return Ok((to_read(place, home, blobs).await?, None)) };

    let journal = Arc::new(redis(address, place).await?.with_archive(blobs.clone()));
    for warning in journal.check_durability().await.map_err(InputError::new)? {
        tracing::warn!("{warning}");
    }

    // The home's own lock, or the election, shows that an earlier holder of this name has had its turn.
    let machine = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let holder = place.election.clone().unwrap_or_else(|| format!("{machine}{}", home.path.display()));
    let mark = Mark::make(Arc::clone(&journal), Digest::of(holder).to_string()).await?;
    Ok((journal, Some(mark)))
}

pub(crate) async fn redis(address: &str, place: &Place) -> Result<RedisJournal, InputError> {
    let authorities = credentials::authorities(place.redis_ca_file.as_deref())?;
    RedisJournal::connect_trusting(address, authorities).await.map_err(|error| match error {
        JournalError::Unavailable { ref reason, .. } if reason.contains("certificate") => {
            InputError::new(error).help("Give --redis-ca-file the authority that signed Redis's certificate.")
        }
        JournalError::Unavailable { .. } => InputError::new(error).help(
            "Start Redis, and give --redis as redis://HOST:PORT, or with TLS and a password as rediss://:PASSWORD@HOST:PORT.",
        ),
        other => InputError::new(other),
    })
}

impl Mark {
    async fn make(journal: Arc<RedisJournal>, holder: String) -> anyhow::Result<Self> {
        let deadline = Instant::now() + MARK_LIFE;
        while !journal.occupy(&holder, MARK_LIFE).await? {
            if Instant::now() > deadline {
                let refusal = InputError::new("another coordinator is using this Redis");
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
