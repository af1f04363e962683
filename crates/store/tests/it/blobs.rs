//! Blobs in a folder.

use loopyard_core::Digest;
use loopyard_store::{BlobError, Blobs, ObjectBlobs};
use loopyard_testkit::Folder;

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
