"""Writes dashboards/streamward.json with Grafana's Foundation SDK. Run it after a change here."""

from itertools import count
from pathlib import Path
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

from streamward.observe.catalogue import CALLERS_FAULT, DURATION, FIRST_TOKEN, NO_FAULT, PER_TOKEN

FILE = Path(__file__).parent / "dashboards" / "streamward.json"
SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
PROXY = 'instance=~"$instance"'
TARGET = f'{PROXY}, upstream=~"$upstream", model=~"$model"'
FAULT = f'result!~"{"|".join(NO_FAULT)}"'
TARGETS_FAULT = f'result!~"{"|".join(NO_FAULT + CALLERS_FAULT)}"'
WHOLE, ENDED = 'outcome=~"clean|mended"', 'outcome!="client_left"'
# In observe mode nothing is mended, so those turns have a row of their own.
GUARDED, OBSERVED = 'mode!="observe"', 'mode="observe"'
CACHED = 'cached="yes"'
COLOURS = {"clean": "green", "mended": "blue", "unusable": "orange", "failed": "red", "client_left": "text"}


# Rates are taken for each series and then summed, so sidecars can come, go and restart.
def summed(function, window, name, *filters, by="", scope=TARGET):
    return f"sum{f' by ({by}) ' if by else ''}({function}({name}{{{', '.join((scope, *filters))}}}[{window}]))"


def rate(name, *filters, **how):
    return summed("rate", "$__rate_interval", f"streamward_{name}_total", *filters, **how)


def total(name, *filters, **how):
    return summed("increase", "$__range", f"streamward_{name}_total", *filters, **how)


def events(name, *filters, **how):
    """Query the events for each minute. A series with no event in the time shown stays out of the legend."""
    seen = summed("increase", "$__range", f"streamward_{name}_total", *filters, **how).replace("]))", "] @ end()))")
    return f"60 * {rate(name, *filters, **how)} and {seen} > 0"


def tile(title, description, query, unit, *steps, decimals=0):
    """Make a panel with one figure. `steps` are a colour, then each threshold with the colour from there up."""
    first, *rest = steps or ("text",)
    thresholds = [model.Threshold(None, first), *(model.Threshold(value, colour) for value, colour in rest)]
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .with_target(prometheus.Dataquery().expr(query).instant().ref_id("A"))
        .unit(unit)
        .decimals(decimals)
        .no_value("none")
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(thresholds))
        .span(4)
        .height(4)
    )


