// Asks for the whole state twice a second, and draws it.

import { byId, keepingPlace, put, putSearch, sync } from "./dom.js";
import { clock, compact, counted, duration, joined, listed, number, percent, sum, words } from "./format.js";
import { fillIncident, fillModel, fillStream, fillTarget } from "./rows.js";

const POLL_MS = 500;
const PATIENCE_MS = 5000;
const PAGE_URL = location.origin + location.pathname;
const PROVIDER_FAILURES = "is:provider-failure";
// A request line has a limit, and a character can take nine bytes in it.
const LONGEST_QUERY = 800;
const TARGETS_NAMED = 3;
const VIEWS_KEPT = 20;

const page = document.scrollingElement;
const incidents = byId("incidents");
// For each search that the reader left by a link: its rows and the scroll position, which Back brings back.
const views = new Map();
let paused = false;
let drawnFor = null;

function drawTotals(status) {
  const { clean = 0, mended = 0, unusable = 0, failed = 0, client_left: left = 0 } = status.turns;
  const lost = failed + unusable + status.unanswered;
  const ended = clean + mended + lost;
  const cancelled = left - status.unanswered;
  const { uncached, cached } = status.wasted_tokens;
  byId("totals").hidden = status.observing && !sum(status.turns);
  put(byId("whole"), percent(clean + mended, ended));
  put(byId("whole-note"), joined([`of ${counted(ended, "turn")}`, cancelled && `clients cancelled ${number(cancelled)} more`]));
  put(byId("clean"), number(clean));
  put(byId("clean-note"), `${percent(clean, ended)} needed no help`);
  put(byId("mended"), number(mended), mended ? "good" : "quiet");
  put(byId("mended-note"), listed(status.repairs) || "no repairs");
  put(byId("failed"), number(lost), lost ? "bad" : "quiet");
  put(byId("failed-note"), joined([
    joined([listed(status.failures), status.unanswered && `${number(status.unanswered)} given up on in silence`], ", "),
    unusable && `${number(unusable)} reached the client with no error`,
  ]) || "no errors");
  put(byId("tokens"), compact(status.delivered_tokens));
  put(byId("tokens-note"), joined([
    `wasted: ${compact(uncached)} uncached and ${compact(cached)} cached`,
    sum(status.races) && `${counted(sum(status.races), "race")} cost ${compact(status.race_tokens)}, `
      + `and the second attempt won ${number(status.races.second ?? 0)}`,
  ]));
}

function noticeOf(target, now) {
  const name = `${target.upstream} (${target.model})`;
  if (target.state === "silent") return { key: name, tone: "warn", text: `Requests are waiting, and no output is coming from ${name}.` };
  const tried = target.last_tried && `Last tried ${duration(Math.max(Math.round(now - target.last_tried), 1))} ago.`;
  const text = `${name} has been ${target.state} since ${clock(target.since)}: ${words(target.cause)}.`;
  const tone = target.state === "down" ? "bad" : "warn";
  return { key: name, tone, text: joined([text, tried, target.state === "down" && "Turns start on a spare, where they have one."], " "), search: `${target.upstream} ${target.cause}` };
}

function noticesOf(status) {
  const ailing = status.targets.filter((target) => target.needs_attention);
  const unnamed = ailing.length - TARGETS_NAMED;
  const notice = (key, tone, text, search) => text && { key, tone, text, search };
  return [
    notice("draining", "bad", status.is_draining && "streamward is shutting down. Open streams go on, and it takes no new work."),
    ...ailing.slice(0, TARGETS_NAMED).map((target) => noticeOf(target, status.now)),
    notice("more", "warn", unnamed > 0 && `${counted(unnamed, "more target")} in trouble: see the list below.`),
    notice("budget", "warn", status.waste_budget_spent
      && "The budget for wasted tokens is spent, so no attempt is started that may be wasted. Healthy traffic refills it."),
    notice("reload", "bad", status.last_reload_failed && "The last reload failed, so an older config is in force. The log says why."),
    notice("refusals", "warn", status.recent_refusals.length
      && `In the last minute streamward itself refused requests: ${words(status.recent_refusals.join(", "))}.`, "refusal"),
    notice("unguarded", "warn", sum(status.unguarded) && `Passed on unguarded: ${listed(status.unguarded)}. The log says what to change.`),
  ].filter(Boolean);
}

function fillNotice(slots, { tone, text, search }) {
  slots.notice.dataset.tone = tone;
  put(slots.text, text);
  slots.link.hidden = !search;
  if (search) putSearch(slots.link, "Show incidents", search);
}

// While someone reads the incidents, no row comes or goes. A button counts those that wait.
function drawIncidents(found, isAskedFor) {
  const isBeingRead = incidents.children.length && (page.scrollTop > 0 || byId("history").matches(":hover, :focus-within"));
  const shown = new Map([...incidents.children].map((row) => [row.dataset.key, row]));
  const isHeld = isBeingRead && !isAskedFor;
  const waiting = isHeld ? found.filter((one) => !shown.has(one.request_id)).length : 0;
  if (!isHeld) sync(incidents, "incident", found, (one) => one.request_id, fillIncident);
  else for (const one of found) if (shown.has(one.request_id)) fillIncident(shown.get(one.request_id).slots, one);
  byId("newer").hidden = !waiting;
  put(byId("newer"), `Show ${counted(waiting, "new incident")}`);
}

