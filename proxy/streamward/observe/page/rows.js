// Fills in one row of each list: a stream, a target, an observed model and an incident.

import { put, putSearch, stamp, sync } from "./dom.js";
import { capital, clock, compact, counted, duration, joined, listed, number, sum, titled, words } from "./format.js";

const IDLE_WORTH_NOTING = 10;
const TONES = {
  up: "good", ok: "good", mended: "good", streaming: "accent", observed: "accent", open: "accent",
  failing: "warn", silent: "warn", backoff: "warn", resuming: "warn", racing: "warn", probing: "warn",
  misaligned: "warn", refused: "warn",
  clean: "quiet", unknown: "quiet", waiting: "quiet", ending: "quiet", abandoned: "quiet", client_left: "quiet",
  passed: "quiet",
};
const RESULTS = { misaligned: "did not fit", abandoned: "not needed", unanswered: "client gave up" };
const PURPOSES = { first: "first try", mend: "mended request", proof: "prefill test", question: "question about a call" };

const putState = (element, state) => put(element, words(state), TONES[state] ?? "bad");

export function fillStream(slots, stream) {
  const size = stream.context_window;
  const share = Math.round(100 * (stream.context_share ?? 0));
  const about = (tokens, estimated) => (estimated ? "≈" : "") + number(tokens);
  put(slots.model, stream.model);
  put(slots.where, `on ${stream.upstream ?? "–"}${stream.attempts > 1 ? `, attempt ${stream.attempts}` : ""}`);
  putState(slots.state, stream.state);
  if (stream.streamed && stream.idle_seconds >= IDLE_WORTH_NOTING) slots.state.dataset.tone = "warn";
  putSearch(slots.id, stream.request_id);
  put(slots.share, size ? `${share}%` : "–");
  put(slots.tokens, [
    `open ${duration(stream.seconds)}${stream.idle_seconds >= 1 ? `, idle ${duration(stream.idle_seconds)}` : ""};`,
    `${about(stream.prompt_tokens, stream.prompt_estimated)} prompt + ${about(stream.output_tokens, stream.output_estimated)} output`,
    size ? `of ${number(size)} tokens` : "tokens, window not known",
  ].join(" "));
  // With no known window the gauge still moves, against the next power of two.
  const scale = size ?? 2 ** Math.max(12, Math.ceil(Math.log2(stream.prompt_tokens + stream.output_tokens + 1)));
  slots.prompt.style.width = `${(100 * stream.prompt_tokens) / scale}%`;
  slots.output.style.width = `${(100 * stream.output_tokens) / scale}%`;
  slots.gauge.dataset.tone = !size ? "quiet" : share >= 95 ? "bad" : share >= 80 ? "warn" : "accent";
  slots.gauge.ariaValueNow = Math.min(share, 100);
}

export function fillTarget(slots, target) {
  put(slots.upstream, target.upstream);
  put(slots.model, target.model);
  putState(slots.state, target.state);
  put(slots.rate, `${compact(sum(target.faults))} of ${compact(target.attempts)}`);
  put(slots.faults, capital(joined([
    target.since && `${target.state} since ${clock(target.since)}${target.cause && ` (${words(target.cause)})`}`,
    titled("in all:", target.faults) || (target.attempts ? "no faults" : "no attempt has ended"),
    titled("tool calls:", target.call_defects),
    titled("requests mended:", target.mends),
  ])));
}

export function fillModel(slots, model) {
  const faults = sum(model.faults);
  const would = joined([listed(model.would_try), listed(model.would_repair)], ", ");
  put(slots.model, model.model);
  put(slots.faults, joined([`${number(faults)} in ${counted(model.turns, "turn")}`, listed(model.faults)], ": "));
  put(slots.hidden, `${number(model.taken_for_success)} came with no error`);
  put(slots.would, would || "nothing");
  const cost = model.would_cost_tokens;
  put(slots.cost, cost ? `about ${number(cost)} more tokens, on top of ${number(model.tokens)}` : "no more tokens");
}

// An incident is drawn once, unless its turn is still open.
export function fillIncident(slots, incident) {
  if (slots.id.textContent && slots.outcome.textContent !== "open") return;
  const story = [
    incident.done?.join(", "),
    incident.error && `${incident.mode === "observe" ? "fault" : "ended in an error"}: ${words(incident.error)}`,
    incident.seen?.looked_whole && "the client saw no error",
    incident.verdict === "open" && "still in progress",
    incident.upstream && `passed unguarded to ${incident.upstream}`,
    incident.status && joined([incident.upstream ? `it answered ${incident.status}` : incident.status, words(incident.code ?? "")], " "),
    ...(incident.guard_faults ?? []).map((fault) => `${fault.guard} threw ${fault.exception} at ${fault.at}`),
  ];
  putState(slots.outcome, incident.verdict);
  put(slots.model, incident.model ?? incident.request ?? "");
  put(slots.story, capital(joined(story)));
  putSearch(slots.id, incident.request_id);
  put(slots.time, clock(incident.time));
  slots.attempts.replaceChildren(...incident.attempts.map((attempt) => attemptRow(attempt, incident)));
  const races = incident.races?.map((race) => `won by ${race.winner} attempt, for about ${counted(race.tokens, "token")}`);
  const facts = Object.entries({
    "The provider said": incident.words,
    "Race": capital(joined(races ?? [])),
    "Why no more": incident.gave_up_because && capital(`${incident.gave_up_because}.`),
    "What to do": !/^(Nothing|Wait):/.test(incident.advice) && incident.advice,
    "Trace": incident.trace_id,
    "Capture": incident.capture,
  }).filter(([, value]) => value);
  sync(slots.facts, "fact", facts, ([name]) => name, (fact, [name, value]) => {
    put(fact.name, name);
    put(fact.value, value);
  });
}

function attemptRow(attempt, incident) {
  const row = stamp("attempt");
  const { slots } = row;
  const along = (seconds) => `${(100 * seconds) / (incident.seconds || 1)}%`;
  row.dataset.tone = TONES[attempt.result] ?? "bad";
  const purpose = attempt.resume ? `resume (${attempt.resume})` : PURPOSES[attempt.purpose] ?? attempt.purpose;
  put(slots.purpose, `${attempt.raced === null ? "" : "racing "}${purpose} on`);
  put(slots.target, attempt.upstream + (attempt.model === incident.model ? "" : ` / ${attempt.model}`));
  slots.bar.style.left = `min(${along(attempt.start)}, 100% - 6px)`;
  slots.bar.style.width = along(attempt.end - attempt.start);
  put(slots.took, duration(attempt.end - attempt.start));
  put(slots.result, joined([attempt.status >= 300 && attempt.status, RESULTS[attempt.result] ?? words(attempt.result)], " "));
  put(slots.words, attempt.words);
  put(slots.detail, joined([
    attempt.detail,
    attempt.result === "unanswered" && `After ${duration(attempt.silence)} of silence.`,
    attempt.call_defects.length && `Tool call: ${words(attempt.call_defects.join(", "))}.`,
    ...attempt.mends.map((mend) => `${capital(mend.what)} (${mend.why}).`),
  ], " "));
  put(slots.code, attempt.code);
  put(slots.rule, attempt.origin === "provider" ? attempt.rule : "");
  put(slots.provider, attempt.provider_request_id);
  return row;
}
