//! Blobs in a folder, and in each cloud's bucket.

use std::{
    fs::File,
    net::TcpStream,
    process::Command,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use loopyard_core::Digest;
use loopyard_store::{BlobError, Blobs, ObjectBlobs};
use loopyard_testkit::{BUCKET, Folder, Process, S3Server, eventually, free_port, output_of};

#[tokio::test]
async fn a_damaged_blob_is_noticed_and_storing_it_again_fixes_it() {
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
    let collected = objects.collect(&[digests[0]].into(), Timestamp::now() - day, false).await.unwrap();

    assert_eq!([collected.named, collected.recent, collected.removed], [1, 2, 1]);
    assert_eq!(blobs.store().missing(&digests).await.unwrap(), digests[3..]);
    assert_eq!(folder.read("ab/notes.zst"), "mine");
}

fn in_bucket(address: &str, variables: &[(&str, &str)]) -> Blobs {
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    Blobs::new(ObjectBlobs::in_bucket(address, variables).unwrap())
}

async fn assert_kept_under_their_own_prefix(bucket: &str, variables: &[(&str, &str)]) {
    let [ours, neighbours] =
        ["team", "team-b"].map(|prefix| in_bucket(&format!("{bucket}/{prefix}"), variables));
    let large: Vec<u8> =
        (0..500_000_u32).flat_map(|number| Digest::of(number.to_le_bytes()).bytes()).collect();

    let (kept, lost) = (ours.put(large.clone()).await.unwrap(), ours.put("lost".into()).await.unwrap());
    neighbours.put("lost".into()).await.unwrap();
    let soon = Timestamp::now() + Duration::from_secs(60);
    let collected = ours.store().objects().unwrap().collect(&[kept].into(), soon, false).await.unwrap();

    assert_eq!([collected.named, collected.recent, collected.removed], [1, 0, 1]);
    assert!(ours.get(kept).await.unwrap() == large);
    assert!(matches!(ours.get(lost).await, Err(BlobError::Missing(_))));
    assert_eq!(neighbours.store().missing(&[kept, lost]).await.unwrap(), [kept]);
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn blobs_on_s3_are_stored_found_and_collected_under_their_own_prefix_alone() {
    let server = S3Server::start("127.0.0.1");

    assert_kept_under_their_own_prefix(&format!("s3://{BUCKET}"), &server.variables()).await;

    let wrong_key = [&server.variables()[..], &[("AWS_SECRET_ACCESS_KEY", "wrong")]].concat();
    let refused = in_bucket(&format!("s3://{BUCKET}/team"), &wrong_key).get(Digest::of("any")).await;
    assert!(matches!(refused, Err(BlobError::Unavailable(reason)) if reason.contains("403")));
}

#[tokio::test]
#[ignore = "needs SeaweedFS"]
async fn blobs_on_gcs_are_kept_alike() {
    let (_server, front) = S3Server::start_as_google();
    let endpoint = format!("http://{}", front.address);
    let key = format!(
        r#"{{"gcs_base_url": "{endpoint}", "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""}}"#
    );

    let variables = [("GOOGLE_SERVICE_ACCOUNT_KEY", &*key), ("GOOGLE_SKIP_SIGNATURE", "true")];
    assert_kept_under_their_own_prefix(&format!("gs://{BUCKET}"), &variables).await;
}

#[tokio::test]
#[ignore = "scripts/machines provides Azurite"]
async fn blobs_on_azure_are_kept_alike() {
    const KEY: &str = "bWFkZS11cC1rZXk=";
    let (folder, port) = (Folder::with(&[]), free_port());
    let endpoint = format!("http://127.0.0.1:{port}/tester");
    let flags = format!(
        "--disableTelemetry --inMemoryPersistence --skipApiVersionCheck --blobHost 127.0.0.1 --blobPort {port}"
    );
    let mut azurite = Command::new(std::env::var("LOOPYARD_TEST_AZURITE").unwrap());
    let _azurite = Process::start(
        azurite
            .args(flags.split(' '))
            .env("AZURITE_ACCOUNTS", format!("tester:{KEY}"))
            .current_dir(folder.path()),
    );
    eventually("Azurite listens", || TcpStream::connect(("127.0.0.1", port)).ok());

    let make_container = format!(
        "const date = new Date().toUTCString();
         const signed = `PUT${{'\\n'.repeat(12)}}x-ms-date:${{date}}\\nx-ms-version:2023-11-03\\n/tester/tester/results\\nrestype:container`;
         const signature = require('crypto').createHmac('sha256', Buffer.from('{KEY}', 'base64')).update(signed).digest('base64');
         const headers = {{'x-ms-date': date, 'x-ms-version': '2023-11-03', authorization: `SharedKey tester:${{signature}}`}};
         fetch('{endpoint}/results?restype=container', {{method: 'PUT', headers}}).then((answer) => console.log(answer.status));"
    );
    assert_eq!(output_of(Command::new("node").args(["-e", &make_container])), "201\n");

    let variables = [
        ("AZURE_STORAGE_ACCOUNT_NAME", "tester"),
        ("AZURE_STORAGE_ACCOUNT_KEY", KEY),
        ("AZURE_STORAGE_ENDPOINT", &endpoint),
    ];
    assert_kept_under_their_own_prefix("az://results", &variables).await;
}
