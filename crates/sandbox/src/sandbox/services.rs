//! The containers that run beside a sandbox, and what it takes to start a container as its image would.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio_util::task::AbortOnDropHandle;

use super::{Sandbox, out_of_turn};
use crate::{
    ImageSettings, SandboxError,
    supervisor::messages::{Request, Response},
};

/// A pod's supervisor ends once its stream has been broken for long, and only a request finds that out.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(60);

/// A service's own sandbox.
pub(crate) struct RunningService {
    sandbox: Arc<Mutex<Sandbox>>,
    _keep_alive: AbortOnDropHandle<()>,
}

impl RunningService {
    pub(crate) fn new(sandbox: Sandbox) -> Self {
        let sandbox = Arc::new(Mutex::new(sandbox));
        let kept = Arc::clone(&sandbox);
        let keep_alive = tokio::spawn(async move {
            loop {
                tokio::time::sleep(KEEP_ALIVE_INTERVAL).await;
                if kept.lock().await.greet().await.is_err() {
                    return;
                }
            }
        });
        Self { sandbox, _keep_alive: AbortOnDropHandle::new(keep_alive) }
    }
}

impl Sandbox {
    async fn greet(&mut self) -> Result<(), SandboxError> {
        self.ask("checking a service", Request::Hello).await.map(drop)
    }

    /// The sandbox of one of its services.
    pub async fn service(&mut self, name: &str) -> Result<OwnedMutexGuard<Self>, SandboxError> {
        let unknown = || SandboxError::Unavailable(format!("the task has no service `{name}`"));
        Ok(Arc::clone(&self.services.get(name).ok_or_else(unknown)?.sandbox).lock_owned().await)
    }

    /// Fails if the container of a service has been lost. No test can be trusted after that.
    pub async fn check_services(&mut self) -> Result<(), SandboxError> {
        for (name, service) in &self.services {
            let greeted = service.sandbox.lock().await.greet().await;
            greeted
                .map_err(|error| SandboxError::lost("checking a service", format!("`{name}`: {error}")))?;
        }
        Ok(())
    }

    /// How its image starts, unless it is a pod whose image `task build` has not pushed.
    pub async fn image_settings(&mut self) -> Result<Option<ImageSettings>, SandboxError> {
        const PHASE: &str = "describing its image";
        let Response::Content(encoded) = self.ask(PHASE, Request::ImageSettings).await? else {
            return Err(out_of_turn(PHASE));
        };
        Ok(ImageSettings::decode(&encoded))
    }

    /// Sets the folder that commands start in, and the user that they run as unless they name another.
    pub fn settle_in(&mut self, workdir: String, user: String) {
        self.workdir = workdir;
        self.usual_user = Some(user);
    }

    async fn background(&mut self) -> Result<BTreeSet<Vec<u8>>, SandboxError> {
        const PHASE: &str = "listing its processes";
        match self.ask(PHASE, Request::Background).await? {
            Response::Paths(names) => Ok(names.into_iter().collect()),
            _ => Err(out_of_turn(PHASE)),
        }
    }

    /// Notes that the processes which it has now are its image's, and would be started in any new container.
    pub async fn note_own_processes(&mut self) -> Result<(), SandboxError> {
        self.own_processes = self.background().await?;
        Ok(())
    }

    /// Saves its container as an image, and gives that image's name, if a container of that would lack nothing.
    ///
    /// An image holds no process, no volume and no service, and only Docker can make one.
    pub async fn save(&mut self) -> Result<Option<String>, SandboxError> {
        if !self.services.is_empty() || !self.background().await?.is_subset(&self.own_processes) {
            return Ok(None);
        }
        match &mut self.enclosure.0 {
            Some(enclosure) => enclosure.save().await,
            None => Ok(None),
        }
    }
}
