//! Clients of the clouds' object stores.

use std::str::FromStr;

use object_store::{
    ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder,
};

use super::{BlobError, object::unavailable};

/// Callers try again themselves, so a client does so only through a hiccup.
const RETRIES: usize = 3;

/// It covers the upload of the largest blob.
const TIMEOUT: &str = "10m";

/// The bucket that an address names, and the prefix in it.
pub(super) fn open(
    address: &str,
    variables: Vec<(String, String)>,
) -> Result<(Box<dyn ObjectStore>, &str), BlobError> {
    let (scheme, place) = address.split_once("://").unwrap_or_default();
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let retry = RetryConfig { max_retries: RETRIES, ..RetryConfig::default() };

    let objects: Box<dyn ObjectStore> = match scheme {
        "s3" => {
            let builder = configure(AmazonS3Builder::new(), AmazonS3Builder::with_config, "AWS_", variables);
            Box::new(builder.with_retry(retry).with_bucket_name(bucket).build().map_err(unavailable)?)
        }
        "gs" => {
            let builder = configure(
                GoogleCloudStorageBuilder::new(),
                GoogleCloudStorageBuilder::with_config,
                "GOOGLE_",
                variables,
            );
            Box::new(builder.with_retry(retry).with_bucket_name(bucket).build().map_err(unavailable)?)
        }
        "az" => {
            let builder = configure(
                MicrosoftAzureBuilder::new(),
                MicrosoftAzureBuilder::with_config,
                "AZURE_",
                variables,
            );
            Box::new(builder.with_retry(retry).with_container_name(bucket).build().map_err(unavailable)?)
        }
        _ => return Err(BlobError::Unavailable(format!("`{address}` is no place that Loopyard knows"))),
    };
    Ok((objects, prefix))
}

/// Gives a builder the variables whose names start with its cloud's.
fn configure<B, K: FromStr>(
    builder: B,
    set: fn(B, K, String) -> B,
    cloud: &str,
    mut variables: Vec<(String, String)>,
) -> B {
    variables.retain(|(name, _)| name.starts_with(cloud));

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
