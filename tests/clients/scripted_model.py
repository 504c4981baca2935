"""A model that says what it is told to, in Anthropic's, OpenAI's and Google's protocols."""

import json
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUMMARY = "<summary>Some work was done.</summary>"
ASKS_FOR_SUMMARY = ("detailed summary of", "CONTEXT CHECKPOINT COMPACTION", "state_snapshot")


@dataclass
class Turn:
    """One reply: words, or a call of a tool. `tokens` is the context size that it reports."""

    text: str = "Done."
    tool: str | None = None
    input: object = None
    tokens: int = 1000


def fresh(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


def anthropic(turn, request):
    usage = {"input_tokens": turn.tokens, "output_tokens": 5}
    message = {"id": fresh("msg"), "type": "message", "role": "assistant", "usage": usage}
    message["model"] = request["model"]
    if turn.tool:
        block = {"type": "tool_use", "id": fresh("toolu"), "name": turn.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn.input)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": turn.text}
    ending = {"stop_reason": "tool_use" if turn.tool else "end_turn"}
    if not request.get("stream"):
        return message | ending | {"content": [{"type": "text", "text": turn.text}]}
    return [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(turn):
    call = {"name": turn.tool, "call_id": fresh("call")}
    if turn.tool is None:
        content = [{"type": "output_text", "text": turn.text}]
        item = {"type": "message", "id": fresh("msg"), "role": "assistant", "content": content}
    elif isinstance(turn.input, str):
        item = call | {"type": "custom_tool_call", "input": turn.input}
    else:
        item = call | {"type": "function_call", "arguments": json.dumps(turn.input)}
    usage = {"input_tokens": turn.tokens, "output_tokens": 5, "total_tokens": turn.tokens + 5}
    response = {"id": fresh("resp")}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def google(turn):
    call = {"functionCall": {"name": turn.tool, "args": turn.input}}
    content = {"role": "model", "parts": [call if turn.tool else {"text": turn.text}]}
    usage = {"promptTokenCount": turn.tokens, "totalTokenCount": turn.tokens + 5}
    return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


class ScriptedModel(ThreadingHTTPServer):
    """Takes its replies from `script`, where a function is called in passing."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.summary_requests = [], [], []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reply(self, path, request):
        if "count" in path.lower():
            return {"input_tokens": 1000, "totalTokens": 1000}
        said = next(request[key] for key in ("messages", "input", "contents") if key in request)
        turn = Turn()
        if any(words in json.dumps(said[-2:]) for words in ASKS_FOR_SUMMARY):
            self.summary_requests.append(json.dumps(said[-2:]))
            turn = Turn(SUMMARY)
        elif request.get("tools"):
            self.requests.append(json.dumps(said))
            while self.script and callable(self.script[0]):
                self.script.pop(0)()
            turn = self.script.pop(0) if self.script else turn
        if "/messages" in path:
            return anthropic(turn, request)
        if "/responses" in path:
            return openai(turn)
        return [google(turn)] if "stream" in path else google(turn)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        reply = self.server.reply(self.path, request)
        kind, body = "application/json", json.dumps(reply)
        if isinstance(reply, list):
            kind, body = "text/event-stream", ""
            for event in reply:
                body += f"event: {event['type']}\n" if "type" in event else ""
                body += f"data: {json.dumps(event)}\n\n"
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
