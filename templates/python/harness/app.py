"""A harness: ask the model, run its calls, and repeat until it answers."""

import asyncio

from componentize_py_types import Err
from contract import exports
from contract.exports.harness import Answer, Support, Support_Accepts
from contract.imports import compatibility, model, tools
from contract.imports.turn import Event_Reasoning, Event_Text, Turn
from contract.imports.types import ContextItem_Conversation, Error, ModelInfo


class Harness(exports.Harness):
    def contract(self) -> compatibility.Compatibility:
        """`headstall plugin check` holds the harness to this."""
        return compatibility.Compatibility(
            execution=compatibility.Execution_Embedded(),
            loop_owner=compatibility.Owner_Harness(),
            history_owner=compatibility.Owner_Host(),
            dynamic_tools=True,
            dynamic_tool_hooks=True,
            native_tool_hooks=compatibility.NativeHooks_NoNativeTools(),
            context_engine=[],
            compaction=[],
            unsupported=["compaction"],
            extra=None,
        )

    def claim(self, model: ModelInfo) -> Support:
        return Support_Accepts()

    async def run_turn(self, turn: Turn) -> Answer:
        # The host stores each reply and result, so a request only names the conversation.
        while (reply := await ask(turn)).calls:
            await asyncio.gather(*(tools.call(call) for call in reply.calls))
        return Answer(text=reply.text, extra=None)

    async def compact(self, turn: Turn, focus: str | None) -> None:
        message = "this runtime does not compact; `/new` starts afresh"
        raise Err(Error("unsupported", message, retryable=False, retry_after_ms=None, extra=None))


async def ask(turn: Turn) -> model.Reply:
    request = model.Request(
        model=turn.models()[0].id,
        system=None,
        context=[ContextItem_Conversation()],
        tools=tools.offered(),
        require_tool=False,
        max_output_tokens=None,
        aside=False,
        extra=None,
    )
    with model.stream(request) as stream:
        while True:
            match await stream.next():
                case model.ReplyEvent_Text(text):
                    turn.emit(Event_Text(text))
                case model.ReplyEvent_Reasoning(text):
                    turn.emit(Event_Reasoning(text))
                case model.ReplyEvent_Done(reply):
                    return reply
