"""Step 3: write model.onnx, with int8 weights, and tokenizer.json."""

import argparse
import copy
import shutil
import tempfile
from pathlib import Path

import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic  # type: ignore[import-untyped]
from torch import Tensor, nn
from training.verifier.network import HEAD, HEADS, LAYERS, Memory, Network, Texts, View
from training.verifier.train import load


class _Words(nn.Module):
    """Embeddings in int8, with a scale for each word."""

    codes: Tensor
    scales: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("scales", weight.abs().amax(1, keepdim=True) / 127)
        self.register_buffer("codes", (weight / self.scales).round().to(torch.int8))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.codes.index_select(0, tokens).float() * self.scales.index_select(0, tokens)


class Graph(nn.Module):
    """One text and its memory. An excerpt is a text without memory, so one set of weights serves both."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, tokens: Tensor, marks: Tensor, matches: Tensor, relevance: Tensor, *memory: Tensor
    ) -> tuple[Tensor, ...]:
        size = tokens.shape[0]
        memories = [Memory(*memory[n : n + 3]) for n in range(0, 3 * LAYERS, 3)]
        kept: list[Memory] = []
        text = Texts(tokens, size - 1 - torch.arange(size))
        labels, doubts = self.network(text, marks, memories, View(matches, relevance), kept)
        return labels[0].softmax(0), doubts.sigmoid(), *(tensor for layer in kept for tensor in layer)


def export(network: Network, path: Path, quantised: bool = True) -> None:
    network = copy.deepcopy(network)
    network.words = _Words(network.words.weight.detach())  # type: ignore[assignment]
    own, seen = 9, 20
    inputs = {
        "tokens": (torch.ones(own, dtype=torch.int64), {0: "T"}),
        "marks": (torch.zeros(own, 3, dtype=torch.int64), {0: "T"}),
        "matches": (torch.zeros(own, seen), {0: "T", 1: "M"}),
        "relevance": (torch.zeros(seen), {0: "M"}),
    }
    for n in range(LAYERS):
        inputs[f"keys_{n}"] = torch.zeros(HEADS, seen, HEAD), {1: "M"}
        inputs[f"values_{n}"] = torch.zeros(HEADS, seen, HEAD), {1: "M"}
        inputs[f"biases_{n}"] = torch.zeros(HEADS, seen), {1: "M"}
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / "plain.onnx" if quantised else path
        torch.onnx.export(
            Graph(network).eval(),
            tuple(example for example, _ in inputs.values()),
            plain,
            input_names=list(inputs),
            output_names=["chances", "doubts", *(f"new_{name}" for name in list(inputs)[4:])],
            dynamic_axes={name: axes for name, (_, axes) in inputs.items()},
            opset_version=17,
            dynamo=False,
        )
        if quantised:
            _quantise(plain, path)


def _quantise(plain: Path, path: Path) -> None:
    model = onnx.load(plain)
    # Without VNNI, x86 sums pairs of products in 16 bits. Weights of 7 bits cannot overflow that.
    exact = [
        node.name
        for node in model.graph.node
        if any(head in node.name for head in ("pool", "classify", "doubt"))
    ]
    quantize_dynamic(
        model,
        path,
        ["MatMul"],
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
        nodes_to_exclude=exact,
    )
    model = onnx.load(path)
    # Position tables are stored as halves, and widened once when the model loads.
    for tensor in model.graph.initializer:
        if "position_" in tensor.name:
            name = tensor.name
            tensor.CopyFrom(
                numpy_helper.from_array(numpy_helper.to_array(tensor).astype("float16"), f"{name}.half")
            )
            model.graph.node.insert(
                0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
    onnx.save(model, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--float", action="store_true", help="keep the layers in float32, to see what int8 costs"
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    export(load(options.run)[0], options.out / "model.onnx", not options.float)
    shutil.copy(options.run / "tokenizer.json", options.out)


if __name__ == "__main__":
    main()
