"""Load the weights of an exported ONNX model, to continue its training."""

from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

_BATCH_NORMS = nn.BatchNorm1d | nn.BatchNorm2d


@torch.no_grad()
def load_weights(networks: Sequence[nn.Module], file: Path) -> None:
    """Copy the weights in `file` into newly constructed `networks`, in graph order."""
    graph = onnx.load(file).graph
    weights = {
        tensor.name.removesuffix(".half"): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in graph.initializer
    }
    nodes = [node for node in graph.node if node.op_type in ("Conv", "Gemm", "Exp")]
    sources = [weights[key] for node in nodes for key in node.input if key in weights]
    targets = [parameter for network in networks for parameter in _list_parameters(network)]
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


@torch.no_grad()
def unfold_batch_norms(network: nn.Module, *batch: Tensor) -> None:
    """Set each batch norm to this batch's statistics, without changing what `network` computes."""

    def set_statistics(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), dim=1)
        layer.running_mean.copy_(mean)
        layer.running_var.copy_(variance)
        layer.weight.copy_((variance + layer.eps).sqrt())
        layer.bias.add_(mean)

    layers = [layer for layer in network.modules() if isinstance(layer, _BATCH_NORMS)]
    hooks = [layer.register_forward_pre_hook(set_statistics) for layer in layers]
    network.eval()(*batch)
    for hook in hooks:
        hook.remove()


def _list_parameters(network: nn.Module) -> list[Tensor]:
    """Return the parameters in graph order. Export folds each batch norm into a bias."""
    parameters = []
    for layer in network.modules():
        if isinstance(layer, _BATCH_NORMS):
            parameters.append(layer.bias)
        elif layer is not network:
            parameters += layer.parameters(recurse=False)
    return [*parameters, *network.parameters(recurse=False)]
