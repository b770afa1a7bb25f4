"""Builds the weightless ONNX graphs of whisper-base: python -m training.whisper_graph

Initializers carry the tensor names of the checkpoint and no data. `audio.asr.whisper_model` binds
them at load time, and quantizes `NAME:int8` and `NAME:scale` from the matrix `NAME`.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

LAYER_COUNT, HEAD_COUNT, WIDTH = 6, 8, 512
MEL_BAND_COUNT, VOCABULARY_SIZE = 80, 51865
ALIGNMENT_HEADS = {3: [1], 4: [2, 3, 7], 5: [1, 2, 4, 6]}
"""Cross-attention heads that follow the audio, by layer, from generation_config.json."""
HEAD_WIDTH = WIDTH // HEAD_COUNT
OUTPUT_DIRECTORY = Path(__file__).parents[1] / "src" / "talkproof" / "models"


class GraphBuilder:
    def __init__(self, *, is_quantized: bool) -> None:
        self.is_quantized = is_quantized
        self.nodes, self.initializers, self.inputs, self.outputs = [], [], [], []

    def add_node(self, operator: str, *inputs: str, **attributes) -> str:
        output = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_input(self, name: str, shape: list, data_type: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, data_type, shape))
        return name

    def add_output(self, name: str, value: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def add_constant(self, value, dtype=np.int64) -> str:
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def add_weight(self, name: str, shape: list[int], data_type: int = TensorProto.FLOAT) -> str:
        name = f"model.{name}"
        tensor = TensorProto(name=name, dims=shape, data_type=data_type)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="bound-at-load-time")
        self.initializers.append(tensor)
        return name

    def add_linear(
        self, x: str, name: str, shape: tuple[int, int] = (WIDTH, WIDTH), has_bias: bool = True
    ) -> str:
        """`shape` is (input width, output width)."""
        bias = [self.add_weight(f"{name}.bias", [shape[1]])] if has_bias else []
        if not self.is_quantized:
            weight = self.add_weight(f"{name}.weight", [shape[1], shape[0]])
            return self.add_node("Gemm", x, weight, *bias, transB=1)
        weight = self.add_weight(f"{name}.weight:int8", list(shape), TensorProto.INT8)
        scale = self.add_weight(f"{name}.weight:scale", [shape[1]])
        inputs = [x, weight, scale, "", *bias]  # no zero point
        return self.add_node("DynamicQuantizeMatMul", *inputs, domain="com.microsoft")

    def add_layer_norm(self, x: str, name: str) -> str:
        scale, bias = (self.add_weight(f"{name}.{part}", [WIDTH]) for part in ("weight", "bias"))
        return self.add_node("LayerNormalization", x, scale, bias)

    def add_convolution(self, x: str, name: str, input_width: int, stride: int) -> str:
        weight = self.add_weight(f"{name}.weight", [WIDTH, input_width, 3])
        bias = self.add_weight(f"{name}.bias", [WIDTH])
        return self.add_node(
            "Gelu", self.add_node("Conv", x, weight, bias, pads=[1, 1], strides=[stride])
        )

    def split_heads(self, x: str, is_key: bool = False) -> str:
        """(rows, width) to (heads, rows, head width), or (heads, head width, rows) for keys."""
        x = self.add_node("Reshape", x, self.add_constant([0, HEAD_COUNT, HEAD_WIDTH]))
        return self.add_node("Transpose", x, perm=[1, 2, 0] if is_key else [1, 0, 2])

    def add_keys_and_values(self, x: str, name: str) -> tuple[str, str]:
        keys = self.add_linear(x, f"{name}.k_proj", has_bias=False)
        return keys, self.add_linear(x, f"{name}.v_proj")

    def add_attention(
        self, x: str, name: str, keys: str, values: str, mask: str | None = None
    ) -> tuple[str, str]:
        """The output and the attention weights. `keys` and `values` are split by head."""
        scale = self.add_constant(HEAD_WIDTH**-0.5, np.float32)
        queries = self.add_node("Mul", self.add_linear(x, f"{name}.q_proj"), scale)
        scores = self.add_node("MatMul", self.split_heads(queries), keys)
        weights = self.add_node("Softmax", self.add_node("Add", scores, mask) if mask else scores)
        heads = self.add_node("Transpose", self.add_node("MatMul", weights, values), perm=[1, 0, 2])
        merged = self.add_node("Reshape", heads, self.add_constant([0, WIDTH]))
        return self.add_linear(merged, f"{name}.out_proj"), weights

    def add_feed_forward(self, x: str, layer: str) -> str:
        hidden = self.add_layer_norm(x, f"{layer}.final_layer_norm")
        hidden = self.add_node("Gelu", self.add_linear(hidden, f"{layer}.fc1", (WIDTH, 4 * WIDTH)))
        return self.add_node("Add", x, self.add_linear(hidden, f"{layer}.fc2", (4 * WIDTH, WIDTH)))

    def build_model(self, name: str) -> onnx.ModelProto:
        graph = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.initializers)
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def build_encoder() -> onnx.ModelProto:
    """A log-mel spectrogram of any length to each decoder layer's cross-attention inputs."""
    graph = GraphBuilder(is_quantized=False)  # int8 here adds about 10% to the word errors
    x = graph.add_input("log_mel", [1, MEL_BAND_COUNT, "hops"])
    x = graph.add_convolution(x, "encoder.conv1", MEL_BAND_COUNT, stride=1)
    x = graph.add_convolution(x, "encoder.conv2", WIDTH, stride=2)
    x = graph.add_node("Transpose", graph.add_node("Squeeze", x, graph.add_constant([0])))
    x = graph.add_node("Add", x, graph.add_input("positions", ["frames", WIDTH]))
    for index in range(LAYER_COUNT):
        layer = f"encoder.layers.{index}"
        hidden = graph.add_layer_norm(x, f"{layer}.self_attn_layer_norm")
        keys, values = graph.add_keys_and_values(hidden, f"{layer}.self_attn")
        keys, values = graph.split_heads(keys, is_key=True), graph.split_heads(values)
        hidden, _ = graph.add_attention(hidden, f"{layer}.self_attn", keys, values)
        x = graph.add_feed_forward(graph.add_node("Add", x, hidden), layer)
    x = graph.add_layer_norm(x, "encoder.layer_norm")
    for index in range(LAYER_COUNT):
        keys, values = graph.add_keys_and_values(x, f"decoder.layers.{index}.encoder_attn")
        graph.add_output(f"audio_keys_{index}", graph.split_heads(keys, is_key=True))
        graph.add_output(f"audio_values_{index}", graph.split_heads(values))
    return graph.build_model("whisper_encoder")


