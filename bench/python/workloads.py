"""Real training states."""

from collections.abc import Iterator
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "distilbert/distilgpt2"
Tensors = dict[str, torch.Tensor]


def fine_tuning(is_frozen: bool) -> Iterator[Tensors]:
    """The live weights and AdamW's moments, every third step on Python's own documentation."""
    torch.manual_seed(1)
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL)
    model.train().requires_grad_(not is_frozen).transformer.h[-1].requires_grad_(True)
    tokenizer, text = AutoTokenizer.from_pretrained(MODEL), " ".join(topics.values())
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=5e-5, fused=True)
    for step, start in enumerate(range(0, len(text), 600), 1):
        tokens = tokenizer(text[start : start + 600], return_tensors="pt").input_ids
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 3 == 0:
            yield {
                f"{name}.{part}": tensor
                for name, weight in model.named_parameters()
                for part, tensor in {
                    "value": weight.detach(),
                    **optimizer.state.get(weight, {}),
                }.items()
            }


def generations(size: int = 200, genes: int = 250_000) -> Iterator[Any]:
    """A tenth survive; the rest come of tournaments of three, crossover and 1 to 5% mutation."""
    rng = np.random.default_rng(1)
    genomes = rng.standard_normal((size, genes), np.float32) / 10
    goal = rng.standard_normal(genes, np.float32) / 10
    while True:
        genomes = genomes[np.argsort([np.linalg.norm(genome - goal) for genome in genomes])]
        yield genomes
        parents, genomes = genomes, genomes.copy()
        for child in genomes[size // 10 :]:
            mother, father = (parents[min(rng.integers(size, size=3))] for _ in range(2))
            stretch = slice(*sorted(rng.integers(genes, size=2)))
            child[:] = mother
            child[stretch] = father[stretch]
            mutated = rng.integers(genes, size=int(genes * rng.uniform(0.01, 0.05)))
            child[mutated] += rng.standard_normal(len(mutated), np.float32) / 50
