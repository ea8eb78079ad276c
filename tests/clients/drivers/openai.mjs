import OpenAI from "openai";

export function chat({ job, seen, run, fetch }) {
  const client = new OpenAI({ maxRetries: 0, fetch });
  const tools = [{ type: "function", function: job.tool }];
  return async (messages) => {
    const stream = client.chat.completions.stream({ model: job.model, messages, tools });
    stream.on("content", (delta) => (seen.text += delta));
    stream.on("chunk", (chunk) => (seen.reasoning += chunk.choices[0]?.delta.reasoning_content ?? ""));
    const message = await stream.finalMessage();
    seen.final_text += message.content ?? "";
    const results = (message.tool_calls ?? []).map((call) => ({
      role: "tool",
      tool_call_id: call.id,
      content: run(JSON.parse(call.function.arguments)),
    }));
    messages.push(message, ...results);
    return results.length;
  };
}

export function responses({ job, seen, run, fetch }) {
  const client = new OpenAI({ maxRetries: 0, fetch });
  const tools = [{ type: "function", ...job.tool }];
  return async (input) => {
    const stream = client.responses.stream({ model: job.model, input, tools, ...job.storage });
    stream.on("response.output_text.delta", ({ delta }) => (seen.text += delta));
    stream.on("response.reasoning_summary_text.delta", ({ delta }) => (seen.reasoning += delta));
    const { output, output_text } = await stream.finalResponse();
    seen.final_text += output_text;
    const results = output
      .filter((item) => item.type === "function_call")
      .map((call) => ({ type: "function_call_output", call_id: call.call_id, output: run(JSON.parse(call.arguments)) }));
    input.push(...output, ...results);
    return results.length;
  };
}
