//! Clients of the clouds' object stores.

use std::{str::FromStr, sync::Arc};

use object_store::{
    ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder, prefix::PrefixStore, signer::Signer,
};

use super::{BlobError, unavailable};

/// Callers try again themselves, so a client does so only through a hiccup.
const RETRIES: usize = 3;

/// It covers the upload of the largest blob.
const TIMEOUT: &str = "10m";

/// A signed address would leave out the encryption that variables with these words ask for, or would need a key where
/// they say that there is none.
const UNSIGNABLE: [&str; 3] = ["_ENCRYPTION", "_SSE_", "_SKIP_SIGNATURE"];

#[derive(Clone, Copy)]
pub(super) enum Cloud {
    Amazon,
    Google,
    Azure,
}

impl Cloud {
    /// How its variables' names start.
    fn prefix(self) -> &'static str {
        match self {
            Self::Amazon => "AWS_",
            Self::Google => "GOOGLE_",
            Self::Azure => "AZURE_",
        }
    }
}

/// The objects under a prefix of a bucket.
pub(super) struct Bucket {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) signer: Option<(Cloud, Arc<dyn Signer>)>,
}

impl Bucket {
    fn new(
        store: impl ObjectStore + Signer,
        prefix: &str,
        cloud: Cloud,
        variables: &[(String, String)],
    ) -> Self {
        let rules_out_signing = |(name, value): &(String, String)| {
            name.starts_with(cloud.prefix())
                && UNSIGNABLE.iter().any(|word| name.contains(word))
                && value != "false"
        };
        let objects = Arc::new(PrefixStore::new(store, prefix));
        let signer: Arc<dyn Signer> = objects.clone();
        Self { objects, signer: (!variables.iter().any(rules_out_signing)).then_some((cloud, signer)) }
    }
}

/// The bucket and prefix that an address names.
pub(super) fn open(address: &str, variables: &[(String, String)]) -> Result<Bucket, BlobError> {
    let (scheme, place) = address.split_once("://").unwrap_or_default();
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let retry = RetryConfig { max_retries: RETRIES, ..RetryConfig::default() };

    match scheme {
        "s3" => {
            let builder =
                configure(AmazonS3Builder::new(), AmazonS3Builder::with_config, Cloud::Amazon, variables);
            let store = builder.with_retry(retry).with_bucket_name(bucket).build().map_err(unavailable)?;
            Ok(Bucket::new(store, prefix, Cloud::Amazon, variables))
        }
        "gs" => {
            let builder = configure(
                GoogleCloudStorageBuilder::new(),
                GoogleCloudStorageBuilder::with_config,
                Cloud::Google,
                variables,
            );
            let store = builder.with_retry(retry).with_bucket_name(bucket).build().map_err(unavailable)?;
            Ok(Bucket::new(store, prefix, Cloud::Google, variables))
        }
        "az" => {
            let builder = configure(
                MicrosoftAzureBuilder::new(),
                MicrosoftAzureBuilder::with_config,
                Cloud::Azure,
                variables,
            );
            let store = builder.with_retry(retry).with_container_name(bucket).build().map_err(unavailable)?;
            Ok(Bucket::new(store, prefix, Cloud::Azure, variables))
        }
        _ => Err(BlobError::Unavailable(format!("`{address}` is no place that Loopyard knows"))),
    }
}

/// Gives a builder the variables whose names start with its cloud's.
fn configure<B, K: FromStr>(
    builder: B,
    set: fn(B, K, String) -> B,
    cloud: Cloud,
    variables: &[(String, String)],
) -> B {
    let variables: Vec<_> =
        variables.iter().filter(|(name, _)| name.starts_with(cloud.prefix())).cloned().collect();

    // Whoever writes an endpoint with `http://` means it.
    let is_plain =
        |(name, value): &(String, String)| name.contains("ENDPOINT") && value.starts_with("http://");
    let mut settings = vec![("timeout".to_owned(), TIMEOUT.to_owned())];
    if variables.iter().any(is_plain) {
        settings.push(("allow_http".into(), "true".into()));
    }

    let known = settings
        .into_iter()
        .chain(variables)
        .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
    known.fold(builder, |builder, (key, value)| set(builder, key, value))
}
