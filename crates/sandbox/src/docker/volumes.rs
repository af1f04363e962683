//! Copies of the folders that sandboxes share, as volumes, so that the engine needs none of the worker's files.

use std::{collections::HashMap, path::Path, sync::Arc};

use bollard::{
    models::{ContainerCreateBody, HostConfig, VolumeCreateRequest},
    query_parameters::{ListVolumesOptionsBuilder, RemoveVolumeOptions},
};

use super::{Docker, container, failed, has_status, installation_filter, labels};
use crate::{
    SUPERVISOR_PATH, SandboxError,
    archive::{Archive, Item},
    backend::OWNER_LABEL,
    scratch::{Scratch, random_name},
};

/// Where the container that fills a volume has it.
const PLACE: &str = "/.loopyard/volume";

impl Docker {
    /// The name of a folder's volume. It is filled through a container of this image, which is never started.
    pub(super) async fn volume(
        &self,
        folder: &Path,
        image: &str,
        scratch: &Scratch,
    ) -> Result<String, SandboxError> {
        let cell = Arc::clone(self.volumes.lock().entry(folder.to_owned()).or_default());
        cell.get_or_try_init(|| self.create_volume(folder, image, scratch)).await.cloned()
    }

    /// Makes a volume that is reaped once this worker is gone.
    pub(super) async fn create_empty_volume(
        &self,
        name: &str,
        scratch: &Scratch,
    ) -> Result<(), SandboxError> {
        let volume = VolumeCreateRequest {
            name: Some(name.into()),
            labels: Some(labels(scratch)),
            ..Default::default()
        };
        self.engine.create_volume(volume).await.map(drop).map_err(failed("receiving its files"))
    }

    async fn create_volume(
        &self,
        folder: &Path,
        image: &str,
        scratch: &Scratch,
    ) -> Result<String, SandboxError> {
        let name = format!("loopyard-{}", random_name());
        self.create_empty_volume(&name, scratch).await?;

        let filler = ContainerCreateBody {
            image: Some(image.into()),
            entrypoint: Some(vec![SUPERVISOR_PATH.into()]),
            labels: Some(labels(scratch)),
            host_config: Some(HostConfig {
                mounts: Some(vec![container::volume_mount(Some(name.clone()), PLACE, false)]),
                network_mode: Some("none".into()),
                ..Default::default()
            }),
            ..Default::default()
        };
        let fill = async {
            let archive = Archive::pack(vec![(".".into(), Item::Copy(folder.to_owned()))], scratch).await?;
            // Podman writes to a volume only when the archive is unpacked inside it.
            self.create(&name, filler, archive, PLACE).await
        };
        let filled = fill.await;
        container::remove(&self.engine, &name).await?;
        if filled.is_err() {
            self.remove_volume(&name).await?;
        }
        filled.map(|()| name)
    }

    /// Removes one folder's volume, or all. One that a container still has is tried again later.
    pub(super) async fn forget_volumes(&self, folder: Option<&Path>) -> Result<(), SandboxError> {
        let cells: Vec<_> =
            self.volumes.lock().extract_if(|known, _| folder.is_none_or(|it| it == known)).collect();
        let mut names = std::mem::take(&mut *self.unwanted_volumes.lock());
        names.extend(cells.iter().filter_map(|(_, cell)| cell.get().cloned()));
        self.remove_volumes(names).await
    }

    /// Removes the volumes of this installation's dead workers, and those that this one no longer wants.
    pub(super) async fn reap_volumes(&self, scratch: &Scratch) -> Result<(), SandboxError> {
        let options = ListVolumesOptionsBuilder::new().filters(&installation_filter(scratch)).build();
        let volumes = self.engine.list_volumes(Some(options)).await.map_err(failed("being reaped"))?.volumes;
        let is_orphan =
            |labels: &HashMap<String, String>| labels.get(OWNER_LABEL).is_some_and(|it| scratch.is_gone(it));

        let mut names = std::mem::take(&mut *self.unwanted_volumes.lock());
        names.extend(
            volumes
                .into_iter()
                .flatten()
                .filter(|volume| is_orphan(&volume.labels))
                .map(|volume| volume.name),
        );
        self.remove_volumes(names).await
    }

    async fn remove_volumes(&self, names: Vec<String>) -> Result<(), SandboxError> {
        for name in names {
            self.remove_volume(&name).await?;
        }
        Ok(())
    }

    async fn remove_volume(&self, name: &str) -> Result<(), SandboxError> {
        match self.engine.remove_volume(name, None::<RemoveVolumeOptions>).await {
            Err(error) if has_status(&error, 409) => self.unwanted_volumes.lock().push(name.to_owned()),
            Err(error) if !has_status(&error, 404) => return Err(failed("being removed")(error)),
            _ => {}
        }
        Ok(())
    }
}
