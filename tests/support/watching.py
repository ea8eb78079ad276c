"""Reads the proxy's own pages as an operator's tools would."""

import asyncio

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from support.processes import PATIENCE
from support.simulation import ask


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def sum(self, name, **labels):
        found = [one.value for one in self.samples if one.name == name and labels.items() <= one.labels.items()]
        assert found, f"no series {name} {labels}"
        return sum(found)

    def by(self, name, *labels):
        """The sums that are not zero, each under its labels' values with spaces between."""
        sums = {}
        for sample in self.samples:
            if sample.name == name and sample.value:
                key = " ".join(sample.labels[label] for label in labels)
                sums[key] = sums.get(key, 0) + sample.value
        return sums


class Watcher:
    def __init__(self, http: aiohttp.ClientSession, server):
        self._http, self.server = http, server

    async def text(self, path):
        async with self._http.get(self.server.url + path, raise_for_status=True) as response:
            return await response.text()

    async def json(self, path):
        async with self._http.get(self.server.url + path, raise_for_status=True) as response:
            return await response.json()

    async def scrape(self):
        return Scrape(await self.text("/metrics"))

    async def stream(self, **wanted):
        """The one open stream, once it has these values."""
        async with asyncio.timeout(PATIENCE):
            while True:
                streams = (await self.json("/streamward/streams"))["streams"]
                if len(streams) == 1 and wanted.items() <= streams[0].items():
                    return streams[0]
                await asyncio.sleep(0.01)

    async def turn(self, headers=None, **fields):
        """Makes one, and returns its request id."""
        url = f"{self.server.base_url}/chat/completions"
        async with self._http.post(url, json=ask(**fields), headers=headers) as response:
            await response.read()
            return response.headers["x-streamward-request-id"]
