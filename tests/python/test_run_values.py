"""What a run stores comes back exactly, and goes into live objects."""

import random
import subprocess
import sys
from collections import Counter, OrderedDict, deque
from fractions import Fraction

import backspool as bs
import ml_dtypes
import numpy as np
import pytest
import torch

TORCH_DTYPES = {
    dtype
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype) and "q" not in str(dtype)
}
NUMPY_DTYPES = [
    *"?bBhHiIlLefdgFDG",
    *(">f4", ">i8", "M8[ms]", "m8[D]", "S5", "U3", "V7"),
    [("x", "<f4", (2,)), ("name", "S3")],
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
]


@pytest.fixture
def run(backspool):
    with bs.Run(backspool.store, "run") as run:
        yield run


def reloaded(run, state, **options):
    run.save(0, state)
    return run.load(**options)


def noise(size):
    return np.frombuffer(random.Random(size).randbytes(size), "uint8").copy()


def test_every_dtype_of_torch_keeps_every_bit(run):
    state = {str(d): torch.from_numpy(noise(4800 * d.itemsize)).view(d) for d in TORCH_DTYPES}
    assert {"torch.bfloat16", "torch.float8_e5m2", "torch.complex64"} < set(state)
    for name, tensor in reloaded(run, state).items():
        assert tensor.dtype == state[name].dtype
        assert tensor.view(torch.uint8).equal(state[name].view(torch.uint8)), name


def test_every_dtype_of_numpy_keeps_every_bit(run):
    state = [noise(600 * np.dtype(d).itemsize).view(d).reshape(20, 30) for d in NUMPY_DTYPES]
    for saved, array in zip(state, reloaded(run, state), strict=True):
        assert (array.dtype, array.shape) == (saved.dtype, saved.shape)
        assert array.tobytes() == saved.tobytes()
        assert array.flags.writeable


@pytest.mark.parametrize("wait", [False, True])
def test_shapes_and_memory_orders(run, wait):
    cube = torch.arange(120.0).reshape(2, 3, 4, 5)
    dense = [cube.permute(2, 0, 3, 1), cube.clone(memory_format=torch.channels_last), cube[1, 1].T]
    dense += [torch.tensor(3.0), torch.zeros(0, 3), torch.randn(700, 1001)]
    loose = [cube[:, ::2, 1], torch.ones(3).expand(4, 3), torch.randn(3, dtype=torch.cfloat).conj()]
    arrays = [
        np.asfortranarray(cube.numpy()),
        cube.numpy()[::-1, :, ::2],
        np.array(7),
        np.ones((2, 0)),
    ]
    run.save(0, (dense, loose, arrays), wait=wait)
    loaded = run.load()
    assert all(map(torch.equal, dense + loose, loaded[0] + loaded[1]))
    assert [one.stride() for one in loaded[0]] == [one.stride() for one in dense]
    assert all(map(np.array_equal, arrays, loaded[2]))
    assert loaded[2][0].flags.f_contiguous


def test_tied_weights_stay_tied_and_equal_ones_stay_apart(run):
    weight = torch.nn.Parameter(torch.randn(3, 4))
    state = {
        "a": weight,
        "b": weight.detach(),
        "t": weight.detach().T,
        "c": weight.detach().clone(),
    }
    loaded = reloaded(run, state)
    assert type(loaded["a"]) is torch.nn.Parameter
    assert [one.requires_grad for one in loaded.values()] == [True, False, False, False]
    loaded["b"] += 1
    assert loaded["a"].equal(weight + 1)
    assert loaded["t"].equal(weight.T + 1)
    assert loaded["c"].equal(weight)
    assert run.load(only="t")["t"].equal(weight.T)


def test_the_values_around_the_tensors(run):
    state = {
        1: (2**200, float("nan"), -0.0, b"\0", {3, 4}, Counter(a=2), None),
        "1": OrderedDict(z=np.float32(0.1), a=np.int8(3), s=np.str_("é")),
        (1, 2): [torch.bfloat16, torch.device("cpu"), torch.Size([2]), {"$array": 1}],
        "objects": np.array([{"a": 1}, [1, 2], torch.ones(2)], object),
        "a.b": torch.ones(1),
        "a": {"b": torch.zeros(1)},
    }
    assert repr(reloaded(run, state)) == repr(state)


