// Asks for the whole state twice a second. Rows are kept by key, and every value goes in as text.

const POLL_MS = 500;
const PATIENCE_MS = 5000;
// Built from parts, since fetch refuses a URL that holds a password.
const STATUS_URL = new URL("status", location.origin + location.pathname);

const TONES = {
  up: "good", ok: "good", clean: "quiet", mended: "good", streaming: "accent",
  failing: "warn", backoff: "warn", resuming: "warn", probing: "warn", misaligned: "warn",
  waiting: "quiet", ending: "quiet", abandoned: "quiet", client_left: "quiet",
};

const byId = (id) => document.getElementById(id);
const words = (name) => name.replaceAll("_", " ");
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const number = (value) => value.toLocaleString("en");
const compact = (value) => value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });
const listed = (counts) => Object.entries(counts).map(([name, count]) => `${number(count)} ${words(name)}`).join(", ");
const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);
// Rounded down, so that only no failure at all reads as 100%.
const percent = (part, whole) => (whole ? `${Math.floor((1000 * part) / whole) / 10}%` : "–");

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

// Text that has not changed is left alone, so that a selection survives.
function put(element, text, tone) {
  if (element.textContent !== text) element.textContent = text;
  if (tone) element.dataset.tone = tone;
}

// For text that may be too long for its place.
function putLong(element, text) {
  put(element, text);
  element.title = text;
}

const putState = (element, state) => put(element, words(state), TONES[state] ?? "bad");

function stamp(template) {
  const row = byId(template).content.firstElementChild.cloneNode(true);
  row.slots = Object.fromEntries([...row.querySelectorAll("[data-slot]")].map((slot) => [slot.dataset.slot, slot]));
  return row;
}

function sync(list, template, items, keyOf, fill) {
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  const rows = new Map([...list.children].map((row) => [row.dataset.key, row]));
  for (const [key, row] of rows) if (!wanted.has(key)) row.remove();
  let next = list.firstElementChild;
  for (const [key, item] of wanted) {
    const row = rows.get(key) ?? stamp(template);
    row.dataset.key = key;
    fill(row.slots, item, !rows.has(key));
    if (row === next) next = next.nextElementSibling;
    else list.insertBefore(row, next);
  }
}

// If the reader has scrolled into `list`, the rows in view stay where they are while `change` adds and removes others.
function keepingPlace(scroller, list, change) {
  const edge = Math.max(scroller.getBoundingClientRect().top, 0);
  const scrolledIn = scroller.scrollTop > 0 && (scroller !== document.scrollingElement || isMostlyInView(list));
  const places = scrolledIn ? [...list.children].map((row) => [row, row.getBoundingClientRect()]) : [];
  change();
  const anchor = places.find(([row, before]) => row.isConnected && before.bottom > edge);
  if (anchor) scroller.scrollTop += anchor[0].getBoundingClientRect().top - anchor[1].top;
}

const isMostlyInView = (element) => element.getBoundingClientRect().top < innerHeight / 4;

function fillStream(slots, stream) {
  const size = stream.context_window;
  const share = Math.round(100 * (stream.context_share ?? 0));
  const about = (tokens, estimated) => (estimated ? "≈" : "") + number(tokens);
  putLong(slots.model, stream.model);
  put(slots.where, `on ${stream.upstream ?? "–"}${stream.attempts > 1 ? `, attempt ${stream.attempts}` : ""}`);
  putState(slots.state, stream.state);
  put(slots.age, duration(stream.seconds));
  put(slots.share, size ? `${share}%` : "–");
  put(slots.tokens, [
    `${about(stream.prompt_tokens, stream.prompt_estimated)} prompt + ${about(stream.output_tokens, stream.output_estimated)} output`,
    size ? `of ${number(size)} tokens` : "tokens (set context_window to see the share)",
  ].join(" "));
  // With no known window the gauge still moves, against the next power of two.
  const scale = size ?? 2 ** Math.max(12, Math.ceil(Math.log2(stream.prompt_tokens + stream.output_tokens + 1)));
  slots.prompt.style.width = `${(100 * stream.prompt_tokens) / scale}%`;
  slots.output.style.width = `${(100 * stream.output_tokens) / scale}%`;
  slots.gauge.dataset.tone = !size ? "quiet" : share >= 95 ? "bad" : share >= 80 ? "warn" : "accent";
  slots.gauge.ariaValueNow = Math.min(share, 100);
}

function fillTarget(slots, target) {
  put(slots.upstream, target.upstream);
  putLong(slots.model, target.model);
  putState(slots.state, target.state);
  put(slots.rate, `${compact(sum(target.faults))} of ${compact(target.attempts)}`);
  putLong(slots.faults, listed(target.faults) || "no faults");
}

