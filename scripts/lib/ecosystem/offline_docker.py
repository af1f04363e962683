"""Harbor's Docker environment, with `no-network` done by Harbor's own Compose file for it.

Harbor itself does that with a sidecar whose image must be pulled, and the checks pull nothing.
"""

from pathlib import Path
from typing import Any

from harbor.environments.docker import COMPOSE_NO_NETWORK_PATH
from harbor.environments.docker.docker import DockerEnvironment


class OfflineDocker(DockerEnvironment):  # type: ignore[misc]
    @staticmethod
    def _requires_egress_control(**_: Any) -> bool:
        return False

    @property
    def capabilities(self) -> Any:
        return super().capabilities.model_copy(update={"disable_internet": True})

    @property
    def _docker_compose_paths(self) -> list[Path]:
        return [*super()._docker_compose_paths, COMPOSE_NO_NETWORK_PATH]
