"""The connection to a MongoDB server, and what its failures mean."""

import asyncio
import re
import tempfile
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import unquote

import pymongo.lock
from bson.errors import BSONError
from pymongo import AsyncMongoClient, errors
from pymongo.asynchronous.database import AsyncDatabase
from pymongo.read_concern import ReadConcern
from pymongo.server_description import ServerDescription
from pymongo.uri_parser_shared import parse_host

from verifiers.clients.errors import (
    ComponentError,
    IncompleteError,
    UnavailableError,
    WrongQuestionError,
)
from verifiers.clients.mongodb.documents import Document
from verifiers.clients.settings import ComponentSettings

_DETAIL = re.compile(r"( \(configured timeouts|, Timeout: |, full error: ).*", re.DOTALL)
_UNAUTHORISED, _BAD_LOGIN, _NO_MAJORITY_READS = 13, 18, 148
_OVER_LIMIT = frozenset({146, 292, 10334, 17419})  # memory for a sort, or the size of a message
# fmt: off
_TRANSIENT = frozenset({
    6, 7, 89, 202, 9001,  # the network
    24, 43, 46, 50, 175, 237, 262, 402, 407, 433, 449, 462, 16500,  # too slow or busy
    63, 91, 133, 134, 150, 189, 10107, 11600, 11601, 11602, 13388, 13435, 13436,  # a failover
})
# fmt: on
_URL = re.compile(r"mongodb(?:\+srv)?://[^/?]+(?:/([^?@]*)(?:\?.*)?)?")
_member: ContextVar[str | None] = ContextVar("member", default=None)


class DeniedError(WrongQuestionError):
    pass


async def _wait_in_this_task(waiting: Awaitable[bool], seconds: float | None) -> bool:
    async with asyncio.timeout(seconds):
        return await waiting


# pymongo waits for a server or a connection with `wait_for`, which before Python 3.12 uses a second
# task. Cancel a request just as that wait runs out, and the task keeps the client's lock for ever.
vars(pymongo.lock)["wait_for"] = _wait_in_this_task


@contextmanager
def _cancellable() -> Iterator[None]:
    """Before Python 3.12, pymongo's `wait_for` drops a cancellation that meets its answer."""
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


@contextmanager
def classified_errors() -> Iterator[None]:
    """Goes around every request."""
    try:
        with _cancellable():
            yield
    except errors.OperationFailure as error:
        raise _classify(error) from None
    except (errors.DocumentTooLarge, BSONError) as error:
        raise IncompleteError(str(error)) from None
    except errors.PyMongoError as error:
        text = _DETAIL.sub("", str(error))
        unresolved = isinstance(error, errors.ConfigurationError) and re.search("DNS|resol", text)
        transient = unresolved or isinstance(error, errors.ConnectionFailure | errors.ProtocolError)
        if transient and "CERTIFICATE_VERIFY_FAILED" not in text:
            raise UnavailableError(text) from None
        raise WrongQuestionError(text) from None


@contextmanager
def pinned_to(member: str | None) -> Iterator[None]:
    """This task's reads go to that `host:port` of a replica set, or to none."""
    token = _member.set(member)
    try:
        yield
    finally:
        _member.reset(token)


def _pinned(servers: list[ServerDescription]) -> list[ServerDescription]:
    if (member := _member.get()) is None:
        return servers
    return [server for server in servers if server.address == parse_host(member)]


def _classify(error: errors.OperationFailure) -> ComponentError:
    # The rest of the message repeats the command, with the events' values in it.
    text = str((error.details or {}).get("errmsg", error))
    text = re.sub(r"(to execute command \{ \w+: [^,]*),.*", r"\1 }", text, flags=re.DOTALL)
    if error.code == _UNAUTHORISED:
        return DeniedError(f"{text}; the user needs the `read` role on the database")
    if error.code == _BAD_LOGIN:
        return WrongQuestionError(f"{text} If the user is kept in `admin`, add ?authSource=admin")
    if error.code == _NO_MAJORITY_READS:
        return WrongQuestionError(f"{text} Add ?readConcernLevel=local to the URL")
    if error.code in _OVER_LIMIT:
        return IncompleteError(text)
    labelled = any(map(error.has_error_label, ("RetryableError", "SystemOverloadedError")))
    return (UnavailableError if labelled or error.code in _TRANSIENT else WrongQuestionError)(text)


class MongoDB:
    def __init__(self, settings: ComponentSettings) -> None:
        if not (found := _URL.fullmatch(settings.url)):
            raise WrongQuestionError(
                "a MongoDB URL is mongodb://user:password@host:port/database, with the password "
                "percent-encoded, or mongodb+srv://…, or file:///directory"
            )
        self._name = unquote(found[1] or "")
        self._settings = settings
        self._client: AsyncMongoClient[Document] | None = None
        self._lock = asyncio.Lock()

    async def database(self) -> AsyncDatabase[Document]:
        if not self._name:
            raise WrongQuestionError("the URL names no database: write mongodb://host:27017/shop")
        client = await self._connected()
        # A write that only one member has can still be rolled back.
        level = client.read_concern.level or "majority"
        return client.get_database(self._name, read_concern=ReadConcern(level))

    async def ping(self) -> None:
        client = await self._connected()
        await client.admin.command("ping", read_preference=client.read_preference)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _connected(self) -> AsyncMongoClient[Document]:
        async with self._lock:
            if self._client is None:
                self._client = await asyncio.to_thread(self._create)
            return self._client

    def _create(self) -> AsyncMongoClient[Document]:
        timeout_ms = self._settings.timeout * 1000
        with ExitStack() as files:
            try:
                return AsyncMongoClient(
                    self._settings.url,
                    connect=False,
                    appname="sqa-tail",
                    server_selector=_pinned,
                    # Short of the timeout, so that people are told the cause and not "no answer".
                    serverSelectionTimeoutMS=timeout_ms / 2,
                    connectTimeoutMS=timeout_ms,
                    socketTimeoutMS=timeout_ms + 1000,
                    tz_aware=False,
                    datetime_conversion="DATETIME_AUTO",
                    uuidRepresentation="unspecified",
                    unicode_decode_error_handler="replace",
                    **self._tls_options(files),
                )
            except (ValueError, OSError) as error:
                raise WrongQuestionError(f"the URL or `tls` cannot be used: {error}") from None

    def _tls_options(self, files: ExitStack) -> dict[str, Any]:
        if not (tls := self._settings.tls):
            return {}
        options: dict[str, Any] = {"tls": True}
        if tls.ca:
            options["tlsCAFile"] = str(tls.ca)
        if not tls.verify:
            options["tlsInsecure"] = True
        if tls.cert:
            options["tlsCertificateKeyFile"] = str(tls.cert)
        if tls.cert and tls.key:  # pymongo takes only one file, which it reads at once
            both = files.enter_context(tempfile.NamedTemporaryFile(buffering=0))  # noqa: SIM115
            both.write(tls.key.read_bytes() + b"\n" + tls.cert.read_bytes())
            options["tlsCertificateKeyFile"] = both.name
        return options