function fillIncident(slots, incident, isNew) {
  if (!isNew) return;
  const story = [
    incident.done.join(", "),
    incident.error && `ended in an error: ${words(incident.error)}`,
    incident.mode === "observe" && "only observed",
    ...incident.guard_faults.map((fault) => `${fault.guard} threw ${fault.exception} at ${fault.at}`),
  ];
  putState(slots.outcome, incident.outcome);
  putLong(slots.model, incident.model);
  put(slots.story, capital(story.filter(Boolean).join("; ")));
  put(slots.id, incident.request_id);
  put(slots.time, new Date(incident.time * 1000).toLocaleTimeString([], { hourCycle: "h23" }));
  slots.attempts.append(...incident.attempts.map((attempt) => attemptRow(attempt, incident)));
}

function attemptRow(attempt, incident) {
  const row = stamp("attempt");
  const { slots } = row;
  const along = (seconds) => `${(100 * seconds) / (incident.seconds || 1)}%`;
  row.dataset.tone = TONES[attempt.result] ?? "bad";
  put(slots.purpose, `${attempt.resume ? `resume (${attempt.resume})` : attempt.purpose} on`);
  putLong(slots.target, attempt.upstream + (attempt.model === incident.model ? "" : ` / ${attempt.model}`));
  slots.bar.style.left = `min(${along(attempt.start)}, 100% - 6px)`;
  slots.bar.style.width = along(attempt.end - attempt.start);
  put(slots.took, duration(attempt.end - attempt.start));
  put(slots.result, [attempt.status >= 300 && attempt.status, words(attempt.result)].filter(Boolean).join(" "));
  put(slots.rule, attempt.rule);
  put(slots.detail, attempt.detail);
  return row;
}

function drawTotals(status) {
  const { clean = 0, mended = 0, failed = 0, client_left: left = 0 } = status.turns;
  const ended = clean + mended + failed;
  put(byId("whole"), percent(clean + mended, ended));
  putLong(byId("whole-note"), `of ${number(ended)} turns; ${percent(clean, ended)} needed no help`);
  put(byId("mended"), number(mended), mended ? "good" : "quiet");
  putLong(byId("mended-note"), listed(status.repairs) || "nothing needed it");
  put(byId("failed"), number(failed), failed ? "bad" : "quiet");
  putLong(byId("failed-note"), listed(status.failures) || (left ? `${number(left)} left by the client` : "no errors"));
  put(byId("tokens"), compact(status.delivered_tokens));
  putLong(byId("tokens-note"), `${compact(status.wasted_tokens)} more went on discarded work`);
}

function draw(status) {
  const idle = !sum(status.turns) && !status.open_streams;
  const hiddenStreams = status.open_streams - status.streams.length;
  const [streams, incidents] = [byId("streams"), byId("incidents")];
  byId("welcome").hidden = !idle;
  byId("board").hidden = idle;
  put(byId("uptime"), `up ${duration(status.now - status.started)}`);
  put(byId("open"), number(status.open_streams) + (hiddenStreams ? `, oldest ${status.streams.length} shown` : ""));
  drawTotals(status);
  keepingPlace(streams.parentElement, streams, () => {
    sync(streams, "stream", status.streams, (stream) => stream.request_id, fillStream);
  });
  sync(byId("targets"), "target", status.targets, (target) => `${target.upstream}\n${target.model}`, fillTarget);
  keepingPlace(document.scrollingElement, incidents, () => {
    byId("observing").hidden = !status.observing;
    byId("refusals").hidden = !sum(status.refusals);
    put(byId("refusals"), `Requests that streamward itself refused: ${listed(status.refusals)}. Its log says why.`);
    sync(incidents, "incident", status.incidents, (incident) => incident.request_id, fillIncident);
  });
}

let paused = false;

async function poll() {
  try {
    if (paused || document.hidden) return;
    const response = await fetch(STATUS_URL, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const status = await response.json();
    if (paused) return;
    draw(status);
    put(byId("link"), "Live", "good");
    document.body.classList.remove("stale");
  } catch (error) {
    put(byId("link"), `Not connected (${error.message}). Trying again.`, "bad");
    document.body.classList.add("stale");
  } finally {
    setTimeout(poll, POLL_MS);
  }
}

byId("pause").addEventListener("click", () => {
  paused = !paused;
  put(byId("pause"), paused ? "Resume" : "Pause");
  if (paused) put(byId("link"), "Paused", "warn");
});
put(byId("example"), `# If the upstream is OpenAI
export OPENAI_BASE_URL=${location.origin}/v1
# If it is Anthropic
export ANTHROPIC_BASE_URL=${location.origin}`);
poll();
