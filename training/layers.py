"""The convolution block, training loop and ONNX export that the networks share."""

import io
import warnings
from collections.abc import Callable
from functools import cache

import onnx
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR, OneCycleLR

Size = int | tuple[int, int]
_CPU_BFLOAT16_FEATURES = ("avx512_bf16", "amx_bf16", "bf16")


def create_conv_block(
    in_channels: int, out_channels: int, kernel_size: Size = 3, stride: Size = 1, padding: Size = 1
) -> nn.Module:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def train_network(
    network: nn.Module,
    compute_loss: Callable[[], Tensor],
    step_count: int,
    learning_rate: float,
    *,
    linear_decay: bool = False,
) -> None:
    """Minimize `compute_loss`, which draws a new batch, with AdamW.

    The learning rate follows one cycle, or with `linear_decay` a short warm-up and a line to zero.
    """
    network.to(memory_format=torch.channels_last).train()
    groups = [
        {"params": [p for p in network.parameters() if p.ndim > 1], "weight_decay": 0.05},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0},
    ]
    if linear_decay:
        optimizer = torch.optim.AdamW(groups, learning_rate, betas=(0.9, 0.98), fused=True)
        scheduler = LambdaLR(
            optimizer, lambda step: min((step + 1) / 0.05, (step_count - step) / 0.95) / step_count
        )
    else:
        optimizer = torch.optim.AdamW(groups, fused=True)
        scheduler = OneCycleLR(optimizer, learning_rate, step_count, pct_start=0.1)
    for _ in range(step_count):
        optimizer.zero_grad()
        compute_loss().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2)
        optimizer.step()
        scheduler.step()
    network.eval()


@cache
def supports_bfloat16(device_type: str) -> bool:
    """Return whether the device has bfloat16 instructions. Emulation is slower than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # Older PyTorch versions cannot report the CPU's features.
    capabilities = getattr(torch.cpu, "get_capabilities", dict)()
    return device_type == "cpu" and any(map(capabilities.get, _CPU_BFLOAT16_FEATURES))


def create_autocast(device: torch.device) -> torch.autocast:
    """Return a context that computes in bfloat16 if `device` supports it, or else in float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=supports_bfloat16(device.type))


def export_onnx(network: nn.Module, input_name: str, example_input: Tensor) -> bytes:
    """Return an ONNX model in which the first two axes of the input are dynamic."""
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter, unlike the dynamo exporter, writes no local paths into the file.
        torch.onnx.export(
            network.eval(),
            (example_input,),
            file,
            input_names=[input_name],
            dynamic_axes={input_name: [0, 1]},
            dynamo=False,
        )
    return _convert_weights_to_float16(file.getvalue())


def _convert_weights_to_float16(model_content: bytes) -> bytes:
    """Halve the file size. The runtime casts the weights to float32 once, at load time."""
    model = onnx.load_from_string(model_content)
    for weights in model.graph.initializer:
        values, name = onnx.numpy_helper.to_array(weights), weights.name
        if values.dtype == "float32" and values.size > 1000:
            weights.CopyFrom(onnx.numpy_helper.from_array(values.astype("float16"), f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            model.graph.node.insert(0, cast)
    return model.SerializeToString()
