"""The official client, against a gateway whose model repeats what it is told."""

from collections.abc import Callable

import openai

client = openai.OpenAI(max_retries=0)
create = client.chat.completions.create


def user(text: object) -> dict[str, object]:
    return {"role": "user", "content": text}


def refusal(request: Callable[[], object]) -> type | None:
    try:
        request()
    except openai.APIStatusError as error:
        return type(error)
    return None


assert "headstall" in [model.id for model in client.models.list()]

whole = create(model="headstall", user="s", messages=[user("one")])
assert whole.choices[0].message.content == "re: one"
assert whole.choices[0].finish_reason == "stop"
assert (whole.usage.prompt_tokens, whole.usage.total_tokens) == (100, 107)
assert whole.usage.prompt_tokens_details.cached_tokens == 30

resent = [user("one"), whole.choices[0].message, user([{"type": "text", "text": "two"}])]
with client.chat.completions.stream(
    model="main", user="s", messages=resent, stream_options={"include_usage": True}
) as stream:
    pieces = [event.delta for event in stream if event.type == "content.delta"]
    assert "".join(pieces) == "re: two"
    assert stream.get_final_completion().usage.completion_tokens == 7

assert refusal(lambda: create(model="nobody", messages=[user("a")])) is openai.NotFoundError
assert refusal(lambda: create(model="headstall", messages=[])) is openai.BadRequestError
assert refusal(client.with_options(api_key="wrong").models.list) is openai.AuthenticationError

history = [
    {"role": "system", "content": "Be brief."},
    user("earlier"),
    {"role": "assistant", "content": "an answer"},
    user("three"),
]
assert create(model="headstall", messages=history).choices[0].message.content.endswith("three")
