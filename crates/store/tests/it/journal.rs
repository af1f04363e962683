//! What holds of every journal, and what is each one's own.

use std::time::Duration;

use loopyard_core::SweepId;
use loopyard_store::{
    Blobs, Entry, Journal, JournalError, ObjectBlobs, RedisJournal, Snapshot,
    SnapshotKind::{Report, State},
    SqliteJournal, Stream,
};
use loopyard_testkit::{Folder, RedisServer};
use redis::Commands;

macro_rules! in_each_journal {
    ($($case:ident),* $(,)?) => {
        mod in_sqlite {
            $(#[tokio::test]
            async fn $case() {
                let folder = super::Folder::with(&[]);
                super::$case(&super::SqliteJournal::open(&folder.join("journal")).unwrap()).await;
            })*
        }

        mod in_redis {
            $(#[tokio::test]
            async fn $case() {
                let server = super::RedisServer::start(&[]);
                super::$case(&super::RedisJournal::connect(&server.url()).await.unwrap()).await;
            })*
        }
    };
}

in_each_journal!(
    entries_are_read_back_in_order_from_any_cursor,
    a_repeated_append_adds_nothing,
    an_append_at_the_wrong_length_is_refused_whole,
    a_deposed_leader_is_fenced,
    a_snapshot_replaces_the_one_before,
);

fn sweep() -> Stream {
    Stream::Sweep(SweepId::from_bytes([1; 6]))
}

fn batch(payloads: &[&[u8]]) -> Vec<Entry> {
    payloads
        .iter()
        .map(|payload| Entry { payload: payload.to_vec().into(), fields: vec![("kind", "round".into())] })
        .collect()
}

async fn read(journal: &dyn Journal, after: u64, limit: usize) -> Vec<(u64, Vec<u8>)> {
    let entries = journal.read(sweep(), after, limit).await.unwrap();
    entries.into_iter().map(|entry| (entry.sequence, entry.payload.into())).collect()
}

async fn entries_are_read_back_in_order_from_any_cursor(journal: &dyn Journal) {
    let epoch = journal.lead().await.unwrap();
    journal.append(sweep(), epoch, 0, &batch(&[b"a", b"\0\xff"])).await.unwrap();
    journal.append(Stream::Control, epoch, 0, &batch(&[b"elsewhere"])).await.unwrap();
    journal.append(sweep(), epoch, 2, &batch(&[&b""[..]; 5000])).await.unwrap();

    assert_eq!(read(journal, 0, 3).await, [(1, b"a".into()), (2, b"\0\xff".into()), (3, vec![])]);
    assert_eq!(read(journal, 5001, 9).await, [(5002, vec![])]);
    assert_eq!(read(journal, 5002, 9).await, []);
}

async fn a_repeated_append_adds_nothing(journal: &dyn Journal) {
    let epoch = journal.lead().await.unwrap();
    for _ in 0..2 {
        journal.append(sweep(), epoch, 0, &batch(&[b"once"])).await.unwrap();
    }

    assert_eq!(read(journal, 0, 9).await, [(1, b"once".into())]);
}

async fn an_append_at_the_wrong_length_is_refused_whole(journal: &dyn Journal) {
    let epoch = journal.lead().await.unwrap();
    journal.append(sweep(), epoch, 0, &batch(&[b"a"])).await.unwrap();

    for length in [0, 2] {
        let refused = journal.append(sweep(), epoch, length, &batch(&[b"b", b"c"])).await;
        assert!(matches!(refused, Err(JournalError::Diverged { found: 1, .. })), "{refused:?}");
    }
    assert_eq!(read(journal, 0, 9).await.len(), 1);
}

async fn a_deposed_leader_is_fenced(journal: &dyn Journal) {
    let old = journal.lead().await.unwrap();
    journal.append(sweep(), old, 0, &batch(&[b"old"])).await.unwrap();

    let new = journal.lead().await.unwrap();
    journal.claim(sweep(), new).await.unwrap();

    for (stream, length) in [(sweep(), 1), (Stream::Control, 0)] {
        assert!(matches!(
            journal.append(stream, old, length, &batch(&[b"late"])).await,
            Err(JournalError::Fenced)
        ));
    }
    assert!(matches!(journal.claim(sweep(), old).await, Err(JournalError::Fenced)));
    journal.append(sweep(), new, 1, &batch(&[b"new"])).await.unwrap();
    assert_eq!(read(journal, 0, 9).await, [(1, b"old".into()), (2, b"new".into())]);
}

