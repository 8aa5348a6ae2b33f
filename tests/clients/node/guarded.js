// Usage: node guarded.js BASE_URL
// Reads one stream in every way that the Node clients can, and prints what each saw and how it ended.
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { streamText } from "ai";
import OpenAI from "openai";

const baseURL = process.argv[2];
const prompt = "Tell me about the Hotel Marvolio.";
const client = new OpenAI({ baseURL, maxRetries: 0 });

function note(seen, event) {
  seen.flagged.push(...(event.uncertainty_claims ?? []).map((claim) => claim.flagged));
}

async function viaAiSdk(model, seen) {
  const result = streamText({ model, prompt, maxRetries: 0, includeRawChunks: true, onError() {} });
  for await (const part of result.fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "raw") note(seen, part.rawValue);
    if (part.type === "text-delta") seen.text += part.text;
  }
  return result.finishReason;
}

const openai = createOpenAI({ baseURL });
const compatible = createOpenAICompatible({ name: "dubito", baseURL, apiKey: process.env.OPENAI_API_KEY });
const ways = {
  async "openai chat"(seen) {
    const stream = client.chat.completions.stream({ model: "m", messages: [{ role: "user", content: prompt }] });
    for await (const chunk of stream) {
      note(seen, chunk);
      seen.text += chunk.choices[0].delta.content ?? "";
    }
    return (await stream.finalChatCompletion()).choices[0].finish_reason;
  },
  async "openai responses"(seen) {
    let reason;
    for await (const event of await client.responses.create({ model: "m", input: prompt, stream: true })) {
      note(seen, event);
      if (event.type === "response.output_text.delta") seen.text += event.delta;
      reason = event.response?.incomplete_details?.reason ?? "stop";
    }
    return reason;
  },
  "ai responses": (seen) => viaAiSdk(openai("m"), seen),
  "ai chat": (seen) => viaAiSdk(openai.chat("m"), seen),
  "ai compatible": (seen) => viaAiSdk(compatible("m"), seen),
};

const all = {};
for (const [name, read] of Object.entries(ways)) {
  const seen = (all[name] = { text: "", flagged: [] });
  try {
    seen.end = (await read(seen)).replace("-", "_");
  } catch (error) {
    seen.end = JSON.stringify([error.message, error]).includes("is withheld") ? "error" : String(error);
  }
}
console.log(JSON.stringify(all));
