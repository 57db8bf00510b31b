"""How the compiler's time and memory grow with a model's nodes and with its batch."""

import statistics
import subprocess
from pathlib import Path

import embedded

ROUNDS = 3


def measure(binary: Path, model: Path) -> tuple[float, float]:
    """Seconds and megabytes."""
    command = ["/usr/bin/time", "-f%e %M", str(binary), str(model), "-o", f"{model}.so"]
    seconds, kilobytes = subprocess.run(command, capture_output=True, check=True).stderr.split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def print_table(binary: Path, scratch: Path) -> None:
    cases = [(100, 8), (1000, 8), (10000, 8), (1000, 80), (1000, 800)]
    paths = [scratch / f"chain-{nodes}-{batch}.onnx" for nodes, batch in cases]
    for (nodes, batch), path in zip(cases, paths, strict=True):
        # Neighbouring widths rarely repeat, so nearly every layer needs a kernel of its own.
        widths = [16 + layer * layer % 101 + layer % 7 for layer in range(nodes // 2 + 1)]
        embedded.write_perceptron(path, widths, batch)
    samples = [[measure(binary, path) for path in paths] for _ in range(ROUNDS)]
    print("| Nodes | Batch | Compile | Peak memory |\n|--:|--:|--:|--:|")
    for (nodes, batch), own in zip(cases, zip(*samples, strict=True), strict=True):
        seconds, megabytes = map(statistics.median, zip(*own, strict=True))
        print(f"| {nodes:,} | {batch} | {seconds:.2f} s | {megabytes:.0f} MB |")
