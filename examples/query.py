"""Prints a sweep's leaderboard, and the diff of its first failed trial, from a coordinator.

    pip install grpcio grpcio-reflection
    python3 query.py 127.0.0.1:7700 SWEEP

The messages come by reflection, so nothing is compiled. LOOPYARD_TOKEN is sent if it is set.
"""

import os
import sys
from collections.abc import Iterator
from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessages
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

SERVICE = "loopyard.v1.ResultService"


class Results:
    def __init__(self, channel: grpc.Channel, token: str | None) -> None:
        self.channel = channel
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

        files: dict[str, Any] = {}
        wanted = [ServerReflectionRequest(file_containing_symbol=SERVICE)]
        while wanted:
            file = self.reflect(wanted.pop())
            files[file.name] = file
            wanted += [
                ServerReflectionRequest(file_by_filename=it) for it in file.dependency if it not in files
            ]
        self.messages = GetMessages(files.values())

    def reflect(self, request: Any) -> Any:
        answers = ServerReflectionStub(self.channel).ServerReflectionInfo(
            iter([request]), metadata=self.metadata
        )
        return FileDescriptorProto.FromString(next(answers).file_descriptor_response.file_descriptor_proto[0])

    def stream(self, method: str, **fields: Any) -> Iterator[Any]:
        request, response = (self.messages[f"loopyard.v1.{method}{kind}"] for kind in ("Request", "Response"))
        call = self.channel.unary_stream(
            f"/{SERVICE}/{method}", request.SerializeToString, response.FromString
        )
        yield from call(request(**fields), metadata=self.metadata)

    def call(self, method: str, **fields: Any) -> Any:
        [answer] = self.stream(method, **fields)
        return answer


def main(address: str, sweep: str) -> None:
    # For TLS: grpc.secure_channel(address, grpc.ssl_channel_credentials(authorities))
    results = Results(grpc.insecure_channel(address), os.environ.get("LOOPYARD_TOKEN"))

    report = results.call("Aggregate", query={"sweeps": [sweep]})
    print(*report.headline)
    for group in report.groups:
        if group.HasField("ssr"):
            print(
                f"{group.name} in {group.setting}: {group.ssr.value:.1%} ({group.ssr.low:.1%} to {group.ssr.high:.1%})"
            )

    for trial in results.call("ListTrials", sweep=sweep, verdict="VERDICT_FAILED", page_size=1).trials:
        print(f"{trial.arm} failed {trial.task}, with this change:")
        print(b"".join(piece.chunk for piece in results.stream("GetDiff", trial=trial.trial)).decode())


if __name__ == "__main__":
    main(*sys.argv[1:])
