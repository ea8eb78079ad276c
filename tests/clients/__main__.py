"""Real clients, through a real `streamward serve`, against the scripted provider. See docs/clients.md."""

import asyncio
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import click
import yaml

# The test suite's own modules are one folder up.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from clients.install import folder_option, install, pinned_versions
from clients.roster import CLIENTS, Client, CrashError, Job
from clients.scenarios import SCENARIOS, TELLERS, Scenario
from streamward.demo.provider import Provider
from support.processes import started

DRIVERS = Path(__file__).parent / "drivers"
#: The faults found in each case that was run, by the names of its client and scenario.
Results = dict[tuple[str, str], list[str]]


async def run(cases: list[tuple[Client, Scenario]], installed: Path, scratch: Path, jobs: int) -> Results:
    """Each case has a provider, an upstream and a route of its own, chosen by the model's name."""
    results: Results = {}
    room = asyncio.Semaphore(jobs)

    async def try_case(model: str, client: Client, scenario: Scenario, provider: Provider) -> None:
        (home := scratch / model).mkdir()
        async with room:
            try:
                seen = await client.converse(Job(installed, home, url, model, scenario.prompts, scenario.stored))
                faults = list(scenario.faults(client, seen, provider.requests))
            except CrashError as crash:
                faults = [str(crash)]
        results[client.name, scenario.name] = faults
        click.echo("F" if faults else ".", nl=False, err=True)

    async with AsyncExitStack() as stack:
        config = {"upstreams": {}, "routes": [], "timeouts": {"heartbeat": 0.5}, "retry": {"backoff": 0.01}}
        staged = []
        for number, (client, scenario) in enumerate(cases):
            provider = await stack.enter_async_context(Provider(*scenario.replies(TELLERS[client.dialect])))
            model = f"scripted-{number}"
            config["upstreams"][model] = {"url": provider.url, "client_key": True}
            config["routes"].append({"model": model, "to": model, "timeouts": scenario.timeouts})
            staged.append((model, client, scenario, provider))
        (scratch / "config.yaml").write_text(yaml.safe_dump(config))
        proxy = await stack.enter_async_context(started(scratch, "serve", "--config", "config.yaml", "--port", 0))
        url = await proxy.base_url()
        log = asyncio.create_task(proxy.process.stderr.read())
        await asyncio.gather(*(try_case(*case) for case in staged))
        proxy.process.terminate()
        if b"Traceback" in await log:
            results["streamward", "its log"] = [log.result().decode()]
    click.echo(err=True)
    return results


def table(results: Results, clients: list[Client], scenarios: list[Scenario]) -> str:
    versions = pinned_versions(DRIVERS)
    names = [scenario.name.partition("-") for scenario in scenarios]
    rows = [["", "", *(head + dash for head, dash, _ in names)], ["client", "version", *(tail for *_, tail in names)]]
    for client in clients:
        found = (results.get((client.name, scenario.name)) for scenario in scenarios)
        marks = ("-" if faults is None else "FAIL" if faults else "ok" for faults in found)
        rows.append([client.name, versions[client.package], *marks])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _choice(option: str, among: tuple[Client | Scenario, ...]):
    def chosen(context, parameter, names):
        return [one for one in among if one.name in names or not names]

    names = click.Choice([one.name for one in among])
    return click.option(f"--{option}", f"{option}s", type=names, multiple=True, callback=chosen, help="Only this one.")


@click.command(help=__doc__)
@folder_option
@_choice("client", CLIENTS)
@_choice("scenario", SCENARIOS)
@click.option("--jobs", type=click.IntRange(1), default=4, show_default=True, help="Clients that run at once.")
def main(folder: Path, clients: list[Client], scenarios: list[Scenario], jobs: int) -> None:
    cases = [(client, scenario) for scenario in scenarios for client in clients if scenario.suits(client)]
    if not cases:
        raise click.UsageError("None of these scenarios applies to these clients.")
    install(DRIVERS, folder, {"venv": "requirements.txt"})
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        results = asyncio.run(run(cases, folder, Path(scratch), jobs))
    click.echo(table(results, clients, scenarios))
    failed = {case: faults for case, faults in sorted(results.items()) if faults}
    for case, faults in failed.items():
        click.echo("\n  ".join([f"\n{', '.join(case)}:", *faults]))
    click.echo(f"\n{len(results) - len(failed)} passed, {len(failed)} failed")
    sys.exit(bool(failed))


main()
