"""A registry's Protobuf schema as a descriptor. Registries give one as source, or compiled and in base64."""

import base64
import importlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message import DecodeError

from dicewatch.events.decoders.registered import Schema, SchemaError

_MAIN = "dicewatch/message.proto"
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_GOOGLES = re.compile(r"(google/(?:protobuf|type)/\w+)\.proto")
_OPTIONS = {"File": "file", "Message": "message", "Field": "field", "Enum": "enum", "EnumValue": "enum_value"}
# A schema may import these, and Google's, without a reference.
_CONFLUENTS = {
    "confluent/meta.proto": 'syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";'
    " message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }"
    + "".join(
        f" extend google.protobuf.{kind}Options {{ Meta {name}_meta = 1088; }}"
        for kind, name in _OPTIONS.items()
    ),
    **dict.fromkeys(
        ("confluent/type/decimal.proto", "confluent/types/decimal.proto"),
        'syntax = "proto3"; package confluent.type;'
        " message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
}


def file_of(schema: Schema) -> Any:
    """Raises SchemaError."""
    files: dict[str, Any] = {}
    pool = descriptor_pool.DescriptorPool()
    try:
        _load(_MAIN, _CONFLUENTS | dict(schema.references) | {_MAIN: schema.text}, files)
        for file in files.values():
            pool.Add(file)
        return pool.FindFileByName(_MAIN)
    except (TypeError, KeyError, ValueError, DecodeError, RecursionError) as error:
        raise SchemaError(f"is not valid Protobuf: {error}") from None


def _load(name: str, texts: dict[str, str], files: dict[str, Any]) -> None:
    """Add a file after all that it imports."""
    if name in files:
        return
    text, file = texts.get(name, ""), None
    if googles := _GOOGLES.fullmatch(name):
        file = descriptor_pb2.FileDescriptorProto.FromString(_built_in(googles[1]))
    elif not text:
        raise SchemaError(f"imports {name}, which is not among its references")
    elif "{" not in text and ";" not in text:
        file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(text))
    for imported in file.dependency if file else _IMPORT.findall(re.sub(r"(?m)^\s*//.*", "", text)):
        _load(imported, texts, files)
    files[name] = file = file or _compiled(text, files)
    file.name = name


def _built_in(stem: str) -> bytes:
    try:
        return bytes(importlib.import_module(f"{stem.replace('/', '.')}_pb2").DESCRIPTOR.serialized_pb)
    except ImportError:
        raise SchemaError(f"imports {stem}.proto, which is not known") from None


def _compiled(source: str, imports: dict[str, Any]) -> Any:
    """In a process of its own, because protoc writes its complaints to standard error."""
    importlib.import_module("grpc_tools")  # so that its absence is not blamed on the schema
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schema.proto").write_text(source, encoding="utf-8")
        Path(folder, "imports").write_bytes(
            descriptor_pb2.FileDescriptorSet(file=imports.values()).SerializeToString()
        )
        words = ["-I.", "--descriptor_set_in=imports", "--descriptor_set_out=compiled", "schema.proto"]
        protoc = subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *words], cwd=folder, capture_output=True, text=True
        )
        if protoc.returncode < 0:
            raise OSError(f"protoc was ended by signal {-protoc.returncode}")
        if protoc.returncode:
            raise SchemaError(f"is not valid Protobuf: {' '.join(protoc.stderr.split())[:300]}")
        return descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file[0]
