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