def test_an_unstorable_value_is_named_and_nothing_is_pickled_unless_asked(run, backspool):
    state = {"weights": torch.ones(2), "config": [{"rate": Fraction(1, 3)}]}
    with pytest.raises(bs.UnstorableError, match=r"state\['config'\]\[0\]\['rate'\].*Fraction"):
        run.save(0, state)
    with pytest.raises(bs.UnstorableError, match="sparse"):
        run.save(0, {"sparse": torch.ones(2).to_sparse()})
    assert run.load() is None
    with bs.Run(backspool.store, "run", allow_pickle=True) as trusting:
        assert reloaded(trusting, state)["config"] == state["config"]
    with pytest.raises(bs.InvalidError, match="pickle"):
        run.load()
    assert list(run.load(only="weights")) == ["weights"]


def test_random_generators_carry_on_as_they_would_have(run):
    def make():
        bits = [np.random.PCG64(), np.random.MT19937(), np.random.Philox(), np.random.SFC64()]
        objects = [random.Random(), np.random.RandomState(), *map(np.random.Generator, bits)]
        return {"global": bs.RngState(), "objects": objects, "torch": torch.Generator()}

    def draw(state):
        drawn = [one.random() for one in [random, np.random, *state["objects"]]]
        return [*drawn, torch.rand(1).item(), torch.rand(1, generator=state["torch"]).item()]

    state, fresh = make(), make()
    draw(state)
    run.save(0, state)
    expected, loaded = draw(state), run.load()
    bs.RngState().load_state_dict(loaded["global"])
    assert draw(loaded) == expected
    run.load(into=fresh)
    assert draw(fresh) == expected


def test_a_population_comes_back_as_what_it_wrapped(run):
    matrix = np.random.default_rng(0).random((5, 3000), "float32")
    ragged = [np.arange(size, dtype="float32") for size in (5000, 0, 17, 5000)]
    state = {
        "matrix": matrix,
        "columns": matrix.T,
        "torch": torch.from_numpy(matrix).bfloat16(),
        "ragged": ragged,
        "mixed": [np.ones((2, 2)), b"abc", torch.arange(3)],
        "bytes": [b"x" * 9000, b"", b"y"],
        "one": [b"only"],
        "none": [],
    }
    loaded = reloaded(run, {name: bs.Population(genomes) for name, genomes in state.items()})
    with np.printoptions(threshold=sys.maxsize):
        assert repr(loaded) == repr(state)
    live = np.zeros_like(matrix)
    run.load(into={"matrix": bs.Population(live)}, only="matrix")
    assert np.array_equal(live, matrix)
    with pytest.raises(bs.UnstorableError, match=r"\['p'\].*float"):
        run.save(1, {"p": bs.Population([1.5])})


def test_related_genomes_compress_together(run, backspool):
    rng = np.random.default_rng(0)
    genomes = np.tile(rng.random(50_000, "float32"), (40, 1))
    genomes[rng.random(genomes.shape) < 0.01] = 0.5
    run.save(0, {"population": bs.Population(genomes)}, wait=True)
    assert bs.open(backspool.store).size() < genomes.nbytes / 6


def trainer(seed, width=8):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(
        torch.nn.Linear(width, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, width)
    )
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3])
    return {"model": model, "optimizer": optimizer, "schedule": schedule, "step": seed}


def train(state):
    state["optimizer"].zero_grad()
    state["model"](torch.arange(32.0).reshape(4, 8).sin()).square().sum().backward()
    state["optimizer"].step()
    state["schedule"].step()


def test_loading_into_a_fresh_model_and_adamw(run):
    state, fresh = trainer(1), trainer(2)
    train(state)
    weight = fresh["model"][0].weight
    assert reloaded(run, state | {"epoch": 4}, into=fresh) is fresh
    assert (fresh["step"], fresh["epoch"]) == (1, 4)
    assert fresh["model"][0].weight is weight
    for one in (state, fresh) * 3:
        train(one)
    assert all(map(torch.equal, state["model"].parameters(), fresh["model"].parameters()))