def graph(title, description, unit, queries, *, stacked=False, span=8):
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(SOURCE)
        .unit(unit)
        .min(0)
        .no_value("none")
        .fill_opacity(35 if stacked else 8)
        .show_points(options.VisibilityMode.NEVER)
        .stacking(common.StackingConfig().mode(options.StackingMode.NORMAL if stacked else options.StackingMode.NONE))
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
        .span(span)
        .height(8)
    )
    for letter, (name, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(prometheus.Dataquery().expr(query).legend_format(name).range().ref_id(letter))
    return panel


def per_minute(title, description, name, by, *filters, span=8):
    legend = " ".join(f"{{{{{label}}}}}" for label in by.split(", "))
    return graph(title, description, "opm", {legend: events(name, *filters, by=by)}, stacked=True, span=span)


def latency(title, histogram):
    buckets = summed("rate", "$__rate_interval", f"{histogram.name}_bucket", by="le")
    quantiles = {f"p{rank}": f"histogram_quantile({rank / 100}, {buckets})" for rank in (50, 95, 99)}
    return graph(title, histogram.help, "s", quantiles)


def health():
    outcomes = per_minute("Turns by outcome", "A turn is one request from a client.", "turns", "outcome", GUARDED)
    for outcome, colour in COLOURS.items():
        outcomes.override_by_name(outcome, [model.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": colour})])
    unanswered = f"({total('unanswered_turns', GUARDED)} or vector(0))"
    ended, clean = f"({total('turns', ENDED, GUARDED)} + {unanswered} > 0)", 'outcome="clean"'
    state = f"streamward_target_failing{{{TARGET}}} + 1 - streamward_target_up{{{TARGET}}}"
    grades = ("red", (0.95, "orange"), (0.99, "green"))
    return [
        tile(
            "Whole answers",
            "Turns that ended whole, mended or not. A turn that the client left counts only if it left in silence.",
            f"{total('turns', WHOLE, GUARDED)} / {ended}",
            "percentunit",
            *grades,
            decimals=2,
        ),
        tile(
            "Needed no help",
            "Turns that the provider got right by itself. The gap to Whole answers is what the proxy mended.",
            f"{total('turns', clean, GUARDED)} / {ended}",
            "percentunit",
            decimals=2,
        ),
        tile(
            "Mended",
            "Turns that ended whole after a repair.",
            total("turns", 'outcome="mended"', GUARDED),
            "short",
            "blue",
        ),
        tile(
            "Failed",
            "Turns that ended in an error or an unusable answer, or were given up on in silence.",
            f"{total('failures', GUARDED)} + {unanswered}",
            "short",
            "green",
            (1, "red"),
        ),
        tile(
            "Targets down",
            "Upstream and model pairs that keep failing for some sidecar.",
            f"sum(1 - min by (upstream, model) (streamward_target_up{{{TARGET}}}))",
            "short",
            "green",
            (1, "red"),
        ),
        tile("Open streams", "Turns in progress now.", f"sum(streamward_open_streams{{{TARGET}}})", "short"),
        outcomes.span(12),
        graph(
            "State, by target",
            "0 is up, 1 is failing, and 2 is down, so that turns start on a spare. The worst sidecar counts.",
            "short",
            {"{{upstream}} {{model}}": f"max by (upstream, model) ({state})"},
            span=12,
        ),
        graph(
            "Share of attempts that fail, by target",
            "Errors inside a 200 count. Errors that the request brought on do not.",
            "percentunit",
            {
                "{{upstream}} {{model}}": f"{rate('attempts', TARGETS_FAULT, by='upstream, model')}"
                f" / ({rate('attempts', by='upstream, model')} > 0)"
            },
            span=12,
        ),
        graph(
            "Silence, by target",
            "How long requests have waited with no sign of life from the target.",
            "s",
            {"{{upstream}} {{model}}": f"max by (upstream, model) (streamward_target_silent_seconds{{{TARGET}}})"},
            span=12,
        ),
    ]


def causes():
    own = {
        "{{guard}} guard threw": f"60 * {rate('guard_faults', by='guard', scope=PROXY)}",
        "refused: {{code}}": f"60 * {rate('refusals', by='code', scope=PROXY)}",
        "unguarded: {{api}}": f"60 * {rate('unguarded', by='api', scope=PROXY)}",
        "reload {{result}}": f"60 * {rate('reloads', by='result', scope=PROXY)}",
        "log lines dropped": f"60 * {rate('log_lines_dropped', scope=PROXY)}",
    }
    return [
        per_minute("Provider faults", "Failed attempts, by error class.", "attempts", "upstream, result", FAULT),
        per_minute("Errors that reached clients", "What could not be mended.", "failures", "error", GUARDED),
        per_minute("Repairs", "Turns with each repair, moved think tags included.", "repairs", "repair", GUARDED),
        per_minute("Resumes", "Attempts to carry on a cut answer.", "resumes", "method, result"),
        per_minute("Watchdog trips", "Attempts ended for silence.", "watchdog_trips", "upstream, clock"),
        per_minute("Probes", "Refused means that the probe found the error behind a 5xx.", "probes", "result"),
        per_minute("Loops cut", "Confirmed repetition.", "loops", "model, channel"),
        per_minute("Tool calls", "Replies whose calls were repaired, dropped or refused.", "tool_calls", "action"),
        per_minute("Tool call defects", "Repaired or not.", "tool_call_defects", "upstream, model, kind"),
        per_minute(
            "Requests mended", "Each is a change that the client could make.", "mends", "upstream, mend, result"
        ),
        per_minute("Races", "If the first attempt often wins, its silence was work.", "races", "model, winner"),
        graph("The proxy's own trouble", "Not filtered by upstream or model.", "opm", own),
    ]


def latency_and_cost():
    spent, turns = f"({rate('prompt_tokens')} + {rate('generated_tokens')} > 0)", f"({rate('turns')} > 0)"
    tokens = {
        "generated": rate("generated_tokens"),
        "delivered": rate("delivered_tokens"),
        "wasted {{kind}}, uncached": rate("wasted_tokens", 'cached!="yes"', by="kind"),
        "wasted prompt, cached": f"{rate('wasted_tokens', CACHED)} or vector(0)",
        "spent on races": rate("race_tokens"),
    }
    extra = {
        "tokens wasted": f"{rate('wasted_tokens')} / {spent}",
        "extra upstream requests": f"clamp_min({rate('attempts')} / {turns} - 1, 0)",
    }
    return [
        latency("Time to first token", FIRST_TOKEN),
        latency("Time per output token", PER_TOKEN),
        latency("Turn duration", DURATION),
        graph("Tokens a second", "Estimated until the provider reports them.", "short", tokens),
        graph("What mending costs", "As a share of all tokens, and of all turns.", "percentunit", extra),
        graph(
            "Budget for wasted tokens",
            "What is left to each proxy. At zero it starts no attempt that may be wasted.",
            "short",
            {"{{instance}}": f"streamward_waste_budget_tokens{{{PROXY}}}"},
        ),
        graph(
            "Delay from recovery, a turn",
            "Time in discarded attempts and backoff, spread over all turns.",
            "s",
            {"mean": f"{rate('recovery_seconds')} / {turns}"},
            span=12,
        ),
        graph(
            "Fullest context window",
            "Of the open turns. Zero where the window is not known.",
            "percentunit",
            {"{{model}}": f"max by (model) (streamward_context_fill_ratio{{{TARGET}}})"},
            span=12,
        ),
    ]


def observed():
    spent = f"({rate('prompt_tokens', OBSERVED, by='model')} + {rate('generated_tokens', OBSERVED, by='model')} > 0)"
    return [
        per_minute(
            "Faults seen", "Whole means that the application got no error.", "observed_faults", "model, fault, looked"
        ),
        per_minute("Guarding would try", "Whether it would have worked is not known.", "would_try", "model, action"),
        graph(
            "That would cost",
            "Extra tokens, as a share of those spent.",
            "percentunit",
            {"{{model}}": f"{rate('would_cost_tokens', by='model')} / {spent}"},
        ),
    ]


def variable(name, series):
    return (
        dashboard.QueryVariable(name)
        .id(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(model.VariableOption(selected=True, text="All", value="$__all"))
    )


def build():
    board = (
        dashboard.Dashboard("streamward")
        .uid("streamward")
        .description("Are users getting whole answers, which provider is failing, and what did mending cost?")
        .tags(["streamward", "llm"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("instance", "streamward_build_info"))
        .with_variable(variable("upstream", f"streamward_target_up{{{PROXY}}}"))
        .with_variable(variable("model", f'streamward_target_up{{{PROXY}, upstream=~"$upstream"}}'))
    )
    ids = count(1)
    rows = {"Health": health(), "Causes": causes(), "Latency and cost": latency_and_cost(), "Observe mode": observed()}
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    return JSONEncoder(sort_keys=True, indent=2).encode(board.build()) + "\n"


if __name__ == "__main__":
    FILE.write_text(build())
