"""A tool for what models do badly: counting."""

import json
from collections import Counter

from contract import exports
from contract.exports.tool_provider import ToolOutput
from contract.imports.types import CatalogMode_Automatic, Part_Text, Scope, ToolCall, ToolSpec

PARAMETERS = {
    "type": "object",
    "properties": {"text": {"type": "string", "description": "The text to count the words of."}},
    "required": ["text"],
}


class ToolProvider(exports.ToolProvider):
    def list_tools(self) -> list[ToolSpec]:
        spec = ToolSpec(
            name="count_words",
            description="Count the words in a text, and find the most frequent one.",
            parameters=json.dumps(PARAMETERS),
            catalog_mode=CatalogMode_Automatic(),
            extra=None,
        )
        return [spec]

    def call_tool(self, scope: Scope, call: ToolCall) -> ToolOutput:
        report = count_words(json.loads(call.arguments)["text"])
        return ToolOutput(content=[Part_Text(report)], files=[], extra=None)


def count_words(text: str) -> str:
    words = Counter(text.lower().split())
    top = [f'; the most frequent is "{word}"' for word, _ in words.most_common(1)]
    return f"{words.total()} words{''.join(top)}"
