"""Fixtures for real servers. docs/development.md lists them."""

import gc
import os
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import structlog
from hypothesis import HealthCheck, settings

from tests.kit import waiting
from tests.servers import sharing
from tests.servers.base import unique_name
from tests.servers.certificates import Certificates
from tests.servers.install import Unavailable
from tests.servers.proxy import Proxy

# Server modules are imported in their fixtures, which keeps their clients out of unit tests.

# The install compiles nothing, so with this set every process would compile its imports anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

for variable in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[variable]
os.environ.update(
    AWS_ACCESS_KEY_ID="sqa-test-access",  # These two are also the test MinIO's.
    AWS_SECRET_ACCESS_KEY="minio-test-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

pytest_plugins = ["tests.kit.fixtures"]

RUN_DIRECTORY = pytest.StashKey[Path]()


def pytest_addoption(parser):
    parser.addoption("--at-scale", action="store_true", help="run only what `make chaos` repeats")


def pytest_configure(config):
    config.addinivalue_line("markers", "repeat: shows nothing new, so runs only with --at-scale")
    if config.option.at_scale:
        waiting.stretch = 8  # The work is far larger, and every worker is busy with it.
    if hasattr(config, "workerinput"):
        config.stash[RUN_DIRECTORY] = Path(config.workerinput["run_directory"])
    else:
        run = sharing.Run()
        config.add_cleanup(run.close)
        config.stash[RUN_DIRECTORY] = run.directory


# Begun last, these would leave the other workers idle at the end.
LONGEST = (
    "tests/chaos/test_kafka.py",
    "tests/chaos/test_clickhouse.py",
    "tests/deploy/test_containers.py",
    "tests/chaos/",
    "tests/examples/",
    "tests/cdc/",
    "tests/servers/",
    "tests/release/",
    "tests/deploy/",
    "tests/test_",
    "tests/sqa_tail/alerts/",
    "tests/sqa_tail/sources/kafka/",
    "tests/verifiers/contract/shipped/",
    "tests/sweep/",
    "tests/sqa_tail/",
    "",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    gc.disable()  # Imports leave little garbage, and much that every later pass would visit.
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        repeat = item.get_closest_marker("repeat") is not None
        return (repeat or "size" in item.fixturenames) if config.option.at_scale else not repeat

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)
    items.sort(key=lambda item: [item.nodeid.startswith(path) for path in LONGEST].index(True))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["run_directory"] = str(node.config.stash[RUN_DIRECTORY])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _skip_if_unavailable():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with _skip_if_unavailable():
        return (yield)


@contextmanager
def _skip_if_unavailable():
    try:
        yield
    except Unavailable as error:
        if os.environ.get("CI", "").lower() in {"true", "1"}:
            raise
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def _default_logging():
    """A command that ran in this process has set a log level, which must not reach other tests."""
    structlog.reset_defaults()


@pytest.fixture(scope="session")
def shared_server(pytestconfig):
    """`shared_server(Kind, **options)`: the one such server of this run, or of SQA_TEST_STACK."""

    def get(kind, **options):
        stack = os.environ.get("SQA_TEST_STACK")
        server = sharing.attach(kind, Path(stack)) if stack else None
        if server is None:
            return sharing.share(kind, pytestconfig.stash[RUN_DIRECTORY], **options)
        if not server.ready():
            pytest.fail(f"{stack} lists a {kind.name} at {server.address} that is not running")
        return server

    return get


@contextmanager
def _private_servers(config):
    with ExitStack() as cleanup:

        def start(kind, **options):
            directory = config.stash[RUN_DIRECTORY] / f"{kind.name}-{unique_name()}"
            server = kind(directory=directory, **options)
            cleanup.callback(shutil.rmtree, directory, ignore_errors=True)
            cleanup.callback(server.close)
            return server.start()

        yield start


@pytest.fixture
def private_server(pytestconfig):
    """`private_server(Kind, **options)`: a started server that this test may stop or freeze."""
    with _private_servers(pytestconfig) as start:
        yield start


@pytest.fixture(scope="module")
def module_server(pytestconfig):
    """Like `private_server`, for module-scoped fixtures."""
    with _private_servers(pytestconfig) as start:
        yield start


@pytest.fixture
def proxy(tmp_path_factory):
    """`proxy(server, tls=False)`: a Proxy in front of a server or a port."""
    with ExitStack() as cleanup:

        def start(target, tls=False):
            certificates = Certificates.at(tmp_path_factory.mktemp("tls")) if tls else None
            return cleanup.enter_context(Proxy(getattr(target, "port", target), certificates))

        yield start


@pytest.fixture(scope="session")
def kafka(shared_server):
    from tests.servers.kafka import Kafka

    return shared_server(Kafka)


@pytest.fixture(scope="session")
def clickhouse(shared_server):
    from tests.servers.clickhouse import ClickHouse

    return shared_server(ClickHouse)


@pytest.fixture(scope="session")
def mongodb(shared_server):
    from tests.servers.mongodb import MongoDB

    return shared_server(MongoDB)


@pytest.fixture(scope="session")
def minio(shared_server):
    from tests.servers.minio import MinIO

    return shared_server(MinIO)


@pytest.fixture(scope="session")
def postgres(shared_server):
    from tests.servers.postgres import Postgres

    return shared_server(Postgres)


@pytest.fixture(scope="session")
def mysql(shared_server):
    from tests.servers.mysql import MySql

    return shared_server(MySql)


@pytest.fixture(scope="session")
def mariadb(shared_server):
    from tests.servers.mysql import MariaDb

    return shared_server(MariaDb)


@pytest.fixture(scope="session")
def loki(shared_server):
    from tests.servers.loki import Loki

    return shared_server(Loki)


@pytest.fixture(scope="session")
def debezium(shared_server, kafka):
    from tests.servers.debezium import Debezium

    return shared_server(Debezium, brokers=kafka.bootstrap)


@contextmanager
def _connectors(debezium, kafka, postgres):
    from tests.servers.connectors import CONNECTORS

    with ExitStack() as cleanup:

        def create(schema, config=(), *, source=postgres, partitions=1):
            connector = CONNECTORS[type(source)](
                debezium=debezium,
                kafka=kafka,
                source=source,
                schema=schema,
                config=dict(config),
                partitions=partitions,
            )
            cleanup.callback(connector.delete)
            return connector.start()

        yield create


@pytest.fixture
def new_connector(debezium, kafka, postgres):
    """`new_connector(schema, config, source=postgres, partitions=1)`: a Connector that streams."""
    with _connectors(debezium, kafka, postgres) as create:
        yield create


@pytest.fixture(scope="module")
def module_connector(debezium, kafka, postgres):
    """Like `new_connector`, for module-scoped fixtures."""
    with _connectors(debezium, kafka, postgres) as create:
        yield create


@pytest.fixture
def new_topic(kafka):
    """`new_topic(partitions=1, **config)`: the name of a new topic."""
    with ExitStack() as cleanup:

        def create(partitions=1, **config):
            topic = kafka.create_topic(unique_name(), partitions, **config)
            cleanup.callback(kafka.delete_topic, topic)
            return topic

        yield create


@pytest.fixture
def kafka_topic(new_topic):
    return new_topic()


@pytest.fixture
def clickhouse_database(clickhouse):
    name = unique_name()
    with clickhouse.client() as client:
        client.command(f"CREATE DATABASE {name}")
    yield name
    with clickhouse.client() as client:
        client.command(f"DROP DATABASE IF EXISTS {name} SYNC")


@pytest.fixture
def mongodb_database(mongodb):
    name = unique_name()
    yield name
    with mongodb.client() as client:
        client.drop_database(name)


@pytest.fixture
def minio_bucket(minio):
    name = unique_name("-")
    minio.client().create_bucket(Bucket=name)
    yield name
    minio.remove_bucket(name)


@pytest.fixture
def postgres_schema(postgres):
    name = unique_name()
    with postgres.connect() as connection:
        connection.execute(f"CREATE SCHEMA {name}")
    yield name
    with postgres.connect() as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS {name} CASCADE")


@pytest.fixture
def loki_tenant(loki):
    name = unique_name()
    yield name
    loki.forget(name)
