"""Puts an already built binary among a wheel's scripts, when scripts/wheel asks for that."""

import os
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        binary = os.environ.get("LOOPYARD_WHEEL_BINARY")
        if not binary:
            return

        build_data["shared_scripts"] = {binary: "loopyard"}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{os.environ['LOOPYARD_WHEEL_PLATFORM']}"
