"""The official client, against a gateway whose model repeats what it is told.

That model calls `weather` when it is asked about the weather, and gives JSON when a schema asks for it.
"""

import json
from collections.abc import Callable

import openai
import pydantic

client = openai.OpenAI(max_retries=0, _strict_response_validation=True)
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


class Forecast(pydantic.BaseModel):
    degrees: int


PLACE = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
GIF = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs="

# Chat Completions, with a tool of the client's and with a format.
tools = [{"type": "function", "function": {"name": "weather", "parameters": PLACE}}]
messages = [user("the weather?")]
with client.chat.completions.stream(model="headstall", messages=messages, tools=tools) as stream:
    choice = stream.get_final_completion().choices[0]
assert (choice.finish_reason, choice.message.content) == ("tool_calls", "I will look.")
call = choice.message.tool_calls[0]
assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Oslo"})
messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "sleet"}]
answer = create(model="headstall", messages=messages, tools=tools).choices[0]
assert (answer.finish_reason, answer.message.content) == ("stop", "the tool said: sleet")

parsed = client.chat.completions.parse(
    model="headstall", messages=[user("how warm?")], response_format=Forecast
)
assert parsed.choices[0].message.parsed == Forecast(degrees=4)

# Responses.
respond = client.responses.create
first = respond(model="headstall", input="four", metadata={"ticket": "7"})
assert (first.output_text, first.status, first.usage.total_tokens) == ("re: four", "completed", 107)
assert client.responses.retrieve(first.id) == first

with client.responses.stream(
    model="headstall", input="five", previous_response_id=first.id
) as stream:
    events = list(stream)
    assert stream.get_final_response().output_text == "re: five"
assert "".join(one.delta for one in events if one.type.endswith("text.delta")) == "re: five"
assert [one.sequence_number for one in events] == list(range(len(events)))

picture = [{"type": "input_text", "text": "see"}, {"type": "input_image", "image_url": GIF}]
assert respond(model="headstall", input=[user(picture)]).output_text == "re: an image"

forecast = client.responses.parse(model="headstall", input="how warm?", text_format=Forecast)
assert forecast.output_parsed == Forecast(degrees=4)

tools = [{"type": "function", "name": "weather", "parameters": PLACE, "strict": True}]
for store in [True, False]:
    with client.responses.stream(
        model="headstall", input="the weather?", tools=tools, store=store
    ) as stream:
        asked = stream.get_final_response()
    assert [item.type for item in asked.output] == ["message", "function_call"]
    output = {"type": "function_call_output", "call_id": asked.output[1].call_id, "output": "hail"}
    past = [user("the weather?"), *asked.output]
    more = (
        {"previous_response_id": asked.id, "input": [output]}
        if store
        else {"input": [*past, output]}
    )
    answer = respond(model="headstall", tools=tools, store=store, **more)
    assert answer.output_text.endswith("hail"), answer

try:
    respond(model="headstall", input="a", tools=[{"type": "web_search"}])
    raise AssertionError("it was not refused")
except openai.BadRequestError as error:
    assert "web_search" in error.message
client.responses.delete(first.id)
assert refusal(lambda: client.responses.retrieve(first.id)) is openai.NotFoundError
