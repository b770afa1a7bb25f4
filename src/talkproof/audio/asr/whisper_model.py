"""Runs whisper-base: the bundled weightless ONNX graphs, bound to OpenAI's checkpoint."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import onnxruntime

from talkproof.config import get_runtime_settings
from talkproof.models.catalog import WHISPER_WEIGHTS
from talkproof.models.runtime import read_bundled_file
from talkproof.models.safetensors import SafetensorsFile
from talkproof.types import FloatArray

MAX_FRAME_COUNT = 1500
_MAX_THREAD_COUNT = 2
_MAX_QUANTIZED_WEIGHT = 64  # larger ones saturate the 16-bit sums of AVX2's int8 instructions
_TOKEN_EMBEDDINGS = "model.decoder.embed_tokens.weight"
_LOAD_LOCK = threading.Lock()


@dataclass(eq=False)
class TokenNode:
    """A token in a tree of sequences. `WhisperModel.decode_tokens` sets its arrays."""

    token: int
    ancestors: tuple["TokenNode", ...] = ()
    cache: FloatArray = field(init=False)
    """(12, 512) self-attention keys and values."""
    log_probabilities: FloatArray = field(init=False)
    """Of the next token."""
    attention: FloatArray = field(init=False)
    """(frames,) where in the audio the next token is."""


def create_branch(parent: TokenNode | None, tokens: Sequence[int]) -> list[TokenNode]:
    """Return the nodes of `tokens`, as a sequence that continues `parent`."""
    path = [*parent.ancestors, parent] if parent else []
    for token in tokens:
        path.append(TokenNode(token, tuple(path)))
    return path[-len(tokens) :]


class WhisperModel:
    """It is thread-safe."""

    def __init__(self, checkpoint: SafetensorsFile) -> None:
        self._token_embeddings = checkpoint.map_tensor(_TOKEN_EMBEDDINGS)
        self._token_positions = checkpoint.read_tensor("model.decoder.embed_positions.weight")
        self._frame_positions = checkpoint.read_tensor("model.encoder.embed_positions.weight")
        names = [name for name in checkpoint.names if "embed_positions" not in name]
        # The encoder graph includes the cross-attention keys and values, which are computed once.
        parts = ("model.encoder.", "encoder_attn.k_proj", "encoder_attn.v_proj")
        encoder_names = [name for name in names if any(part in name for part in parts)]
        decoder_weights: dict[str, np.ndarray] = {}
        for name in sorted(set(names) - set(encoder_names)):
            decoder_weights |= _quantize_matrix(name, checkpoint.read_tensor(name))
        self._decoder = _create_session("whisper_decoder.onnx", decoder_weights)
        decoder_weights.clear()
        self._encoder = _create_session(
            "whisper_encoder.onnx", {name: checkpoint.read_tensor(name) for name in encoder_names}
        )

    def encode_audio(self, log_mel: FloatArray) -> dict[str, FloatArray]:
        """Return the decoder's audio inputs. The encoder runs on `log_mel` alone, not on 30 s."""
        positions = self._frame_positions[: log_mel.shape[1] // 2]
        values = self._encoder.run(None, {"log_mel": log_mel[None], "positions": positions})
        return {o.name: value for o, value in zip(self._encoder.get_outputs(), values, strict=True)}

    def decode_tokens(
        self, encoding: dict[str, FloatArray], nodes: list[TokenNode], first_output: int = 0
    ) -> None:
        """Run all `nodes` in one step. Each ancestor is among them, or was decoded before.

        Nodes before index `first_output` get no `log_probabilities`.
        """
        ancestors = dict.fromkeys(ancestor for node in nodes for ancestor in node.ancestors)
        cached = [node for node in ancestors if node not in nodes]
        columns = {node: index for index, node in enumerate(cached + nodes)}
        mask = np.full((len(nodes), len(columns)), -np.inf, np.float32)
        for row, node in zip(mask, nodes, strict=True):
            row[[columns[visible] for visible in (*node.ancestors, node)]] = 0
        embeddings = self._token_embeddings[[node.token for node in nodes]]
        inputs = {
            "embeddings": embeddings + self._token_positions[[len(n.ancestors) for n in nodes]],
            "mask": mask,
            "cache": np.array([node.cache for node in cached], np.float32).reshape(-1, 12, 512),
            "output_rows": np.arange(first_output, len(nodes), dtype=np.int64),
        }
        log_probabilities, caches, attention = self._decoder.run(None, inputs | encoding)
        for index, node in enumerate(nodes):
            node.cache, node.attention = caches[index], attention[index]
        for node, row in zip(nodes[first_output:], log_probabilities, strict=True):
            node.log_probabilities = row


def load_whisper_model() -> WhisperModel:
    """Return the process's one model. Raises SetupError if it cannot be downloaded."""
    with _LOAD_LOCK:
        return _load_model()


@cache
def _load_model() -> WhisperModel:
    return WhisperModel(SafetensorsFile(WHISPER_WEIGHTS.fetch_file()))


def _quantize_matrix(name: str, weight: FloatArray) -> dict[str, np.ndarray]:
    """Convert a matrix to int8 with one scale per output. Vectors stay as they are."""
    if weight.ndim == 1:
        return {name: weight}
    scale = np.maximum(weight.max(axis=1), -weight.min(axis=1)) / _MAX_QUANTIZED_WEIGHT
    weight /= scale[:, None]
    quantized = np.rint(weight, out=weight).astype(np.int8)
    return {f"{name}:int8": np.ascontiguousarray(quantized.T), f"{name}:scale": scale}


def _create_session(
    graph_name: str, weights: dict[str, np.ndarray]
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(_MAX_THREAD_COUNT, get_runtime_settings().thread_count)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = False  # it would keep the peak of the longest recording
    options.log_severity_level = 3  # errors only
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(weight) for weight in weights.values()]
    options.add_external_initializers(list(weights), values)  # the session copies them
    graph = read_bundled_file(graph_name)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
