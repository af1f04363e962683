//! Blobs in a folder, and on S3.

use std::{
    fs::File,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use loopyard_core::Digest;
use loopyard_store::{BlobError, Blobs, ObjectBlobs};
use loopyard_testkit::{BUCKET, Folder, S3Server};

#[tokio::test]
async fn a_damaged_blob_is_noticed_and_storing_it_again_mends_it() {
    let folder = Folder::with(&[]);
    let blobs = Blobs::new(ObjectBlobs::folder(folder.path()).unwrap());
    let digest = blobs.put(b"content".into()).await.unwrap();

    folder.write(&format!("{digest:.2}/{digest}.zst"), zstd::bulk::compress(b"other", 1).unwrap());
    assert!(matches!(blobs.get(digest).await, Err(BlobError::Damaged(..))));

    blobs.put(b"content".into()).await.unwrap();
    assert_eq!(blobs.get(digest).await.unwrap(), "content");
}

#[tokio::test]
async fn a_blob_sent_under_another_name_is_not_stored() {
    let blobs = Blobs::new(ObjectBlobs::memory());
    let name = Digest::of("claimed");

    let stored = blobs.put_packed(name, zstd::bulk::compress(b"sent", 1).unwrap().into()).await;

    assert!(matches!(stored, Err(BlobError::Damaged(..))));
    assert!(matches!(blobs.get(name).await, Err(BlobError::Missing(_))));
}

#[tokio::test]
async fn an_old_blob_that_is_used_again_gets_a_new_grace_and_other_files_are_left_alone() {
    let folder = Folder::with(&[("ab/notes.zst", "mine")]);
    let blobs = Blobs::new(ObjectBlobs::folder(folder.path()).unwrap());
    let (day, mut digests) = (Duration::from_secs(86_400), Vec::new());
    for content in ["named", "stored again", "looked for", "forgotten"] {
        let digest = *digests.push_mut(blobs.put(content.into()).await.unwrap());
        let file = File::open(folder.join(&format!("{digest:.2}/{digest}.zst"))).unwrap();
        file.set_modified(SystemTime::now() - 2 * day).unwrap();
    }

    blobs.put("stored again".into()).await.unwrap();
    blobs.store().missing(&digests[2..3]).await.unwrap();
    let objects = blobs.store().objects().unwrap();
    let collected =
        objects.collect(&[digests[0]].into(), Timestamp::MIN..Timestamp::now() - day, false).await.unwrap();

    assert_eq!([collected.named, collected.recent, collected.removed], [1, 2, 1]);
    assert_eq!(blobs.store().missing(&digests).await.unwrap(), digests[3..]);
    assert_eq!(folder.read("ab/notes.zst"), "mine");
}

#[tokio::test]
async fn blobs_on_s3_are_stored_found_and_collected_under_their_own_prefix_alone() {
    let Some(server) = S3Server::start("127.0.0.1") else { return };
    let at = |prefix: &str, settings: &[(&str, &str)]| {
        let settings = server.variables().into_iter().chain(settings.iter().copied());
        let settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned()));
        Blobs::new(ObjectBlobs::s3(&format!("s3://{BUCKET}/{prefix}"), settings).unwrap())
    };
    let (ours, neighbours) = (at("team", &[]), at("team-b", &[]));
    let large: Vec<u8> =
        (0..500_000_u32).flat_map(|number| Digest::of(number.to_le_bytes()).bytes()).collect();

    let (kept, lost) = (ours.put(large.clone()).await.unwrap(), ours.put("lost".into()).await.unwrap());
    neighbours.put("lost".into()).await.unwrap();
    let soon = Timestamp::now() + Duration::from_secs(60);
    let collected =
        ours.store().objects().unwrap().collect(&[kept].into(), Timestamp::MIN..soon, false).await.unwrap();

    assert_eq!([collected.named, collected.recent, collected.removed], [1, 0, 1]);
    assert!(ours.get(kept).await.unwrap() == large);
    assert!(matches!(ours.get(lost).await, Err(BlobError::Missing(_))));
    assert_eq!(neighbours.store().missing(&[kept, lost]).await.unwrap(), [kept]);

    let refused = at("team", &[("AWS_SECRET_ACCESS_KEY", "wrong")]).get(kept).await;
    assert!(matches!(refused, Err(BlobError::Unavailable(reason)) if reason.contains("403")));
}
