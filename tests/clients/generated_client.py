"""A task for the client that openapi-python-client has made from /openapi.json."""

import io
import json
import os
import time

from headstall_client import AuthenticatedClient, models
from headstall_client.api.default import (
    get_v1_sessions,
    get_v1_sessions_id,
    get_v1_sessions_id_messages_message,
    get_v1_usage,
    get_v1_workspace,
    post_v1_sessions_id_fork,
    post_v1_sessions_id_messages,
    post_v1_tokens,
    put_v1_workspace,
)
from headstall_client.types import File

URL = os.environ["HEADSTALL_URL"]
tenant = AuthenticatedClient(URL, os.environ["HEADSTALL_TOKEN"])

issued = post_v1_tokens.sync(client=tenant, body=models.PostV1TokensBody(["chat"], user="reader"))
assert isinstance(issued, models.IssuedToken), issued
reader = AuthenticatedClient(URL, issued.token)

body = models.PostV1SessionsIdMessagesBody(text="one")
result = post_v1_sessions_id_messages.sync("s", client=reader, body=body)
assert isinstance(result, models.CompletedResult), result
assert (result.text, result.session, result.usage.input_) == ("re: one", "s", 100)

later = post_v1_sessions_id_messages.sync("s", client=reader, body=body, prefer="respond-async")
while isinstance(later, models.MessageState) and later.state != models.MessageStage.ENDED:
    time.sleep(0.01)
    later = get_v1_sessions_id_messages_message.sync("s", later.id, client=reader)
assert isinstance(later.result, models.CompletedResult), later

fork = models.PostV1SessionsIdForkBody(id="t", through=2)
post_v1_sessions_id_fork.sync("s", client=reader, body=fork)
assert [one.id for one in get_v1_sessions.sync(client=reader, q="ONE")] == ["t", "s"]
entries = get_v1_sessions_id.sync("t", client=tenant, user="reader").messages
assert [type(entry) for entry in entries] == [models.UserEntry, models.AssistantEntry]
assert entries[1].content[0].text == "re: one"

with reader.get_httpx_client().stream("GET", "/v1/sessions/s/events") as stream:
    first = next(line for line in stream.iter_lines() if line.startswith("data: "))
assert models.StartedEvent.from_dict(json.loads(first[6:])).runtime == "pi"

put_v1_workspace.sync(client=tenant, path="note", body=File(io.BytesIO(b"oats")))
assert get_v1_workspace.sync_detailed(client=tenant, path="note").content == b"oats"

(total,) = get_v1_usage.sync(client=tenant, by="user").totals
assert (total.user, total.requests) == ("reader", 2)

refusal = get_v1_usage.sync(client=reader)
assert isinstance(refusal, models.Failure) and refusal.error.code == "forbidden"
