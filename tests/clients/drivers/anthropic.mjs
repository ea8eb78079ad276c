import Anthropic from "@anthropic-ai/sdk";

export function messages({ job, seen, run }) {
  const client = new Anthropic({ maxRetries: 0, streamIdleTimeout: job.idle * 1000 });
  const { parameters, ...named } = job.tool;
  const tools = [{ ...named, input_schema: parameters }];
  return async (messages) => {
    const stream = client.messages.stream({ model: job.model, max_tokens: 4096, messages, tools });
    stream.on("text", (delta) => (seen.text += delta));
    stream.on("thinking", (delta) => (seen.reasoning += delta));
    const { content } = await stream.finalMessage();
    seen.final_text += content.map((block) => block.text ?? "").join("");
    const results = content
      .filter((block) => block.type === "tool_use")
      .map((call) => ({ type: "tool_result", tool_use_id: call.id, content: run(call.input) }));
    messages.push({ role: "assistant", content });
    if (results.length) messages.push({ role: "user", content: results });
    return results.length;
  };
}
