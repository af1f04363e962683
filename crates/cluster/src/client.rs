//! The way to an API server.

use std::{path::Path, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Config,
    api::DeleteParams,
    client::UpgradeConnectionError,
    config::{KubeConfigOptions, Kubeconfig},
    core::Status,
};
use loopyard_core::text;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a call that is neither a watch nor a stream may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A call to Kubernetes that failed.
#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    /// There is no configuration that leads to a cluster.
    #[error("no Kubernetes cluster is configured: {0}")]
    Unconfigured(String),
    /// The API server answered, and said no.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// It did not answer.
    #[error("the Kubernetes API server cannot be reached: {0}")]
    Unreachable(String),
}

impl From<kube::Error> for ClusterError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(code)) => {
                Self::Refused(Box::new(
                    Status::failure(&format!("it refused a stream with {code}"), "").with_code(code.as_u16()),
                ))
            }
            other => Self::Unreachable(text::causes(&other)),
        }
    }
}

impl ClusterError {
    /// Makes a call, with a deadline.
    pub async fn within<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, Self> {
        let late = |_| Self::Unreachable(format!("it did not answer within {CALL_TIMEOUT:?}"));
        Ok(tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(late)??)
    }

    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            _ => None,
        }
    }
}

/// A client of the cluster in this kubeconfig file, or else of the one that `kubectl` would use, or else of
/// the one that this process runs in.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Client, ClusterError> {
    let unconfigured = |error: &dyn std::error::Error| ClusterError::Unconfigured(text::causes(error));
    let mut config = match kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path).map_err(|error| unconfigured(&error))?;
            let config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            config.map_err(|error| unconfigured(&error))?
        }
        None => Config::infer().await.map_err(|_| {
            ClusterError::Unconfigured("this is no pod, and there is no usable kubeconfig file".into())
        })?,
    };
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    Client::try_from(config).map_err(|error| unconfigured(&error))
}

/// Deletes a pod with no grace, which frees its quota at once, even if its node has vanished.
pub async fn delete_pod(pods: &Api<Pod>, name: &str) -> Result<(), ClusterError> {
    match ClusterError::within(pods.delete(name, &DeleteParams::default().grace_period(0))).await {
        Err(error) if error.code() != Some(404) => Err(error),
        _ => Ok(()),
    }
}
