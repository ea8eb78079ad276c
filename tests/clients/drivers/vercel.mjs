import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { jsonSchema, streamText, tool } from "ai";

const baseURL = process.env.OPENAI_BASE_URL;

export const chat = over((fetch) => createOpenAI({ fetch }).chat);
export const responses = over((fetch) => createOpenAI({ fetch }).responses);
export const compatible = over((fetch) => createOpenAICompatible({ name: "streamward", baseURL, fetch }));
export const messages = over((fetch) => createAnthropic({ fetch }));

function over(provider) {
  return ({ job, seen, run, fetch }) => {
    const model = provider(fetch)(job.model);
    const { name, description, parameters } = job.tool;
    const tools = { [name]: tool({ description, inputSchema: jsonSchema(parameters), execute: run }) };
    const settings = { model, tools, maxRetries: 0, providerOptions: { openai: job.storage }, onError() {} };
    return async (messages) => {
      const result = streamText({ ...settings, messages });
      // An error does not end this stream. Reading on shows whether a tool would run after it.
      const errors = [];
      for await (const part of result.fullStream) {
        if (part.type === "text-delta") seen.text += part.text;
        if (part.type === "reasoning-delta") seen.reasoning += part.text;
        if (part.type === "error") errors.push(part.error);
      }
      if (errors.length) throw errors[0];
      const reason = await result.finishReason;
      if (!["stop", "tool-calls"].includes(reason)) throw new Error(`finish reason ${reason}`);
      seen.final_text += await result.text;
      messages.push(...(await result.response).messages);
      return reason === "tool-calls";
    };
  };
}
