"""Opens a model file, trusting nothing in it, and defines how its version is derived."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path

import onnxruntime
from pydantic import ValidationError

from fraudstream.errors import FraudstreamError
from fraudstream.model.card import FORMAT_VERSION, ModelCard
from fraudstream.model.screening import barred_content

CARD_KEY = "fraudstream.card"
LEARNT_ROWS_KEY = "fraudstream.learnt_rows"
MAX_MODEL_BYTES = 512 * 2**20
MAX_WORKING_BYTES = 2**30
BLANK_VERSION = "0" * 12

WAY_OUT = "copy it again, or make one with fraudstream train"


def shipped_model() -> Path:
    """The default model: inside the package in a wheel, in `models/` in a checkout."""
    package = Path(__file__).parents[1]
    in_checkout = package.parent / "models" / "default.onnx"
    in_wheel = package / "default.onnx"
    return in_checkout if in_checkout.exists() and not in_wheel.exists() else in_wheel


def read_model(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise FraudstreamError(f"model {path} is not a file: name an .onnx file")
        if (size := path.stat().st_size) > MAX_MODEL_BYTES:
            raise FraudstreamError(
                f"model {path} has {size:,} bytes, over the limit of "
                f"{MAX_MODEL_BYTES // 2**20} MiB: check that it is the right file"
            )
        return path.read_bytes()
    except OSError as error:
        raise FraudstreamError(
            f"cannot read model {path}: {error.strerror}; "
            "check the path, or make one with fraudstream train"
        ) from error


def open_session(content: bytes) -> onnxruntime.InferenceSession:
    """A session on one thread that sleeps when idle, has capped memory and reads no other file."""
    _register_capped_memory()
    # The package turns telemetry off when it is imported. This is for a program that imported
    # onnxruntime earlier.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4  # its failures reach us as exceptions
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.load_model_format", "ONNX")
    options.add_session_config_entry("session.use_env_allocators", "1")
    # A graph may keep its weights in other files. No file lies under the null device.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    return onnxruntime.InferenceSession(
        content,
        options,
        providers=["CPUExecutionProvider"],
        enable_fallback=False,
        disabled_optimizers=["ConstantFolding"],  # It runs the graph outside the capped memory.
    )


@cache
def _register_capped_memory() -> None:
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(
        memory, onnxruntime.OrtArenaCfg({"max_mem": MAX_WORKING_BYTES})
    )


def open_model(content: bytes, name: str) -> tuple[onnxruntime.InferenceSession, ModelCard]:
    """The graph and its card, once they are known to be whole and to agree."""
    try:
        if barred := barred_content(content):
            raise FraudstreamError(
                f"model {name} holds {barred}, and is refused: make one with fraudstream train"
            )
        session = open_session(content)
        metadata = session.get_modelmeta().custom_metadata_map
    except FraudstreamError:
        raise
    except Exception as error:  # onnxruntime's exceptions share no narrower base
        raise FraudstreamError(
            f"model {name} is damaged, cut short or not a self-contained ONNX file: {WAY_OUT}"
        ) from error
    if CARD_KEY not in metadata:
        raise FraudstreamError(f"model {name} has no fraudstream card: {WAY_OUT}")
    card = _parse_card(metadata[CARD_KEY], name)
    if card.version != _version_of(_swap_version(content, card.version, BLANK_VERSION)):
        raise FraudstreamError(
            f"model {name} is damaged or was edited, as its content does not match "
            f"its version: {WAY_OUT}"
        )
    takes = [(each.type, each.shape[1:]) for each in session.get_inputs()]
    gives = [(each.type, len(each.shape)) for each in session.get_outputs()]
    if takes != [("tensor(float)", [len(card.inputs)])] or gives != [("tensor(double)", 1)]:
        raise FraudstreamError(
            f"model {name} does not fit its card, which promises float32 "
            f"[batch, {len(card.inputs)}] in and float64 [batch] out: train it again"
        )
    return session, card


def stamp_version(content: bytes) -> bytes:
    """Replace the blank version in a file's card by the hash of the file."""
    return _swap_version(content, BLANK_VERSION, _version_of(content))


def _version_of(blank_content: bytes) -> str:
    return hashlib.sha256(blank_content).hexdigest()[: len(BLANK_VERSION)]


def _swap_version(content: bytes, old: str, new: str) -> bytes:
    return content.replace(f'"version":"{old}"'.encode(), f'"version":"{new}"'.encode())


def _parse_card(text: str, name: str) -> ModelCard:
    try:
        format_version = json.loads(text)["format_version"]
        if format_version > FORMAT_VERSION:
            raise FraudstreamError(
                f"model {name} has format {format_version}, and this fraudstream reads "
                f"format {FORMAT_VERSION}: upgrade fraudstream"
            )
        return ModelCard.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "card"
        raise FraudstreamError(
            f"model {name} has a damaged card ({field}: {first['msg']}): {WAY_OUT}"
        ) from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise FraudstreamError(f"model {name} has a damaged card: {WAY_OUT}") from error
