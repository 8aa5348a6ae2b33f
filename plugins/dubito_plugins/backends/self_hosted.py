"""Servers that teams run themselves. They can be at any address, so their replies give them away."""

from dubito import Backend

# Left unset, these come from the model's generation_config.json, where some models have `top_k: 1`.
_WHOLE_DISTRIBUTION = {"top_p": 1.0, "top_k": -1, "min_p": 0.0}

VLLM = Backend(
    name="vllm",
    signature=rb'"system_fingerprint": ?"vllm-|"prompt_(?:logprobs|token_ids)": ?null'
    rb'|"input_messages": ?null, ?"output_messages":|"tool_output_tokens": ?\d',  # On /v1/responses.
    sample_fields=_WHOLE_DISTRIBUTION,
    white_box="vllm",
)

SGLANG = Backend(
    name="sglang",
    # A reply on /v1/responses has no field of its own, but no other server's ends in this order.
    signature=rb'"matched_stop":|(?:null|\}), ?"top_p": ?[\w.]+, ?"truncation": ?[\w"]+, ?"user":',
    processes_logprobs=True,
    inherits_temperature=True,
    sample_fields=_WHOLE_DISTRIBUTION,
    white_box="sglang",
)

TGI = Backend(
    name="tgi",
    signature=rb'"system_fingerprint": ?"\d+\.\d+\.\d+(?:-dev\d*)?-(?:native|sha-)',
    refuses=frozenset({"n"}),
    processes_logprobs=True,
    filters_logprobs=True,
    white_box="tgi",
)

LLAMA_CPP = Backend(
    name="llama.cpp",
    signature=rb'server: llama\.cpp|"system_fingerprint": ?"b\d+-[0-9a-f]{7}',
    refuses_logprobs_in_tool_streams=True,
    null_logprobs=False,
)

OLLAMA = Backend(
    name="ollama",
    hosts=("ollama.com",),
    signature=rb'"system_fingerprint": ?"fp_ollama"',
    refuses=frozenset({"n"}),
    null_logprobs=False,
    length_field="max_tokens",
)

EMBEDDED = Backend(
    name="embedded", signature=rb'"system_fingerprint":"dubito-embedded"', white_box="embedded"
)

C_LORA = Backend(name="c-lora", signature=rb'"system_fingerprint":"dubito-c-lora"', white_box="c-lora")
