"""The API's messages and methods, from the descriptors that scripts/python-schema writes.

Unlike generated code, descriptors work with any version of the protobuf package. They get a pool of their own,
so a program may also load its own copy of the API.
"""

from importlib.resources import files
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


class Method(NamedTuple):
    path: str
    request: Any
    response: Any


def _load() -> dict[str, Method]:
    content = files("loopyard.server").joinpath("schema.binpb").read_bytes()
    pool = descriptor_pool.DescriptorPool()
    methods = {}
    for file in descriptor_pb2.FileDescriptorSet.FromString(content).file:
        pool.Add(file)
        for service in pool.FindFileByName(file.name).services_by_name.values():
            for method in service.methods:
                methods[method.name] = Method(
                    f"/{service.full_name}/{method.name}",
                    message_factory.GetMessageClass(method.input_type),
                    message_factory.GetMessageClass(method.output_type),
                )
    return methods


METHODS = _load()
