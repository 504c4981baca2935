"""A simulated disk. It replays the system calls that real processes made in one folder, and at a
power cut keeps, drops or tears whatever they had not synced, directory entries included."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

SECTOR = 512
CALLS = (
    "openat,open,write,pwrite64,writev,pwritev,ftruncate,fallocate,fsync,fdatasync,"
    "mkdir,mkdirat,unlink,unlinkat,rename,renameat,renameat2,link,linkat"
)


@dataclass
class Call:
    name: str
    paths: list
    data: bytes = b""
    number: int = 0
    covers: int = 0
    """Of a sync: how many calls had ended when it began. It promises nothing of later ones."""


def record(command, folder, log, **options):
    """The calls that changed `folder`. What the command writes to its own output is a `mark`."""
    trace = ["strace", "-f", "-qq", "-y", "-xx", "-s", "99999999", "-e", CALLS, "-o", log]
    subprocess.run([*trace, *command], check=True, stdout=subprocess.PIPE, **options)
    calls, unfinished = [], {}
    for line in log.open():
        process, text = line.rstrip().split(None, 1)
        if text.endswith("<unfinished ...>"):
            unfinished[process] = (text.removesuffix(" <unfinished ...>"), len(calls))
            continue
        start, began = unfinished.pop(process, ("", len(calls)))
        if call := parse(start + re.sub(r"^<\.\.\. \w+ resumed>", "", text), Path(folder)):
            call.covers = began
            calls.append(call)
    return calls


def parse(text, folder):
    found = re.fullmatch(r"(\w+)\((.*)\) += (\d+).*", text)
    if not found:
        return None
    name, arguments, result = found.groups()
    texts = [
        bytes.fromhex(one.replace("\\x", ""))
        for one in re.findall(r'[<"]([\\x0-9a-f]*)[>"]', arguments)
    ]
    if name == "write" and texts[1].startswith(b"mark"):
        return Call("mark", [])
    if name in ("write", "pwrite64", "writev", "pwritev", "fallocate"):
        texts, data = texts[:1], texts[-1][: int(result)]
    elif name.endswith(("at", "at2")):
        texts = [os.path.join(*pair) for pair in zip(texts[::2], texts[1::2], strict=True)]
    paths = [Path(os.fsdecode(one)) for one in texts]
    if not paths or not paths[-1].is_relative_to(folder):
        return None
    # SQLite rebuilds its shared memory, and a cache is checked before it is used.
    if paths[-1].name.endswith("-shm") or paths[-1].parent.name == "cache":
        return None
    paths = [path.relative_to(folder).parts for path in paths]
    last = arguments.rsplit(" ", 1)[-1]
    match name.removesuffix("2").removesuffix("at"):
        case "open":
            assert "O_TRUNC" not in arguments, text
            return Call("create", paths) if "O_CREAT" in arguments else None
        case "pwrite64":
            return Call("write", paths, data, int(last))
        case "ftruncate":
            return Call("truncate", paths, number=int(last))
        case "fsync" | "fdatasync":
            return Call("sync", paths)
        case "mkdir" | "unlink" | "rename" | "link" as name:
            return Call(name, paths)
    raise NotImplementedError(f"{name} on {paths}")


@dataclass(eq=False)
class Node:
    """A file's bytes or a folder's entries as they are on the disk, and the changes since."""

    durable: bytearray | dict
    pending: list = field(default_factory=list)
    entries: dict = field(default_factory=dict)
    """What running programs see in a folder."""

    def sync(self, covers):
        while self.pending and self.pending[0][0] < covers:
            change(self.durable, self.pending.pop(0)[1])

    def write_out(self, path, chance):
        """With no `chance` the power stays on, and every change is kept."""
        content, is_folder = self.durable.copy(), isinstance(self.durable, dict)
        odds = chance.choice([0, 0.5, 0.9, 1]) if chance else 1
        for _, step in self.pending:
            is_kept = not chance or chance.random() < odds
            if chance and not is_folder and step.name == "write" and chance.random() < 0.2:
                tear(content, step, chance)
            elif is_kept:
                change(content, step)
        if is_folder:
            path.mkdir()
            for name, node in content.items():
                node and node.write_out(path / name, chance)
        else:
            path.write_bytes(content)


def change(content, step):
    if isinstance(content, dict):
        content.update(step)
    elif step.name == "truncate":
        content[:] = content[: step.number].ljust(step.number, b"\0")
    else:
        content.extend(bytes(max(0, step.number - len(content))))
        content[step.number : step.number + len(step.data)] = step.data


def tear(content, write, chance):
    """Some of its sectors land. Where it lengthened the file, the others hold anything."""
    end = write.number + len(write.data)
    content.extend(chance.randbytes(max(0, end - len(content))))
    for start in range(write.number - write.number % SECTOR, end, SECTOR):
        if chance.random() < 0.7:
            first, last = max(start, write.number), min(start + SECTOR, end)
            content[first:last] = write.data[first - write.number : last - write.number]


class Disk:
    """It begins as an empty folder."""

    def __init__(self):
        self.root, self.made = Node({}), 0

    def find(self, parts):
        node = self.root
        for name in parts:
            node = node and node.entries.get(name)
        return node

    def enter(self, path, entries):
        folder = self.find(path[:-1])
        folder.entries.update(entries)
        folder.pending.append((self.made, entries))

    def make(self, call):
        path, last = (call.paths or [()])[0], (call.paths or [()])[-1]
        node = self.find(path)
        match call.name:
            case "create" | "mkdir" if not node:
                self.enter(path, {path[-1]: Node({} if call.name == "mkdir" else bytearray())})
            case "unlink":
                self.enter(path, {path[-1]: None})
            case "link":
                self.enter(last, {last[-1]: node})
            case "rename":
                assert path[:-1] == last[:-1]
                self.enter(last, {path[-1]: None, last[-1]: node})
            case "write" | "truncate":
                node.pending.append((self.made, call))
            case "sync":
                node.sync(call.covers)
        self.made += 1
