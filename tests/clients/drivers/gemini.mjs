import * as latest from "@google/genai";
import * as pinnedByGeminiCli from "google-genai-1";

// The SDK's own chat keeps the history, and leaves out of it any reply that it finds invalid.
function driver({ GoogleGenAI }) {
  return ({ job, seen, run, fetch }) => {
    globalThis.fetch = fetch;
    const { parameters, ...named } = job.tool;
    const tools = [{ functionDeclarations: [{ ...named, parametersJsonSchema: parameters }] }];
    const config = { tools, thinkingConfig: { includeThoughts: true } };
    const chat = new GoogleGenAI({}).chats.create({ model: job.model, config });
    return async (history) => {
      const results = [];
      let text = "";
      for await (const chunk of await chat.sendMessageStream({ message: history.at(-1).content })) {
        for (const { text: said = "", thought, functionCall: call } of chunk.candidates[0].content.parts) {
          if (call) results.push({ functionResponse: { name: call.name, response: { output: run(call.args) } } });
          seen[thought ? "reasoning" : "text"] += said;
          text += thought ? "" : said;
        }
      }
      seen.final_text += text;
      history.push({ content: results });
      return results.length;
    };
  };
}

export const current = driver(latest);
export const old = driver(pinnedByGeminiCli);
