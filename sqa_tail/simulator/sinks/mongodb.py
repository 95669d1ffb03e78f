"""Documents on a MongoDB server."""

from collections.abc import Sequence

from bson import ObjectId
from pymongo import AsyncMongoClient, ReplaceOne
from pymongo.errors import BulkWriteError

from sqa_tail.simulator.sinks import Sink
from sqa_tail.simulator.writes import COLLECTIONS, HISTORY, OUTBOX, SNAPSHOTS, Document, Fields

_DUPLICATE_KEY = 11000
_INDEXES = (
    (HISTORY, [("activationId", 1)]),
    (HISTORY, [("domainId", 1), ("at", -1)]),
    (OUTBOX, [("activationId", 1)]),
    (SNAPSHOTS, [("activationId", 1)]),
)


class MongoDocuments(Sink[Document]):
    """The database is `database`, else the one in the URL, else `snappy`."""

    def __init__(self, url: str, database: str | None = None) -> None:
        self._client: AsyncMongoClient[Fields] = AsyncMongoClient(
            url, connect=False, serverSelectionTimeoutMS=10_000, socketTimeoutMS=60_000
        )
        self._database = (
            self._client[database] if database else self._client.get_default_database("snappy")
        )

    async def open(self) -> None:
        for collection, keys in _INDEXES:
            await self._database[collection].create_index(keys)

    async def write(self, writes: Sequence[Document]) -> None:
        for collection in COLLECTIONS:
            own = [write for write in writes if write.collection == collection]
            if kept := [{"_id": ObjectId(w.id), **w.fields} for w in own if w.fields is not None]:
                await self._store(collection, kept)
            if removed := [ObjectId(write.id) for write in own if write.fields is None]:
                await self._database[collection].delete_many({"_id": {"$in": removed}})

    async def close(self) -> None:
        await self._client.close()

    async def _store(self, name: str, documents: Sequence[Fields]) -> None:
        """Most documents are new, and an insert costs the server less than an upsert."""
        collection = self._database[name]
        try:
            await collection.insert_many(documents, ordered=False)
        except BulkWriteError as error:
            refusals = error.details["writeErrors"]
            if {refusal["code"] for refusal in refusals} != {_DUPLICATE_KEY}:
                raise
            existing = [documents[refusal["index"]] for refusal in refusals]
            await collection.bulk_write([ReplaceOne({"_id": d["_id"]}, d) for d in existing])
