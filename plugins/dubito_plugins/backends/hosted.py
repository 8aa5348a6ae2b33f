"""Hosted APIs, known by their host names."""

from dubito import Backend

OPENAI = Backend(
    name="openai",
    hosts=("api.openai.com", "*.api.openai.com"),
    length_field="max_completion_tokens",
    stores_chats=True,
)

# A deployment's name says nothing about its model, so Azure's limits are learned from refusals.
AZURE = Backend(
    name="azure",
    hosts=("*.openai.azure.com", "*.cognitiveservices.azure.com", "*.services.ai.azure.com"),
    signature=rb'"prompt_filter_results":',
    stores_chats=True,
    key_header="api-key",
)

# Sorting turns load balancing off, so that all samples come from one provider's copy of the model.
OPENROUTER = Backend(
    name="openrouter",
    hosts=("openrouter.ai",),
    refuses=frozenset({"n"}),
    sample_fields={"provider": {"sort": "price"}},
)

TOGETHER = Backend(name="together", hosts=("api.together.xyz", "api.together.ai"), logprobs_as_count=True)

GROQ = Backend(
    name="groq", hosts=("api.groq.com",), signature=rb'"x_groq":', refuses=frozenset({"logprobs", "n"})
)

DEEPSEEK = Backend(
    name="deepseek",
    hosts=("api.deepseek.com",),
    signature=rb'"prompt_cache_hit_tokens":',
    refuses=frozenset({"n"}),
    length_field="max_tokens",
)

GEMINI = Backend(
    name="gemini", hosts=("generativelanguage.googleapis.com",), refuses=frozenset({"logprobs", "seed"})
)

ANTHROPIC = Backend(
    name="anthropic", hosts=("api.anthropic.com",), refuses=frozenset({"logprobs", "n", "seed"})
)
