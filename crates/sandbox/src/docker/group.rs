//! One sandbox's containers, with the network and the volumes that they share.

use std::{collections::BTreeSet, net::Ipv4Addr};

use async_trait::async_trait;
use bollard::{
    Docker as Engine,
    models::{ContainerConfig, Ipam, IpamConfig, NetworkCreateRequest},
    query_parameters::{
        CommitContainerOptionsBuilder, ListNetworksOptionsBuilder, RemoveImageOptions, RemoveVolumeOptions,
    },
};

use super::{
    Docker, UPLOAD_TIMEOUT,
    container::{self, Launched, Subnet, volume_name},
    failed, installation_filter, labels,
    own_images::OwnImages,
};
use crate::{
    SandboxError,
    backend::{OWNER_LABEL, PartOfAnother, SandboxHandle, Spec, Started, SupervisorExit, image_of},
    image_settings::SAVED_REPOSITORY,
    scratch::{Scratch, random_name},
};

/// Docker's own pools hold only 31 networks. These come from 198.18.0.0/15, which is reserved for benchmarks.
const FIRST_SUBNET: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
const SUBNET_BITS: u32 = 5;
const SUBNETS: u32 = 1 << (17 - SUBNET_BITS);

/// A random subnet may be taken.
const SUBNET_TRIES: u32 = 8;

/// All that was made for one sandbox.
struct Group {
    engine: Engine,
    own_images: OwnImages,
    /// The agent's first.
    containers: Vec<String>,
    volumes: BTreeSet<String>,
    /// The image of a saved container that it was started from, which nothing else uses.
    saved_image: Option<String>,
    main: Option<Launched>,
}

impl Docker {
    /// Starts a sandbox's containers. On an error, nothing is left behind.
    pub(super) async fn launch_group(&self, spec: &Spec, scratch: &Scratch) -> Result<Started, SandboxError> {
        let volumes = spec.with_services().flat_map(|member| member.container().volumes);
        let mut group = Group {
            engine: self.engine.clone(),
            own_images: self.own_images.clone(),
            containers: spec.with_services().map(|member| member.name.clone()).collect(),
            volumes: volumes.map(|volume| volume_name(spec, &volume.name)).collect(),
            saved_image: None,
            main: None,
        };

        match self.launch_members(spec, &mut group, scratch).await {
            Ok(mut members) => {
                group.saved_image = Some(image_of(&spec.environment)?.to_owned())
                    .filter(|it| it.starts_with(SAVED_REPOSITORY));
                let main = members.remove(0);
                Ok(Started { enclosure: Box::new(group), services: members, ..main })
            }
            Err(error) => Box::new(group).remove().await.and(Err(error)),
        }
    }

    async fn launch_members(
        &self,
        spec: &Spec,
        group: &mut Group,
        scratch: &Scratch,
    ) -> Result<Vec<Started>, SandboxError> {
        for volume in &group.volumes {
            self.create_empty_volume(volume, scratch).await?;
        }
        let subnet =
            if spec.services.is_empty() { None } else { Some(self.create_network(spec, scratch).await?) };

        let mut members = Vec::new();
        for member in spec.with_services() {
            let (link, launched) = self.launch(member, spec, subnet, scratch).await?;
            let mut started = Started::new(link, Box::new(PartOfAnother), launched.bridge_route());
            started.address = subnet.map_or(started.address, |subnet| subnet.address_of(member, spec));
            group.main.get_or_insert(launched);
            members.push(started);
        }
        Ok(members)
    }

    /// Without a network of its own, a sandbox gets one that has no way out, and on which the host has no address.
    async fn create_network(&self, spec: &Spec, scratch: &Scratch) -> Result<Subnet, SandboxError> {
        let mut tries = 0;
        loop {
            let first =
                Ipv4Addr::from_bits(FIRST_SUBNET.to_bits() + (rand::random_range(0..SUBNETS) << SUBNET_BITS));
            let range =
                IpamConfig { subnet: Some(format!("{first}/{}", 32 - SUBNET_BITS)), ..Default::default() };
            let no_host_address = ("com.docker.network.bridge.inhibit_ipv4".to_owned(), "true".to_owned());
            let network = NetworkCreateRequest {
                name: spec.name.clone(),
                internal: Some(!spec.network),
                options: (!spec.network).then(|| [no_host_address].into()),
                enable_ipv6: Some(false),
                ipam: Some(Ipam { config: Some(vec![range]), ..Default::default() }),
                labels: Some(labels(scratch)),
                ..Default::default()
            };

            tries += 1;
            match self.engine.create_network(network).await {
                Ok(_) => return Ok(Subnet(first)),
                Err(error) if tries == SUBNET_TRIES => return Err(failed("making its network")(error)),
                Err(_) => {}
            }
        }
    }

    /// Removes the networks of this installation's dead workers.
    pub(super) async fn reap_networks(&self, scratch: &Scratch) -> Result<(), SandboxError> {
        let options = ListNetworksOptionsBuilder::new().filters(&installation_filter(scratch)).build();
        for network in self.engine.list_networks(Some(options)).await.map_err(failed("being reaped"))? {
            let owner = network.labels.as_ref().and_then(|labels| labels.get(OWNER_LABEL));
            if let Some(name) = network.name.filter(|_| owner.is_some_and(|owner| scratch.is_gone(owner))) {
                container::unless_gone(self.engine.remove_network(&name).await)?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl SandboxHandle for Group {
    async fn autopsy(&mut self) -> SupervisorExit {
        match &self.main {
            Some(main) => main.autopsy().await,
            None => SupervisorExit::default(),
        }
    }

    async fn save(&mut self) -> Result<Option<String>, SandboxError> {
        const PHASE: &str = "being saved";
        let found = self.engine.inspect_container(&self.containers[0], None).await.map_err(failed(PHASE))?;
        let has_volume = found.mounts.iter().flatten().any(|mount| mount.rw != Some(false));
        if has_volume
            || found.host_config.and_then(|host| host.tmpfs).is_some_and(|folders| !folders.is_empty())
        {
            return Ok(None);
        }

        let tag = random_name();
        let options = CommitContainerOptionsBuilder::new()
            .container(&self.containers[0])
            .repo(SAVED_REPOSITORY)
            .tag(&tag);
        let engine = self.engine.clone().with_timeout(UPLOAD_TIMEOUT);
        engine.commit_container(options.build(), ContainerConfig::default()).await.map_err(failed(PHASE))?;
        let image = format!("{SAVED_REPOSITORY}:{tag}");
        self.own_images.add(&image);
        Ok(Some(image))
    }

    async fn remove(self: Box<Self>) -> Result<(), SandboxError> {
        for name in self.containers.iter().rev() {
            container::remove(&self.engine, name).await?;
        }
        for name in &self.volumes {
            container::unless_gone(self.engine.remove_volume(name, None::<RemoveVolumeOptions>).await)?;
        }
        if self.containers.len() > 1 {
            container::unless_gone(self.engine.remove_network(&self.containers[0]).await)?;
        }
        if let Some(image) = &self.saved_image {
            container::unless_gone(
                self.engine.remove_image(image, None::<RemoveImageOptions>, None).await.map(drop),
            )?;
        }
        Ok(())
    }
}