function draw(status, query, isAskedFor) {
  const idle = !status.targets.length && !sum(status.turns) && !status.observing && !status.open_streams;
  const left = query === drawnFor ? null : views.get(query);
  const notices = noticesOf(status);
  document.title = notices.some((notice) => notice.tone === "bad") ? "(!) streamward" : "streamward";
  put(byId("uptime"), `up ${duration(status.now - status.started)}`);
  // An incident in view is what the reader is most likely reading, so it is the first choice to be kept in place.
  const inView = [...incidents.children].filter((row) => row.getBoundingClientRect().top < innerHeight);
  keepingPlace(page, [...inView, ...document.querySelectorAll("#board > *")], () => {
    byId("welcome").hidden = !idle || Boolean(query);
    byId("token").hidden = !status.has_token;
    byId("board").hidden = idle || Boolean(query);
    byId("history").hidden = idle && !query && !status.incidents.length;
    byId("observing").hidden = !status.observing;
    sync(byId("notices"), "notice", notices, (notice) => notice.key, fillNotice);
    drawTotals(status);
    sync(byId("observed"), "model", status.observed, (model) => model.model, fillModel);
    put(byId("incidents-title"), titleFor(query));
    putSearch(byId("filter"), query ? "Show everything" : "Provider failures", query ? "" : PROVIDER_FAILURES);
    incidents.dataset.empty = query ? "Nothing in this process. An older incident, or another replica's, is in the log." : "None so far.";
    if (left) incidents.replaceChildren(...left.rows);
    else drawIncidents(status.incidents, isAskedFor || query !== drawnFor);
  });
  if (query !== drawnFor) page.scrollTop = left?.scrollTop ?? 0;
  views.delete(query);
  const hiddenStreams = status.open_streams - status.streams.length;
  put(byId("open"), number(status.open_streams) + (hiddenStreams ? `, oldest ${status.streams.length} shown` : ""));
  put(byId("target-count"), number(status.targets.length));
  drawPane("streams", "stream", status.streams, (stream) => stream.request_id, fillStream);
  drawPane("targets", "target", status.targets, (target) => `${target.upstream}\n${target.model}`, fillTarget);
}

function titleFor(query) {
  if (query === PROVIDER_FAILURES) return "Turns in which a provider failed";
  return query ? `Found for “${query.length > 60 ? `${query.slice(0, 60)}…` : query}”` : "Recent incidents";
}

function drawPane(id, ...rows) {
  const list = byId(id);
  keepingPlace(list.parentElement, list.children, () => sync(list, ...rows));
}

const searched = () => new URLSearchParams(`q=${location.hash.slice(1)}`).get("q").trim();
const isTextSelected = () => !getSelection().isCollapsed && getSelection().containsNode(document.querySelector("main"), true);
// An SDK's error has the provider's words at its start, and the ids at its end.
const shortened = (query) => (query.length > LONGEST_QUERY ? `${query.slice(0, LONGEST_QUERY / 2)} ${query.slice(-LONGEST_QUERY / 2)}` : query);

async function refresh(isAskedFor = false) {
  const query = searched();
  try {
    const url = `${new URL("status", PAGE_URL)}?${new URLSearchParams({ q: shortened(query) })}`;
    const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const status = await response.json();
    if (query !== searched()) return;
    const isHeld = query === drawnFor && !isAskedFor && (paused || isTextSelected());
    if (!isHeld) draw(status, query, isAskedFor);
    drawnFor = query;
    if (isHeld) put(byId("link"), paused ? "Paused" : "Paused while text is selected", "warn");
    else put(byId("link"), ...(status.is_draining ? ["Draining", "bad"] : ["Live", "good"]));
    document.body.classList.remove("stale");
  } catch (error) {
    put(byId("link"), `Not connected (${error.message}). Trying again.`, "bad");
    document.body.classList.add("stale");
  }
}

async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
}

byId("pause").addEventListener("click", () => {
  paused = !paused;
  put(byId("pause"), paused ? "Resume" : "Pause");
  refresh();
});
byId("newer").addEventListener("click", async () => {
  await refresh(true);
  page.scrollTop += byId("history").getBoundingClientRect().top - document.querySelector("header").offsetHeight;
});
byId("search").addEventListener("input", ({ target }) => {
  history.replaceState(null, "", `#${encodeURIComponent(target.value)}`);
  views.clear();
  refresh();
});
// A link to `#` would scroll to the top before the place that the reader leaves has been noted.
document.querySelector("main").addEventListener("click", ({ target }) => {
  if (!target.closest("a")) return;
  if (views.size >= VIEWS_KEPT) views.clear();
  views.set(drawnFor, { rows: [...incidents.children], scrollTop: page.scrollTop });
});
addEventListener("hashchange", () => {
  byId("search").value = searched();
  refresh();
});

// A token that came in the address would be copied with every link. The browser remembers it for the plain address.
if (document.baseURI.split("#")[0] !== PAGE_URL) location.replace(PAGE_URL + location.hash);
history.scrollRestoration = "manual";
byId("search").value = searched();
put(byId("example"), `# If the upstream is OpenAI
export OPENAI_BASE_URL=${location.origin}/v1
# If it is Anthropic
export ANTHROPIC_BASE_URL=${location.origin}`);
poll();
