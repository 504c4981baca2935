def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def said(*texts):
    return [{"role": ["user", "assistant"][n % 2], "content": text} for n, text in enumerate(texts)]


def context(messages, document=None, name="c", user="local"):
    return {
        "conversation_id": name,
        "user_id": user,
        "messages": messages,
        "chat_messages": messages,
        "current_blog_content": document,
    }


def save(api, *args, **options):
    return ok(api.post("/v1/context/save", json=context(*args, **options)))


def load(api, name="c"):
    return ok(api.get(f"/v1/context/load/{name}"))


def create(api, content, name="c", user="local", **fields):
    body = {"conversation_id": name, "user_id": user, "title": "A title", "content": content}
    return ok(api.post("/v1/checkpoints/create", json=body | fields))


class Agent:
    """The routes of one conversation."""

    def __init__(self, api, name="c"):
        self.api, self.base = api, f"/v1/threads/{name}"

    def __call__(self, method, path="", body=None, **options):
        return ok(self.api.request(method, self.base + path, json=body, **options))

    def say(self, role, content="", **members):
        message = self("POST", "/messages", {"role": role, "content": content, **members})
        return f"/messages/{message['id']}"

    def step(self, message, *parts, status="completed", **members):
        step = self("POST", f"{message}/steps", {"parts": parts, "status": status, **members})
        return f"{message}/steps/{step['stepIndex']}"

    def todos(self, *contents):
        return self("PUT", "/todos", [{"content": content} for content in contents])

    def stream(self, step, delta):
        assert self.api.patch(self.base + step, json={"delta": delta}).status_code == 202


def text(content):
    return {"type": "text", "content": content}


def tool(name, **members):
    return {"type": "tool", "toolId": f"call-{name}", "name": name, "input": {}, **members}
