"""Lightning's checkpoints, kept in a run."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from lightning.pytorch.plugins.io import TorchCheckpointIO

from backspool.errors import InvalidError, NotFoundError
from backspool.store import Store
from backspool.training import Run

_MAGIC = b'{"backspool":'


class BackspoolCheckpointIO(TorchCheckpointIO):
    """Pass it in `Trainer(plugins=[…])`. Each `.ckpt` file is then a line that names a checkpoint.

    The store is at `location`, or else `.backspool` beside those files. Ordinary ones still load.
    """

    def __init__(
        self,
        location: str | os.PathLike[str] | None = None,
        name: str = "lightning",
        *,
        allow_pickle: bool = False,
    ) -> None:
        super().__init__()
        # The files name it without any password.
        self._store = None if location is None else Store(location)
        self._home = {"store": self._store.location if self._store else ".backspool", "run": name}
        self._allow_pickle = allow_pickle
        self._runs: dict[tuple[Store | Path, str], Run] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runs": {}}

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        if "://" in str(path):
            raise InvalidError(f"{path} is a URL, and the files that name checkpoints are local")
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        replaced, run = _read_pointer(path), self._run(path, self._home)
        # Lightning deletes the file before this one as soon as we return, so it must be durable.
        with run:
            run.save(checkpoint.get("global_step", 0), checkpoint, wait=True)
            [saved] = run.history.log(all=True, limit=1)
        _replace(path, json.dumps({"backspool": self._home | {"checkpoint": saved.id}}))
        self._forget(path, replaced)

    def load_checkpoint(
        self, path: str | Path, map_location: Any = "cpu", weights_only: bool | None = None
    ) -> dict[str, Any]:
        pointer = _read_pointer(Path(path))
        if pointer is None:
            return super().load_checkpoint(path, map_location, weights_only)
        device = "cpu" if callable(map_location) else map_location
        return dict(self._run(Path(path), pointer).load(pointer["checkpoint"], device=device))

    def remove_checkpoint(self, path: str | Path) -> None:
        # A link's checkpoint belongs to the file that it leads to.
        pointer = None if os.path.islink(path) else _read_pointer(Path(path))
        super().remove_checkpoint(path)
        self._forget(Path(path), pointer)

    def _run(self, path: Path, pointer: dict[str, str]) -> Run:
        store: Store | Path
        if self._store and self._store.location == pointer["store"]:
            store = self._store
        elif "://" in pointer["store"]:
            # A file must not make this connect anywhere, with the user's password.
            raise InvalidError(f"{path} is in {pointer['store']}: pass that as the location")
        else:
            store = (path.resolve().parent / pointer["store"]).resolve()
        key = (store, pointer["run"])
        if key not in self._runs:
            self._runs[key] = Run(*key, restart=True, allow_pickle=self._allow_pickle)
        return self._runs[key]

    def _forget(self, path: Path, pointer: dict[str, str] | None) -> None:
        """A copy of the file in the same folder keeps the checkpoint."""
        if pointer and pointer not in map(_read_pointer, path.parent.iterdir()):
            with suppress(NotFoundError):
                self._run(path, pointer)._run.remove(pointer["checkpoint"])


def _read_pointer(path: Path) -> dict[str, str] | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        is_pointer = file.read(len(_MAGIC)) == _MAGIC
    return dict(json.loads(path.read_bytes())["backspool"]) if is_pointer else None


def _replace(path: Path, text: str) -> None:
    """Whoever looks after a power cut finds the old file or the new one."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    with temporary.open("w", encoding="utf-8") as file:
        print(text, file=file, flush=True)
        os.fsync(file.fileno())
    temporary.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
