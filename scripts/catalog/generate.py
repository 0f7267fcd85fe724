"""Writes a file of models for each provider, a line each, in the shape of the config's rows.

Usage: generate.py PI_AI_TARBALL LITELLM_WHEEL FOLDER
"""

import json
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any

Json = dict[str, Any]

# Each of our providers, with its name in pi-ai and the prefix of its models in LiteLLM.
PROVIDERS = {
    "anthropic": ("anthropic", ""),
    "azure": ("azure", "azure/"),
    "deepseek": ("deepseek", "deepseek/"),
    "google": ("google", "gemini/"),
    "groq": ("groq", "groq/"),
    "mistral": ("mistral", "mistral/"),
    "moonshot": ("moonshotai", "moonshot/"),
    "openai": ("openai", ""),
    "openrouter": ("openrouter", "openrouter/"),
    "xai": ("xai", "xai/"),
}
LEVELS = ["minimal", "low", "medium", "high", "xhigh", "max"]
# A model has the other levels unless it says otherwise, and these only if it says so.
OPTIONAL_LEVELS = {"xhigh", "max"}
RATES = ["input", "output", "cacheRead", "cacheWrite"]

CREDIT = """# The built-in model catalog

`scripts/update-catalog` writes these files. The facts in them come from two public data sets, both
under the MIT licence:

- The model data of [pi-ai](https://www.npmjs.com/package/@earendil-works/pi-ai) {pi}, of {date}, which
  builds on [models.dev](https://models.dev) and OpenRouter's list of models.
- `model_prices_and_context_window.json` of [LiteLLM](https://github.com/BerriAI/litellm) {litellm}, for
  limits on input and for the parameters that a model refuses.
"""


def levels(model: Json) -> list[str]:
    names = model.get("thinkingLevelMap", {})
    unnamed = {level: level not in OPTIONAL_LEVELS for level in LEVELS}
    # Anthropic's efforts start at `low`.
    unnamed["minimal"] = not model.get("compat", {}).get("forceAdaptiveThinking")
    return [level for level in LEVELS if names.get(level, unnamed[level])]


def rates(cost: Json) -> Json:
    """The source has 0 where a cache has no rate of its own."""
    return {name: cost[name] for name in RATES if cost[name] > 0 or name in ("input", "output")}


def price(model: Json) -> Json | None:
    cost = model["cost"]
    # The source also has 0 for a price that it does not know, such as a router's.
    if cost["input"] <= 0 and not model["id"].endswith(":free"):
        return None
    tiers = [
        rates(tier) | {"range": [tier["inputTokensAbove"] + 1]} for tier in cost.get("tiers", [])
    ]
    return rates(cost) | ({"tieredPricing": tiers} if tiers else {})


def compat(model: Json, more: Json) -> Json:
    theirs = model.get("compat", {})
    own: Json = {}
    if model["reasoning"]:
        own["supportedReasoningEfforts"] = levels(model)
    if model["api"] == "anthropic-messages" and model["provider"] == "anthropic":
        own["forceAdaptiveThinking"] = theirs.get("forceAdaptiveThinking", False)
        if model.get("thinkingLevelMap", {}).get("off", "") is None or any(
            more.get(key) for key in ("thinking_always_on", "thinking_on_by_default")
        ):
            own["thinksByDefault"] = True
    if False in (theirs.get("supportsTemperature"), more.get("supports_sampling_params")):
        own["supportsTemperature"] = False
    if more.get("supports_forced_tool_use") is False:
        own["supportsForcedToolChoice"] = False
    if model["provider"] == "moonshotai":
        own |= {key: theirs[key] for key in ("thinkingFormat", "supportsReasoningEffort")}
    if theirs.get("requiresReasoningContentOnAssistantMessages"):
        own["requiresReasoningContentOnAssistantMessages"] = True
    return own


def row(model: Json, more: Json) -> Json:
    fields = {
        "id": model["id"],
        "contextWindow": min(model["contextWindow"], more.get("max_input_tokens") or sys.maxsize),
        "maxTokens": model["maxTokens"],
        "input": model["input"],
        "reasoning": model["reasoning"],
        "cost": price(model),
        "compat": compat(model, more) or None,
    }
    return {key: value for key, value in fields.items() if value is not None}


def main(tarball: str, wheel: str, folder: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        litellm = json.loads(archive.read("litellm/model_prices_and_context_window_backup.json"))
    with tarfile.open(tarball) as package:

        def read(path: str) -> Any:  # noqa: ANN401
            file = package.extractfile(f"package/{path}")
            assert file, path
            return json.load(file)

        def chat_models(source: str) -> list[Json]:
            by_api = read(f"dist/providers/data/{source}.json").values()
            models = [model for api in by_api for model in api.values() if model["type"] == "chat"]
            # A batch model cannot stream.
            return [model for model in models if not model["id"].endswith(":batch")]

        openai = {model["id"]: model for model in chat_models("openai")}
        for provider, (source, prefix) in PROVIDERS.items():
            models = chat_models(source)
            # The source's list for Azure is less exact about levels than its list for OpenAI.
            for model in models:
                if provider == "azure" and model["id"] in openai:
                    model["thinkingLevelMap"] = openai[model["id"]].get("thinkingLevelMap", {})
            rows = [row(model, litellm.get(prefix + model["id"], {})) for model in models]
            rows.sort(key=lambda row: str(row["id"]))
            lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in rows]
            Path(folder, f"{provider}.jsonl").write_text("".join(lines))
        credit = CREDIT.format(
            pi=read("package.json")["version"],
            date=read("dist/providers/data/.manifest.json")["generatedAt"][:10],
            litellm=Path(wheel).name.split("-")[1],
        )
    Path(folder, "README.md").write_text(credit)


if __name__ == "__main__":
    main(*sys.argv[1:])
