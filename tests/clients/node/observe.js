// Usage: node observe.js BASE_URL MODEL
// Asks one question in every way that the Node clients can, and prints what each gave its caller.
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, streamText } from "ai";
import OpenAI from "openai";

const [baseURL, model] = process.argv.slice(2);
const apiKey = process.env.OPENAI_API_KEY;
const prompt = "Tell me about the Hotel Marvolio.";

const client = new OpenAI({ baseURL, maxRetries: 0 });
const chat = { model, messages: [{ role: "user", content: prompt }] };
const streamed = { ...chat, stream: true, stream_options: { include_usage: true } };
const response = { model, input: prompt };

async function collect(stream) {
  const events = [];
  for await (const event of await stream) events.push(event);
  return events;
}

async function summarise(result, uncertainty) {
  return {
    text: await result.text,
    finishReason: await result.finishReason,
    usage: await result.usage,
    warnings: await result.warnings,
    metadata: await result.providerMetadata,
    uncertainty,
  };
}

async function generate(model) {
  const result = await generateText({ model, prompt, maxRetries: 0 });
  return summarise(result, result.response.body.uncertainty);
}

async function stream(model) {
  const result = streamText({ model, prompt, maxRetries: 0, includeRawChunks: true, onError() {} });
  let uncertainty;
  for (const part of await collect(result.fullStream)) {
    if (part.type === "error") throw part.error;
    if (part.type === "raw") uncertainty ??= (part.rawValue.response ?? part.rawValue).uncertainty;
  }
  return summarise(result, uncertainty);
}

const ways = {
  "openai chat": () => client.chat.completions.create(chat),
  "openai chat stream": () => collect(client.chat.completions.create(streamed)),
  "openai chat stream helper": () => client.chat.completions.stream(streamed).finalChatCompletion(),
  "openai chat stream helper, n=2": () =>
    client.chat.completions.stream({ ...streamed, n: 2 }).finalChatCompletion(),
  "openai responses": () => client.responses.create(response),
  "openai responses stream": () => collect(client.responses.create({ ...response, stream: true })),
  "openai responses stream helper": () => client.responses.stream(response).finalResponse(),
};
const openai = createOpenAI({ baseURL });
const compatible = createOpenAICompatible({ name: "dubito", baseURL, apiKey, includeUsage: true });
for (const [name, provider] of Object.entries({ responses: openai, chat: openai.chat, compatible })) {
  ways[`ai ${name}`] = () => generate(provider(model));
  ways[`ai ${name} stream`] = () => stream(provider(model));
}

const seen = {};
for (const [name, ask] of Object.entries(ways)) {
  try {
    const verdicts = [];
    const result = JSON.stringify(await ask(), (key, value) => {
      if (key !== "uncertainty") return value;
      if (value) verdicts.push(value.verdict);
    });
    seen[name] = { result: JSON.parse(result), verdicts };
  } catch (error) {
    const message = error.message ?? error.error?.message ?? error;
    seen[name] = { error: message, status: error.status ?? error.statusCode };
  }
}
console.log(JSON.stringify(seen));
