"""Evolves with DEAP twice, killing it once on the way, and checks that both end the same."""

import multiprocessing
import os
import random
import signal
import tempfile

import backspool
import numpy as np
from deap import algorithms, base, creator, tools

creator.create("Fitness", base.Fitness, weights=(-1.0,))
creator.create("Individual", list, fitness=creator.Fitness)
toolbox = base.Toolbox()
toolbox.register("mate", tools.cxTwoPoint)
toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.3, indpb=0.02)


def evolve(store: str, name: str, die_at: int | None = None) -> None:
    random.seed(0)
    genomes = np.array([[random.uniform(-1, 1) for _ in range(100)] for _ in range(40)])
    state = {"population": backspool.Population(genomes), "rng": backspool.RngState()}

    with backspool.Run(store, name, keep_last=3, every_steps=5) as run:
        run.load(into=state)
        for generation in range(run.step + 1, 41):
            population = [creator.Individual(genes) for genes in genomes.tolist()]
            errors = np.square(genomes).sum(axis=1)
            for individual, error in zip(population, errors, strict=True):
                individual.fitness.values = (error,)
            parents = tools.selTournament(population, len(population), tournsize=3)
            genomes[:] = algorithms.varAnd(parents, toolbox, cxpb=0.6, mutpb=0.4)
            run.maybe_save(generation, state, {"error": errors.min()})
            if generation == die_at:
                os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        doomed = multiprocessing.Process(target=evolve, args=(folder, "interrupted", 23))
        doomed.start()
        doomed.join()
        print("Left at generations", backspool.Run(folder, "interrupted").steps())
        names = ("interrupted", "straight")
        for name in names:
            evolve(folder, name)
        ends = [backspool.Run(folder, name).load()["population"] for name in names]
    np.testing.assert_array_equal(*ends)
    print("Killed, resumed, and identical to an uninterrupted run.")
