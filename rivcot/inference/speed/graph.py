"""Building an ONNX graph whose linear layers multiply in 8 bits."""

import math
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from torch import Tensor, nn

RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators
_BLOCK = 32
_LARGEST = 127
_ROWS = 256  # of a weight are converted at a time, so that they stay in the processor's cache


def _hadamard(side: int) -> Tensor:
    """Orthogonal, and its own inverse."""
    matrix = torch.ones(1, 1)
    while len(matrix) < side:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix / math.sqrt(side)


def _quantized(weights: Sequence[Tensor], rotation: Tensor) -> tuple[Tensor, Tensor]:
    """The rotated weights side by side as whole numbers, [inputs, outputs], and a scale for each output.

    AVX2 adds two neighbouring products in 16 bits. So that they cannot overflow, a pair's sum is in range as well.
    """
    numbers, scales = [], []
    for rows in (rows for weight in weights for rows in weight.detach().split(_ROWS)):
        rotated = (rows.reshape(-1, len(rotation)) @ rotation).view_as(rows)
        pairs = rotated[:, 0::2] + rotated[:, 1::2]
        scales.append(torch.maximum(rotated.abs().amax(1), pairs.abs_().amax(1)).clamp(min=1e-12) / _LARGEST)
        numbers.append(rotated.div_(scales[-1][:, None]).round_().to(torch.int8).T.contiguous())
    return torch.cat(numbers, dim=1), torch.cat(scales)


class Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._constants: list[TensorProto] = []
        self._weights: dict[str, onnxruntime.OrtValue] = {}
        self._names = (f"v{number}" for number in count())

    def input(self, name: str, kind: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, None))
        return name

    def constant(self, value: Tensor | np.ndarray | Sequence[int]) -> str:
        name = next(self._names)
        array = value.detach().numpy() if isinstance(value, Tensor) else np.asarray(value)
        if array.dtype == np.int8:  # handed over apart from the graph, which may have at most 2 GB
            self._weights[name] = onnxruntime.OrtValue.ortvalue_from_numpy(array)
            tensor = TensorProto(name=name, data_type=TensorProto.INT8, dims=array.shape)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=name)
        else:
            tensor = numpy_helper.from_array(array, name)
        self._constants.append(tensor)
        return name

    def nodes(self, kind: str, inputs: Sequence[str], outputs: Sequence[str | None], **attributes: Any) -> list[str]:
        """One node with several outputs. Those that are None get a name of their own."""
        names = [next(self._names) if name is None else name for name in outputs]
        self._nodes.append(helper.make_node(kind, inputs, names, **attributes))
        return names

    def node(self, kind: str, *inputs: str, **attributes: object) -> str:
        return self.nodes(kind, inputs, [None], **attributes)[0]

    def reshaped(self, value: str, *shape: int) -> str:
        return self.node("Reshape", value, self.constant(shape))

    def linears(self, value: str, *groups: Sequence[nn.Linear]) -> list[str]:
        """[tokens, inputs] through each group of layers, which lie side by side as one product.

        Each token has a scale of its own, so its neighbours cost it no precision. A few features are far larger
        than the rest and would take up that whole scale, so features and weights are first rotated in blocks.
        """
        width = groups[0][0].in_features
        rotation = _hadamard(math.gcd(width, _BLOCK))
        rotated = self.node("MatMul", self.reshaped(value, -1, len(rotation)), self.constant(rotation))
        rotated = self.reshaped(rotated, -1, width)
        largest = self.node("ReduceMax", self.node("Abs", rotated), self.constant([1]))
        step, zero = self.constant(np.array(1 / _LARGEST, np.float32)), self.constant(np.array(128, np.uint8))
        tokens = self.node("QuantizeLinear", self.node("Div", rotated, largest), step, zero)
        products = []
        for layers in groups:
            numbers, scales = _quantized([layer.weight for layer in layers], rotation)
            inputs = tokens, self.constant(numbers), largest, self.constant(scales / _LARGEST), zero
            product = self.node("MatMulIntegerToFloat", *inputs, domain=RUNTIME)
            if layers[0].bias is not None:
                product = self.node("Add", product, self.constant(torch.cat([layer.bias for layer in layers])))
            products.append(product)
        return products

    def linear(self, value: str, *layers: nn.Linear) -> str:
        return self.linears(value, layers)[0]

    def session(self, outputs: Sequence[str]) -> onnxruntime.InferenceSession:
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "rivcot", self._inputs, results, self._constants)
        versions = [helper.make_opsetid("", 21), helper.make_opsetid(RUNTIME, 1)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # it is fused as built
        options.enable_mem_pattern = False  # it would keep a plan for each shape
        options.add_session_config_entry("session.force_spinning_stop", "1")  # the cores go to the next part
        options.add_external_initializers(list(self._weights), list(self._weights.values()))
        model = helper.make_model(graph, opset_imports=versions, ir_version=10)
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
