"""Times language models with --state, beside ONNX Runtime and llama.cpp.

In its turn, each engine reads a prompt, and then takes the following tokens one at a time.
"""

import argparse
import ctypes
import math
import shlex
import statistics
import time
from functools import partial
from pathlib import Path
from typing import Protocol

import llama_cpp
import numpy as np
import tensorc
from models import accuracy, compiler, language, samples
from models.cache import obtain
from models.ports import Array

from benchmarks import dynamic, report, timing

PROMPT = 512
STEPS = 64
# The streams that the probe of memory reads at once, and the floats in each.
PROBE_ROW = 4, 16384
OURS, ONNX_RUNTIME, LLAMA = "tensorc", "ONNX Runtime", "llama.cpp"
# llama.cpp rounds the weights in its own way. Another model's logits would lie further off.
SAME_MODEL = 0.6


class Decoder(Protocol):
    def reset(self) -> None: ...

    def feed(self, tokens: Array, seen: int) -> Array:
        """Takes the tokens from `seen` on, and returns the last one's logits."""


def feeds_for(tokens: Array, seen: int) -> dict[str, Array]:
    return {"input_ids": tokens[None, seen:], "attention_mask": np.ones((1, len(tokens)), "i8")}


class Ours:
    """Calls `invoke` as a C program would, so that the logits are not copied."""

    def __init__(self, library: Path, threads: int) -> None:
        self.model = tensorc.load(library, threads=threads)

    def reset(self) -> None:
        self.model.reset()

    def feed(self, tokens: Array, seen: int) -> Array:
        given = list(map(tensorc._as_tensor, feeds_for(tokens, seen).values(), self.model.inputs))
        outputs = (tensorc._Tensor * 1)()
        self.model._library.invoke((tensorc._Tensor * 2)(*given), outputs)
        return np.array(tensorc._view(outputs[0], writable=False)[0, -1])


class OnnxRuntime:
    """Each past and its present are one buffer, as in GenAI."""

    def __init__(self, model: Path, threads: int) -> None:
        self.session = dynamic.load_peer(model, threads)
        self.binding = self.session.io_binding()
        sizes = language.sizes_of(model)
        shape = 1, sizes["num_key_value_heads"], PROMPT + STEPS, sizes["head_size"]
        self.logits = np.zeros((1, PROMPT, self.session.get_outputs()[0].shape[2]), "f4")
        self.caches = []
        for present in self.session.get_outputs()[1:]:
            self.caches.append(cache := np.zeros(shape, "f4"))
            place = "cpu", 0, np.float32, shape, cache.ctypes.data
            self.binding.bind_input(present.name.replace("present", "past_key_values"), *place)
            self.binding.bind_output(present.name, *place)

    def reset(self) -> None:
        """The mask says how much of a buffer is in use."""

    def feed(self, tokens: Array, seen: int) -> Array:
        for name, array in (feeds := feeds_for(tokens, seen)).items():
            self.binding.bind_cpu_input(name, array)
        logits = self.logits[:, : feeds["input_ids"].size]
        self.binding.bind_output("logits", "cpu", 0, np.float32, logits.shape, logits.ctypes.data)
        self.session.run_with_iobinding(self.binding)
        return np.array(logits[0, -1])


@llama_cpp.llama_log_callback  # type: ignore[untyped-decorator]
def ignore_log(*_: object) -> None:
    pass


class Llama:
    """It computes the logits of the last position alone."""

    def __init__(self, model: Path, threads: int, *, flash_attention: bool) -> None:
        llama_cpp.llama_log_set(ignore_log, None)
        llama_cpp.llama_backend_init()
        defaults = llama_cpp.llama_model_default_params()
        weights = llama_cpp.llama_model_load_from_file(bytes(model), defaults)
        self.count = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(weights))
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = PROMPT + STEPS
        options.n_threads = options.n_threads_batch = threads
        if not flash_attention:
            options.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self.context = llama_cpp.llama_init_from_model(weights, options)
        # Its own programs keep a pool. Without one, each call would start threads.
        library, settings = llama_cpp.llama_cpp._lib, ctypes.create_string_buffer(1024)
        library.ggml_threadpool_params_init(settings, threads)
        library.ggml_threadpool_new.restype = ctypes.c_void_p
        pool = ctypes.c_void_p(library.ggml_threadpool_new(settings))
        library.llama_attach_threadpool(ctypes.c_void_p(self.context), pool, pool)

    def reset(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)

    def feed(self, tokens: Array, seen: int) -> Array:
        new = (ctypes.c_int32 * (len(tokens) - seen))(*tokens[seen:])
        if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(new, len(new))):
            raise RuntimeError("llama.cpp failed")
        logits = llama_cpp.llama_get_logits_ith(self.context, -1)
        return np.array(np.ctypeslib.as_array(logits, (self.count,)))


