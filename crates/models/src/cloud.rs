//! Claude on Amazon Bedrock and on Google's Vertex AI: their credentials, and the form of Vertex's requests.
//!
//! The credentials come from the crate that Loopyard already has for S3, which finds them where each cloud's tools do.

use bytes::Bytes;
use loopyard_core::{Cloud, Invalid, text};
use object_store::{
    aws::{AmazonS3Builder, AwsAuthorizer, AwsCredentialProvider},
    client::HttpRequest,
    gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder},
};
use reqwest::{
    Method, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};

use crate::wire;

const VERTEX_VERSION: &str = "vertex-2023-10-16";

/// Bedrock serves Anthropic's own API under this name, at `bedrock-mantle.REGION.api.aws`.
const BEDROCK_SERVICE: &str = "bedrock-mantle";

/// The builders demand a bucket, which is never used.
const NO_BUCKET: &str = "none";

pub(crate) enum Credentials {
    Aws(AwsCredentialProvider),
    Google(GcpCredentialProvider),
}

impl Credentials {
    pub(crate) fn find(cloud: Cloud) -> Result<Self, Invalid> {
        let found = match cloud {
            Cloud::Bedrock => {
                let store = AmazonS3Builder::from_env().with_bucket_name(NO_BUCKET).build();
                store.map(|store| Self::Aws(store.credentials().clone()))
            }
            Cloud::Vertex => {
                let store = GoogleCloudStorageBuilder::from_env().with_bucket_name(NO_BUCKET).build();
                store.map(|store| Self::Google(store.credentials().clone()))
            }
        };
        found.map_err(|error| unusable(&error))
    }

    /// The headers that authorise a request.
    pub(crate) async fn headers(
        &self,
        method: &Method,
        url: &Url,
        body: &Bytes,
    ) -> Result<HeaderMap, Invalid> {
        match self {
            Self::Google(provider) => {
                let token = provider.get_credential().await.map_err(|error| unusable(&error))?;
                let value = HeaderValue::from_str(&format!("Bearer {}", token.bearer));
                Ok(HeaderMap::from_iter([(AUTHORIZATION, value.map_err(|error| unusable(&error))?)]))
            }
            Self::Aws(provider) => {
                let credential = provider.get_credential().await.map_err(|error| unusable(&error))?;
                let mut request = HttpRequest::new(body.clone().into());
                *request.method_mut() = method.clone();
                *request.uri_mut() = url.as_str().parse().map_err(|error| unusable(&error))?;

                let region = aws_region(url)?;
                let signer = AwsAuthorizer::new(&credential, BEDROCK_SERVICE, &region);
                signer.try_authorize(&mut request, None).map_err(|error| unusable(&error))?;
                Ok(request.headers().clone())
            }
        }
    }
}

fn aws_region(url: &Url) -> Result<String, Invalid> {
    let mut labels = url.host_str().unwrap_or_default().split('.').skip_while(|it| *it != BEDROCK_SERVICE);
    let region = labels.nth(1).map(String::from).or_else(|| std::env::var("AWS_REGION").ok());
    region.ok_or_else(|| Invalid("its `base_url` names no region. Set AWS_REGION where trials run".into()))
}

/// Vertex has the model in the path, and the API's version in the body.
pub(crate) fn vertex_request(model: &str, is_streamed: bool, body: &Bytes) -> (String, Bytes) {
    let method = if is_streamed { "streamRawPredict" } else { "rawPredict" };
    let model = model.replace('/', "%2F");
    let body = wire::edit_body(body, |fields| {
        fields.shift_remove("model");
        fields.insert("anthropic_version".into(), VERTEX_VERSION.into());
    });
    (format!("publishers/anthropic/models/{model}:{method}"), body)
}

fn unusable(error: &dyn std::error::Error) -> Invalid {
    Invalid(format!("cannot get the cloud's credentials: {}", text::causes(error)))
}
