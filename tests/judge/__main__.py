"""Runs many cases and counts what went wrong, or shows one."""

import argparse
import gc
import json
import sys
import time
import traceback
from collections import Counter, defaultdict
from functools import partial
from multiprocessing import Pool

from judge.trial import Trial

BATCH = 2000


def run(seeds, jobs, recorded):
    outcomes, wrong, seconds = Counter(), defaultdict(list), 0
    with Pool(jobs) as pool:
        batches = (seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH))
        for counted, found, took in pool.imap(partial(_run_batch, recorded=recorded), batches):
            outcomes, seconds = outcomes + counted, seconds + took
            for kind, seed, circumstances in found:
                wrong[kind].append((seed, circumstances))
                print(f"seed {seed}: {kind}", file=sys.stderr)
    milliseconds = 1000 * seconds / len(seeds)
    print(f"{len(seeds)} cases from seed {seeds[0]}, {milliseconds:.1f} ms of CPU each: {dict(outcomes.most_common())}")
    for kind, cases in sorted(wrong.items(), key=lambda item: -len(item[1])):
        print(f"{len(cases):7} {kind}")
        for circumstances, count in Counter(where for _, where in cases).most_common(6):
            print(f"{count:15} {circumstances}:", *[seed for seed, where in cases if where == circumstances][:4])
    return bool(wrong)


def _run_batch(seeds, recorded):
    gc.set_threshold(50_000)
    outcomes, wrong, began = Counter(), [], time.process_time()
    for seed in seeds:
        trial = Trial(seed, recorded)
        outcomes[trial.outcome] += 1
        if trial.wrong:
            wrong.append((trial.wrong.args[0], seed, _circumstances(trial)))
    return outcomes, wrong, time.process_time() - began


def _circumstances(trial):
    if not trial.attempts:
        return trial.case.dialect.name
    last = trial.attempts[-1]
    route = " to ".join(dict.fromkeys([trial.case.dialect.name, last.dialect.name]))
    return f"{route}, last {last.speech.asked} {last.speech.manner}, {last.fault or 'no fault'}"


def show(seed, recorded, with_bytes):
    trial = Trial(seed, recorded)
    case = trial.case
    traits = [name for name, value in vars(case).items() if value is True]
    print(f"seed {seed}: {case.dialect.name}, providers {case.providers}, n={case.choices},", ", ".join(traits))
    print("prefill is honoured by", case.honouring, "; habits:", *case.habits.names())
    for attempt in trial.attempts:
        speech = attempt.speech
        print(f"\nattempt {attempt.number}, to {attempt.upstream} in {attempt.dialect.name}: ", end="")
        print(f"{speech.asked}, {speech.manner}; {attempt.fault}; pause {attempt.pause}")
        for message in attempt.prompt.messages[1:]:
            print("  added  ", json.dumps(message, ensure_ascii=False))
        print("  written", repr(speech.written)[:1500], speech.slip.kind if speech.slip else "")
        if [answer.text for answer in speech.meant] != [answer.text for answer in speech.written]:
            print("  meant  ", *speech.meant)
        steps = attempt.steps or []
        print(f"  status {attempt.status}, {len(steps)} steps, ending in")
        for step in steps if with_bytes else steps[-2:]:
            print("    ", step if with_bytes else repr(step)[-170:])
    for question in trial.provider.questions:
        print(f"\nquestion about {question.shown!r}: {question.answer}, {question.fault}")
    if trial.result:
        print(
            "\nrequests", [(r.at, name) for r, name in zip(trial.result.requests, trial.result.upstreams, strict=True)]
        )
        print(f"the client, at {trial.result.now:.1f} s:", repr(trial.reading)[:2000])
        for result in filter(None, (trial.result, trial.rechunked) if with_bytes else ()):
            print(f"\n{len(result.requests)} requests; the client's bytes:\n{result.wire.decode()}")
    if trial.wrong and trial.wrong.__cause__:
        traceback.print_exception(trial.wrong.__cause__)
    print("verdict:", *(trial.wrong.args if trial.wrong else ["right"]))
    return bool(trial.wrong)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m judge", description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="processes to run at once")
    parser.add_argument("--show", type=int, nargs="+", metavar="SEED", help="print these cases")
    parser.add_argument("--bytes", action="store_true", help="with --show, also print every event")
    parser.add_argument("--recorded", action="store_true", help="let the model say recorded answers, from ../shared")
    options = parser.parse_args()
    if options.show:
        sys.exit(max(show(seed, options.recorded, options.bytes) for seed in options.show))
    sys.exit(run(range(options.first_seed, options.first_seed + options.cases), options.jobs, options.recorded))
