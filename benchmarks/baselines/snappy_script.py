"""snappy's C1 to C7 by hand, with one query per lookup per event, and none that is not needed."""

import asyncio
import gzip
import hashlib
import re
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import aiohttp
import boto3
import msgspec
import uvloop
from botocore.config import Config
from bson import ObjectId

from benchmarks.baselines.script import JOB, WORKERS, connect, verify_topic
from verifiers.components.s3.signing import Signer

DEADLINE = timedelta(seconds=60)
CDNS = {"cloudflare", "akamai", "fastly", "cloudfront", "none"}
USER_AGENT = re.compile(rb"(?im)^[ \t]*user-agent[ \t]*:")
EXCUSABLE = {"C1", "C3", "C4", "C5", "C6"}
MIRROR = (
    "SELECT domainId, status, cdn, httpStatus FROM snappy.domains_analytics"
    " WHERE activationId = {id:String} ORDER BY insertedAt DESC LIMIT 1"
)


def boto3_reader():
    config = Config(max_pool_connections=WORKERS, s3={"addressing_style": "path"})
    s3 = boto3.client("s3", endpoint_url=JOB["s3"], config=config)
    threads = ThreadPoolExecutor(WORKERS)

    def get(key):
        try:
            return s3.get_object(Bucket="snappy", Key=key)["Body"].read()
        except s3.exceptions.NoSuchKey:
            return None

    return lambda key: asyncio.get_running_loop().run_in_executor(threads, get, key)


def signing_reader(http):
    """As sqa-tail reads S3: its signer, over aiohttp."""
    keys = boto3.Session().get_credentials()
    signer = Signer(keys.access_key, keys.secret_key, None, "us-east-1")
    host = JOB["s3"].removeprefix("http://")

    async def get(key):
        headers = signer.headers("GET", host, f"/snappy/{key}", "", time.time())
        async with http.get(f"{JOB['s3']}/snappy/{key}", headers=headers) as response:
            body = await response.read()
        if response.status == 404:
            return None
        response.raise_for_status()
        return body

    return get


class Snappy:
    def __init__(self, mongodb, clickhouse, http):
        self.clickhouse, self.http = clickhouse, http
        self.domains, self.history = mongodb.domains, mongodb.domain_status_history
        self.outbox, self.snapshots = mongodb.outbox_entries, mongodb.snapshots
        self.read = boto3_reader() if JOB["boto3"] else signing_reader(http)

    async def verify(self, event):
        moment = datetime.fromisoformat(event["activatedAt"])
        at = moment.replace(tzinfo=None)  # as pymongo gives times
        due, active = at + DEADLINE, event["status"] == "active"
        domain = await self.domains.find_one({"_id": ObjectId(event["domainId"])})
        current = bool(domain) and domain["activationId"] == event["activationId"]
        current = current and domain["updatedAt"] <= due
        held = {
            "C1": current and self.stored(event, domain),
            "C2": await self.recorded(event, due),
            "C3": current and await self.mirrored(event, domain),
            "C4": await self.drained(event, due),
            "C5": not active or await self.archived(event, due),
            "C6": not (active and event["robotsFetched"]) or await self.has_robots(event),
            "C7": await self.logged(event, round(moment.timestamp() * 1000) * 10**6),
        }
        falsified = {claim for claim, holds in held.items() if not holds}
        if falsified & EXCUSABLE:
            latest = await self.history.find_one(
                {"domainId": event["domainId"]}, ["to", "at"], sort=[("at", -1)]
            )
            if latest and latest["at"] > at:
                falsified -= EXCUSABLE
        return event["activationId"], sorted(falsified)

    def stored(self, event, domain):
        announced = (event["domain"], event["status"])
        return (domain["name"], domain["status"]) == announced and domain["cdn"] in CDNS

    async def recorded(self, event, due):
        row = await self.history.find_one({"activationId": event["activationId"]})
        if not row or row["to"] != event["status"] or row["recordedAt"] > due:
            return False
        if event["status"] != "canonical-merged":
            return event["status"] != "blocked" or row.get("reason")
        return row["mergedInto"] == event["mergedInto"] and await self.domains.find_one(
            {"_id": ObjectId(event["mergedInto"])}, ["name"]
        )

    async def mirrored(self, event, domain):
        rows = (await self.clickhouse.query(MIRROR, {"id": event["activationId"]})).result_rows
        wanted = (event["domainId"], domain["status"], domain["cdn"], domain["httpStatus"])
        return rows and tuple(rows[0]) == wanted

    async def drained(self, event, due):
        entries = await self.outbox.find({"activationId": event["activationId"]}).to_list()
        kinds = {entry["kind"] for entry in entries}
        return (
            "status-changed" in kinds
            and (event["status"] != "active" or "index-requested" in kinds)
            and all(entry["state"] == "drained" and entry["drainedAt"] <= due for entry in entries)
        )

    async def archived(self, event, due):
        snapshot = await self.snapshots.find_one({"activationId": event["activationId"]})
        if not snapshot or snapshot["storedAt"] > due:
            return False
        page = await self.read(snapshot["key"])
        recorded = (snapshot["size"], snapshot["sha256"])
        return page is not None and (len(page), hashlib.sha256(page).hexdigest()) == recorded

    async def has_robots(self, event):
        body = await self.read(f"domains/{event['domainId']}/{event['activationId']}/robots.txt.gz")
        try:
            return body and USER_AGENT.search(gzip.decompress(body))
        except (OSError, EOFError, zlib.error):
            return False

    async def logged(self, event, ns):
        query = f'{{app="snappy"}} |= "{event["activationId"]}"'
        asked = {"query": query, "start": ns - 300 * 10**9, "end": ns + 120 * 10**9}
        async with self.http.get(
            f"{JOB['loki']}/loki/api/v1/query_range",
            params=asked,
            headers={"X-Scope-OrgID": "snappy"},
            raise_for_status=True,
        ) as response:
            streams = msgspec.json.decode(await response.read())["data"]["result"]
        times = {
            msgspec.json.decode(line).get("event"): int(at)
            for stream in streams
            for at, line in stream["values"]
        }
        ended = times.get("workflow.end")
        return "workflow.start" in times and ended and ended <= ns + DEADLINE.seconds * 10**9


async def main():
    mongodb, clickhouse = await connect()
    async with aiohttp.ClientSession() as http:
        await verify_topic(clickhouse, Snappy(mongodb, clickhouse, http).verify)


uvloop.run(main())
