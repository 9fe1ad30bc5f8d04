"""Looks through an ONNX file, before any runtime does, for what a model must not hold.

The `onnx` package is not part of a plain install, so this declares the few fields that matter.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

STANDARD_DOMAINS = {b"", b"ai.onnx", b"ai.onnx.ml"}
BARRED_OPERATORS = {
    b"Loop": "a Loop, which might never end",
    b"StringNormalizer": "a StringNormalizer, which reads locale files",
}

# By message: each field's number in onnx.proto, its name here, and its type.
SCHEMA = {
    "Model": [(7, "graph", "Graph"), (25, "function", "bytes")],
    "Graph": [(1, "node", "Node"), (5, "tensor", "Tensor"), (15, "sparse", "bytes")],
    "Node": [(4, "operator", "bytes"), (5, "attribute", "Attribute"), (7, "domain", "bytes")],
    "Attribute": [
        *[(5, "tensor", "Tensor"), (10, "tensors", "Tensor")],
        *[(6, "graph", "Graph"), (11, "graphs", "Graph")],
        *[(22, "sparse", "bytes"), (23, "sparses", "bytes")],
    ],
    "Tensor": [(13, "external", "bytes")],
}
BARRED_FIELDS = {
    "external": "weights that are kept in another file",
    "function": "operators of its own",
    **dict.fromkeys(("sparse", "sparses"), "a sparse tensor, which may unfold to any size"),
}


def barred_content(content: bytes) -> str | None:
    """The first barred thing in a model, in words. Raises protobuf's `DecodeError`."""
    return next(_findings(_model_class().FromString(content)), None)


def _findings(message: Any) -> Iterator[str]:
    for field, entries in message.ListFields():
        if field.name in BARRED_FIELDS:
            yield BARRED_FIELDS[field.name]
        elif field.name == "domain":
            yield from ("a custom operator" for each in entries if each not in STANDARD_DOMAINS)
        elif field.name == "operator":
            yield from filter(None, map(BARRED_OPERATORS.get, entries))
        else:
            for entry in entries:
                yield from _findings(entry)


@cache
def _model_class() -> Any:
    """Every field is declared repeated, so that one given twice cannot hide its first value."""
    declared = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="screening.proto")
    for message_name, fields in SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, name, kind in fields:
            field = message.field.add(name=name, number=number, label=declared.LABEL_REPEATED)
            if kind == "bytes":
                field.type = declared.TYPE_BYTES
            else:
                field.type, field.type_name = declared.TYPE_MESSAGE, kind
    return message_factory.GetMessages([file])["Model"]
