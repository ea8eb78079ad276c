"""Defines every metric that is kept by upstream, model, dialect and mode."""

from dataclasses import dataclass, field

from streamward.guards.repetition.detector import Watched
from streamward.turn.resume.join import Method
from streamward.wire.failure import ErrorClass

_ERRORS = tuple(kind.value for kind in ErrorClass)
#: Results of an attempt that say nothing against the provider.
NO_FAULT = ("ok", "abandoned", "misaligned")
#: Errors that the request itself brought on.
CALLERS_FAULT = ("bad_request", "context_overflow", "content_policy", "too_large")
RECOVERIES = ("retry", "failover", "probe", "resume", "race", "correction", "mend")
CLOCKS = ("first_output", "idle", "non_streamed", "probe")


@dataclass(frozen=True, eq=False)
class Counter:
    """A Prometheus counter, and the labels that it has besides the four of its row."""

    name: str
    help: str
    #: The values listed start at zero. Prometheus would miss the first event of a series that was born at one.
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    #: The only mode in which it counts.
    mode: str | None = None


@dataclass(frozen=True, eq=False)
class Histogram:
    name: str
    help: str
    bounds: tuple[float, ...]


TURNS = Counter(
    "streamward_turns", "Finished turns.", {"outcome": ("clean", "mended", "unusable", "failed", "client_left")}
)
UNANSWERED_TURNS = Counter("streamward_unanswered_turns", "Turns whose client gave up on a silent provider.")
FAILURES = Counter("streamward_failures", "Failed and unusable turns, by what was wrong.", {"error": _ERRORS})
ATTEMPTS = Counter(
    "streamward_attempts",
    "Upstream requests, by result or error class.",
    {"result": (*NO_FAULT, "unanswered", *_ERRORS)},
)
PROBES = Counter(
    "streamward_probes",
    "Non-streaming probes after an opaque 5xx.",
    {"result": ("answered", "refused", "failed", "abandoned")},
)
WATCHDOG_TRIPS = Counter("streamward_watchdog_trips", "Attempts ended for silence.", {"clock": CLOCKS})
RESUMES = Counter(
    "streamward_resumes",
    "Attempts to carry on a cut answer.",
    {"method": tuple(method.value for method in Method), "result": ("ok", "misaligned", "failed", "abandoned")},
)
LOOPS = Counter(
    "streamward_loops", "Repetition loops cut.", {"channel": tuple(watched.name.lower() for watched in Watched)}
)
LAPS = Counter(
    "streamward_laps",
    "Turns in which an agent was about to repeat its calls yet again.",
    {"result": ()},
)
TOOL_CALLS = Counter(
    "streamward_tool_calls",
    "Replies whose tool calls the gate acted on.",
    {"action": ("repaired", "dropped", "refused")},
)
REPAIRS = Counter(
    "streamward_repairs",
    "Turns with each repair. A recovery counts only if it worked.",
    {"repair": (*RECOVERIES, "think_tags")},
)
PROMPT_TOKENS = Counter("streamward_prompt_tokens", "Prompt tokens of all attempts with output, open ones included.")
GENERATED_TOKENS = Counter("streamward_generated_tokens", "Output tokens that providers made, open turns included.")
DELIVERED_TOKENS = Counter("streamward_delivered_tokens", "Output tokens that reached clients, open turns included.")
WASTED_TOKENS = Counter(
    "streamward_wasted_tokens",
    "Prompts sent again, and output that no client got.",
    {"kind": ("prompt", "output"), "cached": ("no",)},
)
RECOVERY_SECONDS = Counter("streamward_recovery_seconds", "Time spent on discarded attempts and on backoff.")
RACES = Counter(
    "streamward_races", "Second attempts beside a silent one.", {"winner": ("first", "second", "neither")}, "guard"
)
RACE_TOKENS = Counter("streamward_race_tokens", "Prompts sent again for a race, and the loser's output.", mode="guard")
# These kinds are too many to start each at zero.
CALL_DEFECTS = Counter("streamward_tool_call_defects", "Replies with each defect in their tool calls.", {"kind": ()})
MENDS = Counter("streamward_mends", "Turns whose request was changed in each way.", {"mend": (), "result": ()})
FAULTS_SEEN = Counter(
    "streamward_observed_faults",
    "Observed turns with a fault, by whether the client saw an error.",
    {"fault": (), "looked": ()},
    "observe",
)
WOULD_TRY = Counter(
    "streamward_would_try",
    "What guarding would have tried next in observed turns.",
    {"action": ("retry", "resume", "failover")},
    "observe",
)
WOULD_COST = Counter("streamward_would_cost_tokens", "About what that would have spent again.", mode="observe")

COUNTERS = (
    *(RACES, RACE_TOKENS, CALL_DEFECTS, MENDS, FAULTS_SEEN, WOULD_TRY, WOULD_COST, UNANSWERED_TURNS),
    *(TURNS, FAILURES, ATTEMPTS, PROBES, WATCHDOG_TRIPS, RESUMES, LOOPS, LAPS, TOOL_CALLS, REPAIRS),
    *(PROMPT_TOKENS, GENERATED_TOKENS, DELIVERED_TOKENS, WASTED_TOKENS, RECOVERY_SECONDS),
)

# The names are OpenTelemetry's for GenAI servers. Its buckets end too soon for a reasoning model or a local prefill.
DURATION = Histogram(
    "gen_ai_server_request_duration_seconds",
    "From the client's request to the end of the turn, with every attempt.",
    (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 300, 600, 1200, 3600),
)
FIRST_TOKEN = Histogram(
    "gen_ai_server_time_to_first_token_seconds",
    "From the client's request to the first output that it got, for streams.",
    (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600, 1200),
)
PER_TOKEN = Histogram(
    "gen_ai_server_time_per_output_token_seconds",
    "A whole stream's time after its first output, for each later token.",
    (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.2, 0.5, 1, 2.5),
)
HISTOGRAMS = (DURATION, FIRST_TOKEN, PER_TOKEN)