async fn a_snapshot_replaces_the_one_before(journal: &dyn Journal) {
    let snapshot = |sequence| Snapshot { sequence, state: vec![0xff, sequence as u8].into() };
    assert_eq!(journal.snapshot(sweep(), State).await.unwrap(), None);

    journal.save_snapshot(sweep(), State, snapshot(1)).await.unwrap();
    journal.save_snapshot(sweep(), State, snapshot(2)).await.unwrap();
    journal.save_snapshot(sweep(), Report, snapshot(3)).await.unwrap();

    assert_eq!(journal.snapshot(sweep(), State).await.unwrap(), Some(snapshot(2)));
    assert_eq!(journal.snapshot(sweep(), Report).await.unwrap(), Some(snapshot(3)));
    journal.remove(sweep()).await.unwrap();
    assert_eq!(journal.snapshot(sweep(), Report).await.unwrap(), None);
}

fn plain_client(server: &RedisServer) -> redis::Connection {
    redis::Client::open(server.url()).unwrap().get_connection().unwrap()
}

#[tokio::test]
async fn redis_keeps_what_it_acknowledged_through_a_kill() {
    let mut server = RedisServer::start(&[]);
    let journal = RedisJournal::connect(&server.url()).await.unwrap();
    let epoch = journal.lead().await.unwrap();
    journal.append(sweep(), epoch, 0, &batch(&[b"kept"])).await.unwrap();

    server.kill();
    assert!(matches!(
        journal.append(sweep(), epoch, 1, &batch(&[b"next"])).await,
        Err(JournalError::Unavailable { .. })
    ));
    server.revive();
    for _ in 0..10 {
        journal.append(sweep(), epoch, 1, &batch(&[b"next"])).await.ok();
    }

    assert_eq!(read(&journal, 0, 9).await, [(1, b"kept".into()), (2, b"next".into())]);
}

#[tokio::test]
async fn an_entry_that_was_trimmed_from_redis_is_missed() {
    let server = RedisServer::start(&[]);
    let journal = RedisJournal::connect(&server.url()).await.unwrap();
    journal.append(sweep(), journal.lead().await.unwrap(), 0, &batch(&[b"a", b"b", b"c"])).await.unwrap();

    let _: () = plain_client(&server).xdel("loopyard:{010101010101}:events", &["2-0"]).unwrap();

    assert!(matches!(journal.read(sweep(), 0, 9).await, Err(JournalError::Damaged { sequence: 2, .. })));
}

#[tokio::test]
async fn redis_settings_that_can_lose_results_are_refused_or_warned_of() {
    let check = async |arguments| {
        let server = RedisServer::start(arguments);
        RedisJournal::connect(&server.url())
            .await
            .unwrap()
            .check_durability()
            .await
            .map(|warnings| warnings.concat())
    };

    assert_eq!(check(&[]).await.unwrap(), "");
    assert!(check(&["--appendonly", "no"]).await.unwrap().contains("a restart loses results"));
    assert!(check(&["--appendfsync", "everysec"]).await.unwrap().contains("last second"));
    assert!(matches!(check(&["--maxmemory-policy", "allkeys-lru"]).await, Err(JournalError::Unsafe(_))));
}

