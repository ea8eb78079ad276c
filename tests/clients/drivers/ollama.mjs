import { Ollama } from "ollama";

export function chat({ job, seen, run, fetch }) {
  const client = new Ollama({ host: process.env.OLLAMA_HOST, fetch });
  const tools = [{ type: "function", function: job.tool }];
  return async (messages) => {
    const reply = { role: "assistant", content: "", thinking: "", tool_calls: [] };
    for await (const { message } of await client.chat({ model: job.model, messages, tools, stream: true })) {
      seen.text += message.content;
      seen.reasoning += message.thinking ?? "";
      reply.content += message.content;
      reply.thinking += message.thinking ?? "";
      reply.tool_calls.push(...(message.tool_calls ?? []));
    }
    seen.final_text += reply.content;
    const calls = reply.tool_calls.map((call) => call.function);
    messages.push(reply, ...calls.map((call) => ({ role: "tool", tool_name: call.name, content: run(call.arguments) })));
    return calls.length;
  };
}
