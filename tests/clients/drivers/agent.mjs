// A small agent over one Node client. It takes a job as JSON, and prints what it saw as JSON: see roster.py.
import { Agent, fetch as undiciFetch } from "undici";

const job = JSON.parse(process.argv[2]);
const seen = { text: "", final_text: "", reasoning: "", commands: [], error: null };

// Node's fetch gives up on a silent body after 300 s. This is the same timer, made short.
const dispatcher = new Agent({ bodyTimeout: job.idle * 1000 });
const fetch = (url, options) => undiciFetch(url, { ...options, dispatcher });

function run({ cmd }) {
  seen.commands.push(cmd);
  return job.tool_output;
}

function describe(error) {
  const words = error.message ?? JSON.stringify(error);
  return error.cause ? `${words}: ${describe(error.cause)}` : words;
}

const [file, name] = job.driver.split(":");
// It adds one reply and its tools' results to `history`, and tells whether there were any.
const step = (await import(`./${file}.mjs`))[name]({ job, seen, run, fetch });
const history = [];
try {
  for (const content of job.prompts) {
    history.push({ role: "user", content });
    while (await step(history));
  }
} catch (error) {
  seen.error = describe(error);
}
console.log(JSON.stringify(seen));
await dispatcher.destroy();