class Turns:
    """One engine's times, and the logits of its last turn."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.prompts: list[float] = []
        self.steps: list[float] = []
        self.logits: list[Array] = []

    def take(self, tokens: Array) -> None:
        def timed(length: int, seen: int) -> float:
            start = time.perf_counter()
            self.logits.append(self.decoder.feed(tokens[:length], seen))
            return time.perf_counter() - start

        time.sleep(timing.PAUSE_SECONDS)
        self.decoder.reset()
        self.logits = []
        self.prompts.append(timed(PROMPT, 0))
        self.steps.append(sum(timed(seen + 1, seen) for seen in range(PROMPT, PROMPT + STEPS)))

    @property
    def rates(self) -> tuple[float, float]:
        """Tokens a second, in the prompt and after it. The first turn warms up."""
        prompt, steps = (statistics.median(times[1:]) for times in (self.prompts, self.steps))
        return PROMPT / prompt, STEPS / steps

    def distance_from(self, other: "Turns") -> float:
        return accuracy.distance(np.stack(self.logits), np.stack(other.logits))


def real_tokens() -> Array:
    """The project's licence. Both vocabularies have the tokens below 32,000."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(language.SMALL)
    tokens = np.array(tokenizer(samples.LICENCE.read_text(), verbose=False).input_ids)
    return np.array(tokens[tokens < 32000][: PROMPT + STEPS])


def bytes_per_step(model: tensorc.Model, sizes: dict[str, int]) -> float:
    """The weights that a step's products read, and the cache at its mean length."""
    kernels = model.description["kernels"]
    weights = sum(each.get("weights", 0) for each in kernels if each["name"].startswith("matmul"))
    places = len(model.state) * sizes["num_key_value_heads"] * (PROMPT + STEPS / 2)
    return float(weights + 4 * places * sizes["head_size"])


def bandwidth_probe(options: argparse.Namespace, scratch: Path) -> Path:
    """A library that only adds up its input, from several places at once."""
    terms = " + ".join(f"%x[i, {stream}, k]" for stream in range(PROBE_ROW[0]))
    (source := scratch / "read.graph").write_text(
        f"""input %x: f32[n, {PROBE_ROW[0]}, {PROBE_ROW[1]}]
        %y = compute f32[i < n] {{ reduce.add[k < {PROBE_ROW[1]}]({terms}) }}
        output %y"""
    )
    compiler.compile_model(options.tensorc, [], source, scratch / "libread.so")
    return scratch / "libread.so"


def measure(
    name: str, options: argparse.Namespace, scratch: Path
) -> tuple[list[list[str]], list[str]]:
    """The lines of the table, and any faults."""
    model = obtain(name, language.MODELS[name], options.cache)
    flags = ["--state=past_key_values.*=present.*", *shlex.split(options.flags)]
    seconds = compiler.compile_model(options.tensorc, flags, model, library := scratch / "libm.so")
    size = compiler.size_over_model(library, model)
    print(f"{name} compiles in {seconds:.1f} s, to {size:.2f} of its size")
    read = bytes_per_step(tensorc.load(library), language.sizes_of(model))
    probe, tokens = bandwidth_probe(options, scratch), real_tokens()
    # NumPy asks for huge pages.
    as_large = np.ones((round(read / 4 / math.prod(PROBE_ROW)), *PROBE_ROW), "f4")
    lines, faults = [], []
    for threads in options.threads:
        engines = {
            OURS: Turns(Ours(library, threads)),
            ONNX_RUNTIME: Turns(OnnxRuntime(model, threads)),
            LLAMA: Turns(Llama(model.with_suffix(".gguf"), threads, flash_attention=True)),
            # Flash attention, the default, is the faster for a prompt and the slower after it.
            "plain": Turns(Llama(model.with_suffix(".gguf"), threads, flash_attention=False)),
        }
        reader, reading = tensorc.load(probe, threads=threads), []
        for _ in range(1 + options.rounds):
            for key, engine in engines.items():
                engine.take(tokens)
                # The peers' threads spin for long after a turn, and would slow the probe.
                for _ in range(5 * (key == OURS)):
                    reading.append(timing.milliseconds(partial(reader.run, as_large)))
        errors = {key: engines[key].distance_from(engines[ONNX_RUNTIME]) for key in (OURS, LLAMA)}
        if errors[OURS] > accuracy.SANE or errors[LLAMA] > SAME_MODEL:
            faults.append(f"! {name}: the logits lie too far from ONNX Runtime's: {errors}")
        share = engines[OURS].rates[1] * statistics.median(reading) / 1e3
        for phase, title in enumerate(["prompt", "decoding"]):
            ours, first, *settings = (engine.rates[phase] for engine in engines.values())
            peers = first, max(settings)
            rates = [f"{rate:.0f}" if rate > 100 else f"{rate:.1f}" for rate in (ours, *peers)]
            memory = f"{share:.0%} of {read / statistics.median(reading) / 1e6:.0f} GB/s"
            ratio, error = f"{ours / max(peers):.2f}", f"{errors[OURS]:.0e}"
            lines.append([name, title, str(threads), ratio, *rates, memory * phase, error])
    return lines, faults


def print_table(options: argparse.Namespace, scratch: Path) -> list[str]:
    """Returns any faults."""
    results = [measure(name, options, scratch) for name in options.models or language.MODELS]
    titles = ["Model", "Phase", "Threads", "Ratio", OURS, ONNX_RUNTIME, LLAMA, "Memory", "Error"]
    report.print_table(titles, [line for lines, _ in results for line in lines])
    print(f"\nRates are tokens a second. llama-cpp-python {llama_cpp.__version__}")
    return [fault for _, faults in results for fault in faults]
