import subprocess

import msgpack
from conftest import BINARY

EXAMPLE = BINARY.parent / "examples/evolve"


def test_killed_again_and_again_it_ends_as_an_uninterrupted_run_does(backspool, tmp_path):
    for lines in (1, 17, 30):
        with subprocess.Popen([EXAMPLE, tmp_path / "killed"], stdout=subprocess.PIPE) as trainer:
            assert all(trainer.stdout.readline() for _ in range(lines))
            trainer.kill()
    ends = []
    for name in ("killed", "straight"):
        subprocess.run([EXAMPLE, tmp_path / name], check=True, capture_output=True)
        backspool("--store", tmp_path / name, "-t", "training", "export", "-o", f"{name}.bin")
        fields = msgpack.unpackb((backspool.home / f"{name}.bin").read_bytes())
        del fields[6:8]  # The times.
        ends.append(fields)
        assert (
            (tmp_path / name / "best_genome.bin").read_bytes().startswith(b"Nothing acknowledged")
        )
    assert ends[0] == ends[1]