def build_decoder() -> onnx.ModelProto:
    """One step over new tokens. `mask` selects the cached and new tokens that each attends to."""
    graph = GraphBuilder(is_quantized=True)
    x = graph.add_input("embeddings", ["tokens", WIDTH])
    mask = graph.add_input("mask", ["tokens", "all_tokens"])
    cache = graph.add_input("cache", ["cached_tokens", 2 * LAYER_COUNT, WIDTH])
    output_rows = graph.add_input("output_rows", ["outputs"], TensorProto.INT64)
    cache_updates, alignments = [], []
    for index in range(LAYER_COUNT):
        layer = f"decoder.layers.{index}"
        hidden = graph.add_layer_norm(x, f"{layer}.self_attn_layer_norm")
        projections = []
        for update in graph.add_keys_and_values(hidden, f"{layer}.self_attn"):
            cached = graph.add_node("Gather", cache, graph.add_constant(len(cache_updates)), axis=1)
            projections.append(graph.add_node("Concat", cached, update, axis=0))
            cache_updates.append(graph.add_node("Unsqueeze", update, graph.add_constant([1])))
        keys = graph.split_heads(projections[0], is_key=True)
        values = graph.split_heads(projections[1])
        hidden, _ = graph.add_attention(hidden, f"{layer}.self_attn", keys, values, mask)
        x = graph.add_node("Add", x, hidden)

        hidden = graph.add_layer_norm(x, f"{layer}.encoder_attn_layer_norm")
        keys = graph.add_input(f"audio_keys_{index}", [HEAD_COUNT, HEAD_WIDTH, "frames"])
        values = graph.add_input(f"audio_values_{index}", [HEAD_COUNT, "frames", HEAD_WIDTH])
        hidden, weights = graph.add_attention(hidden, f"{layer}.encoder_attn", keys, values)
        if heads := ALIGNMENT_HEADS.get(index):
            alignments.append(graph.add_node("Gather", weights, graph.add_constant(heads)))
        x = graph.add_feed_forward(graph.add_node("Add", x, hidden), layer)
    x = graph.add_layer_norm(graph.add_node("Gather", x, output_rows), "decoder.layer_norm")
    logits = graph.add_linear(x, "decoder.embed_tokens", (WIDTH, VOCABULARY_SIZE), has_bias=False)
    graph.add_output("log_probabilities", graph.add_node("LogSoftmax", logits))
    graph.add_output("cache_update", graph.add_node("Concat", *cache_updates, axis=1))
    heads = graph.add_node("Concat", *alignments, axis=0)
    attention = graph.add_node("ReduceMean", heads, graph.add_constant([0]), keepdims=0)
    graph.add_output("attention", attention)
    return graph.build_model("whisper_decoder")


if __name__ == "__main__":
    for model in (build_encoder(), build_decoder()):
        (OUTPUT_DIRECTORY / f"{model.graph.name}.onnx").write_bytes(model.SerializeToString())
