"""Sums up the turns so far: in a few lines for the end of `run`, and for each model that is only observed."""

from streamward.observe import catalogue as metric
from streamward.observe.tally import Tally, Totals
from streamward.observe.text import NO_TURNS, counted, listed, repair_in_words, step_in_words
from streamward.wire.jsonio import Json


def guarded(tally: Tally) -> Totals:
    """Returns the totals of the turns that were guarded, and not only observed."""
    return Totals(row for row in tally.rows if row.labels.mode == "guard")


def observed_models(tally: Tally) -> list[Json]:
    """Returns what guarding would have done for each observed model. The one with the most faults comes first."""
    rows = [row for row in tally.rows if row.labels.mode == "observe"]
    names = sorted({row.labels.model for row in rows})
    models = (_observed_model(name, Totals(row for row in rows if row.labels.model == name)) for name in names)
    return sorted(models, key=lambda model: -sum(model["faults"].values()))


def _observed_model(name: str, totals: Totals) -> Json:
    return {
        "model": name,
        "turns": totals.sum(metric.TURNS),
        "faults": totals.by(metric.FAULTS_SEEN),
        "taken_for_success": totals.by(metric.FAULTS_SEEN, 1).get("whole", 0),
        "would_try": {step_in_words(step): count for step, count in totals.by(metric.WOULD_TRY).items()},
        "would_repair": repairs(totals),
        "would_cost_tokens": totals.sum(metric.WOULD_COST),
        "tokens": totals.sum(metric.PROMPT_TOKENS) + totals.sum(metric.GENERATED_TOKENS),
    }


def repairs(totals: Totals) -> dict[str, int]:
    """Counts the turns with each repair, by its name in plain words."""
    return {repair_in_words(repair): count for repair, count in totals.by(metric.REPAIRS).items()}


def summary(tally: Tally) -> str:
    """Returns the lines that `run` prints when its command has ended."""
    totals, models = guarded(tally), observed_models(tally)
    lines = []
    if turns := totals.by(metric.TURNS):
        lines.append(f"streamward guarded {counted(sum(turns.values()), 'turn')}: {listed(turns)}.")
        lines += _details(
            {
                "Faults met": totals.faults(),
                "Repairs": repairs(totals),
                "Requests mended": totals.by(metric.MENDS),
                "Tool call defects": totals.by(metric.CALL_DEFECTS),
                "Races won by": {f"{which} attempt": count for which, count in totals.by(metric.RACES).items()},
                "Errors passed on": totals.by(metric.FAILURES),
            }
        )
        lines += _stand_ins(tally)
        lines += _extra_cost(totals)
    if models:
        lines.append(f"streamward observed {counted(sum(one['turns'] for one in models), 'turn')}, and changed none.")
        lines += [line for model in models for line in _in_words(model)]
    own = {"Passed unguarded": dict(+tally.unguarded), "Refused by streamward": dict(+tally.refusals)}
    return "\n".join([*(lines or [NO_TURNS]), *_details(own)])


def _stand_ins(tally: Tally) -> list[str]:
    """Says which models answered in place of those that were asked for."""
    return [
        f"  {other.model} at {other.upstream} answered {counted(count, 'turn')} "
        f"in place of {asked.model} at {asked.upstream}."
        for (other, asked), count in tally.stand_ins.most_common()
    ]


def _extra_cost(totals: Totals) -> list[str]:
    """Says how many requests the proxy made beyond the client's own, and how many tokens bought nothing."""
    extra, waste = totals.sum(metric.ATTEMPTS) - totals.sum(metric.TURNS), totals.waste()
    if extra <= 0 and not any(waste.values()):
        return []
    tokens = f"about {waste['uncached']:,} uncached and {waste['cached']:,} cached" if any(waste.values()) else "none"
    return [f"  Extra requests: {max(extra, 0):,}. Tokens wasted: {tokens}."]


def _details(counts: dict[str, dict[str, int]], indent: str = "  ") -> list[str]:
    return [f"{indent}{title}: {listed(each)}." for title, each in counts.items() if each]


def _in_words(model: Json) -> list[str]:
    faults, cost = sum(model["faults"].values()), model["would_cost_tokens"]
    head = f"  {model['model']}: {counted(faults, 'fault')} in {counted(model['turns'], 'turn')}"
    if not faults:
        return [f"{head}."]
    details = {"Seen": model["faults"], "Guarding would try": model["would_try"], "Would be": model["would_repair"]}
    return [
        f"{head}; the application took {model['taken_for_success']:,} for success.",
        *_details(details, "    "),
        *([f"    That would cost about {cost:,} more tokens, on top of {model['tokens']:,}."] if cost else []),
    ]
