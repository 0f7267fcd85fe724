"""A gate on shell commands."""

import json
import re

from contract import exports
from contract.exports.tool_hooks import Decision, Decision_Block, Decision_Pass, FinishedCall
from contract.imports.types import Scope, ToolCall


class ToolHooks(exports.ToolHooks):
    def before_tool_call(self, scope: Scope, call: ToolCall) -> Decision:
        if deletes_recursively(json.loads(call.arguments)["command"]):
            return Decision_Block("no recursive deletes")
        return Decision_Pass()

    def after_tool_call(self, scope: Scope, call: FinishedCall) -> None:
        """Called only if plugin.toml has [hooks.after_tool_call]."""


def deletes_recursively(command: str) -> bool:
    return re.search(r"\brm\b[^;&|\n]*\s(-[a-z]*r|--recursive)", command, re.IGNORECASE) is not None