#[tokio::test]
async fn one_holder_at_a_time_occupies_a_redis() {
    let server = RedisServer::start(&[]);
    let journal = RedisJournal::connect(&server.url()).await.unwrap();
    let occupy = async |holder| journal.occupy(holder, Duration::from_secs(600)).await.unwrap();

    assert_eq!([occupy("a").await, occupy("b").await, occupy("a").await], [true, false, true]);
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let (server, folder) = (RedisServer::start(&[]), Folder::with(&[]));
    let _: () = plain_client(&server).hset("loopyard:{control}:head", "format", 99).unwrap();
    rusqlite::Connection::open(folder.join("journal"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();

    assert!(matches!(RedisJournal::connect(&server.url()).await, Err(JournalError::Newer(99))));
    assert!(matches!(SqliteJournal::open(&folder.join("journal")), Err(JournalError::Newer(99))));
}

#[tokio::test]
async fn a_leader_raises_the_version_of_an_older_journal_so_that_an_older_loopyard_refuses_it() {
    let (server, folder) = (RedisServer::start(&[]), Folder::with(&[]));
    drop(SqliteJournal::open(&folder.join("journal")).unwrap());
    let (mut redis, sqlite) =
        (plain_client(&server), rusqlite::Connection::open(folder.join("journal")).unwrap());
    let _: () = redis.hset("loopyard:{control}:head", "format", 5).unwrap();
    sqlite.pragma_update(None, "user_version", 5).unwrap();

    RedisJournal::connect(&server.url()).await.unwrap().lead().await.unwrap();
    SqliteJournal::open(&folder.join("journal")).unwrap().lead().await.unwrap();

    let in_sqlite: u32 = sqlite.pragma_query_value(None, "user_version", |row| row.get(0)).unwrap();
    assert_eq!(
        [in_sqlite, redis.hget("loopyard:{control}:head", "format").unwrap()],
        [loopyard_core::JOURNAL_VERSION; 2]
    );
}

#[tokio::test]
async fn an_archived_stream_is_read_fenced_and_appended_to_as_before() {
    let server = RedisServer::start(&[]);
    let journal =
        RedisJournal::connect(&server.url()).await.unwrap().with_archive(Blobs::new(ObjectBlobs::memory()));
    let (mut client, epoch) = (redis::Client::open(server.url()).unwrap(), journal.lead().await.unwrap());
    let all: Vec<_> = (1..=4510_u64)
        .map(|number| (number, number.to_string().repeat(number as usize % 3).into_bytes()))
        .collect();
    let append = async |from: usize, to: usize| {
        let payloads: Vec<_> = all[from..to].iter().map(|(_, payload)| &payload[..]).collect();
        journal.append(sweep(), epoch, from as u64, &batch(&payloads)).await
    };
    let snapshot = Snapshot { sequence: 4500, state: "state".into() };

    append(0, 4500).await.unwrap();
    journal.save_snapshot(sweep(), State, snapshot.clone()).await.unwrap();
    journal.archive(sweep()).await.unwrap();
    append(4500, 4505).await.unwrap();
    let report = Snapshot { sequence: 4505, state: "report".into() };
    journal.save_snapshot(sweep(), Report, report.clone()).await.unwrap();
    journal.archive(sweep()).await.unwrap();
    assert_eq!(client.xlen::<_, u64>(format!("loopyard:{{{}}}:events", sweep())).unwrap(), 1);
    assert_eq!(client.keys::<_, Vec<String>>(format!("*{}*", sweep())).unwrap().len(), 2);
    append(4505, 4510).await.unwrap();

    for (after, limit) in
        [(0, 9000), (0, 1), (1999, 2), (2000, 2000), (4490, 17), (4504, 9), (4505, 9), (4510, 9)]
    {
        assert!(
            read(&journal, after as u64, limit).await == all[after..all.len().min(after + limit)],
            "{after} {limit}"
        );
    }
    assert_eq!(journal.snapshot(sweep(), State).await.unwrap(), Some(snapshot));
    assert_eq!(journal.snapshot(sweep(), Report).await.unwrap(), Some(report));
    assert_eq!(journal.archived_blobs(sweep()).await.unwrap().len(), 4 + 3);
    assert!(matches!(append(6, 7).await, Err(JournalError::Diverged { found: 4510, .. })));
    journal.claim(sweep(), journal.lead().await.unwrap()).await.unwrap();
    assert!(matches!(append(4510, 4510).await, Err(JournalError::Fenced)));
}

#[tokio::test]
async fn a_redis_that_hides_its_settings_is_still_refused_if_it_may_evict_results() {
    let check = async |policy| {
        let server = RedisServer::start(&["--rename-command", "CONFIG", "", "--maxmemory-policy", policy]);
        RedisJournal::connect(&server.url()).await.unwrap().check_durability().await
    };

    assert!(matches!(check("allkeys-lru").await, Err(JournalError::Unsafe(_))));
    assert!(check("volatile-lru").await.unwrap().concat().contains("does not show how often it syncs"));
}

#[tokio::test]
async fn a_redis_in_cluster_mode_is_refused_when_connecting() {
    let server = RedisServer::start(&[
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        &loopyard_testkit::free_port().to_string(),
    ]);

    let refused = RedisJournal::connect(&server.url()).await;

    assert!(matches!(refused, Err(JournalError::Unsafe(reason)) if reason.contains("cluster mode")));
}
