"""Writes a document, saves two versions, restores the first and undoes that.

Start `backspool serve`, then run `python3 examples/timeline.py [URL]`. The script asks the
`backspool` command for the owner's token, so both must use the same store.
"""

import json
import shutil
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

URL = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000"
PROGRAM = shutil.which("backspool") or Path(__file__).parents[1] / "target/release/backspool"
THREAD = f"tea-{uuid.uuid4().hex[:6]}"
TOKEN = subprocess.check_output([PROGRAM, "token"], text=True).strip()
WHOSE = {"conversation_id": THREAD, "user_id": "local"}

messages: list[dict[str, str]] = []


def call(method: str, path: str, body: dict[str, Any] | None = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = Request(URL + path, data, {"Authorization": f"Bearer {TOKEN}"}, method=method)
    with urlopen(request) as response:
        return json.load(response)


def write(request: str, reply: str, document: str) -> None:
    messages.append({"role": "user", "content": request})
    messages.append({"role": "assistant", "content": reply})
    context = {"messages": messages, "chat_messages": [], "current_blog_content": document}
    call("POST", "/v1/context/save", WHOSE | context)
    report("Wrote")


def save_version(title: str, document: str) -> str:
    version = call("POST", "/v1/checkpoints/create", WHOSE | {"title": title, "content": document})
    print(f"Saved version {version['version_number']}")
    return str(version["id"])


def report(action: str) -> None:
    now = call("GET", f"/v1/context/load/{THREAD}")
    print(f"{action}: {now['message_count']} messages, {now['current_blog_content']!r}")


def main() -> None:
    first = "Steep green tea for two minutes."
    write("Write a guide to tea", "Here is a start.", first)
    first_id = save_version("Green tea", first)

    second = "Steep green tea for two minutes, and black tea for four."
    write("Cover black tea too", "Added.", second)
    save_version("Green and black", second)
    write("Mention the water", "Done.", second + " Use soft water.")

    call("POST", f"/v1/checkpoints/{first_id}/restore")
    report("Restored version 1")
    call("POST", f"/v1/threads/{THREAD}/undo")
    report("Undid the restore")

    for command in (["log", "--all"], ["diff", "v1", "v2"]):
        print(f"\n$ backspool -t {THREAD} {' '.join(command)}", flush=True)
        subprocess.run([PROGRAM, "-t", THREAD, *command], check=True)


if __name__ == "__main__":
    main()