def test_loading_into_tensors_that_lie_otherwise_or_overlap(run):
    saved = torch.randn(300, 1000)
    run.save(0, {"a": saved, "b": saved, "list": [saved.T, saved.numpy()]})
    whole, shared = np.zeros((300, 2000), "float32"), torch.zeros(300, 1000)
    live = {"a": shared, "b": shared, "list": [torch.zeros(1000, 300), whole[:, ::2]]}
    run.load(into=live)
    assert shared.equal(saved)
    assert live["list"][0].equal(saved.T)
    assert np.array_equal(whole[:, ::2], saved.numpy())
    assert not whole[:, 1::2].any()


@pytest.mark.parametrize(
    ("change", "only", "message"),
    [
        ({"modle": torch.zeros(1)}, None, "lacks 'modle'"),
        ({"model": trainer(3, width=9)["model"]}, None, r"'0.weight'\] is float32 \[8, 9\]"),
        ({"model": trainer(3)["model"].double()}, None, "is float64"),
        ({"model": trainer(3)["model"][:2]}, None, "nothing takes '2.weight'"),
        ({"model": trainer(3)["model"].append(torch.nn.PReLU())}, "model", "lacks '3.weight'"),
        ({"step": torch.zeros(1)}, None, r"\['step'\] is an array"),
        ({"optimizer": torch.optim.AdamW([torch.zeros(1)])}, None, r"groups of \[1\] parameters"),
        ({}, ["model", "optimizer.param_groups"], "only as a whole"),
    ],
)
def test_what_does_not_match_is_an_error_and_changes_nothing(run, change, only, message):
    run.save(0, trainer(1))
    live = trainer(2) | change
    before = [one.clone() for one in live["model"].parameters()]
    with pytest.raises(bs.InvalidError, match=message):
        run.load(into=live, only=only)
    assert all(map(torch.equal, before, live["model"].parameters()))


def test_tied_tensors_take_only_equal_values(run):
    tied = torch.zeros(3)
    reloaded(run, [torch.ones(3), torch.ones(3)], into=[tied, tied])
    with pytest.raises(bs.InvalidError, match="are tied"):
        reloaded(run, [torch.rand(3), torch.rand(3)], into=[tied, tied])
    assert tied.tolist() == [1, 1, 1]


def test_every_mutable_container_is_filled_where_it_is(run):
    saved = {"replay": deque([1, 2], 5), "seen": {3}, "bytes": bytearray(b"4"), "list": [5]}
    held = {"replay": deque([0], 5), "seen": {0}, "bytes": bytearray(), "list": []}
    reloaded(run, saved, into=dict(held))
    assert held == saved


def test_a_module_may_resize_its_own_buffers(run):
    trained, fresh = (torch.ao.quantization.PerChannelMinMaxObserver() for _ in range(2))
    trained(torch.randn(4, 3))
    reloaded(run, trained, into=fresh)
    assert fresh.min_val.equal(trained.min_val)


def test_missing_strings_stay_missing(run):
    strings = np.array(["a", None], np.dtypes.StringDType(na_object=None))
    loaded = reloaded(run, strings)
    assert (loaded.tolist(), loaded.dtype) == (["a", None], strings.dtype)


def test_a_partial_load(run):
    state = trainer(1)
    run.save(0, state)
    part = run.load(only=["model.1", "step"])
    assert (list(part), len(part["model"]), type(part)) == (["model", "step"], 5, dict)
    fresh = trainer(2)
    run.load(into=fresh, only="model.0")
    assert fresh["model"][0].weight.equal(state["model"][0].weight)
    assert not fresh["model"][2].weight.equal(state["model"][2].weight)
    with pytest.raises(bs.NotFoundError, match=r"model\.9"):
        run.load(only="model.9")


def test_importing_it_imports_no_framework():
    code = "import sys, backspool; print({'torch', 'numpy', 'langgraph'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
