import pytest

from tests.verifiers.components.databases import stores
from verifiers.components.registry import find_kind


@pytest.fixture
async def opened():
    """Drivers to close after the test, which also gives back an embedded directory."""
    drivers = []
    yield drivers
    for driver in drivers:
        await driver.close()


@pytest.fixture
def mongo_server(mongodb, mongodb_database, opened):
    with mongodb.client() as client:
        url = f"{mongodb.url}/{mongodb_database}"
        admin = client[mongodb_database]
        yield stores.MongoServer(find_kind("mongodb"), url, opened, mongodb_database, admin)


@pytest.fixture
def mongo_exports(tmp_path, opened):
    return stores.MongoExports(find_kind("mongodb"), f"file://{tmp_path}", opened, admin=tmp_path)


@pytest.fixture
def clickhouse_server(clickhouse, clickhouse_database, opened):
    kind = find_kind("clickhouse")
    return stores.ClickHouseStore(kind, clickhouse.dsn, opened, clickhouse_database)


@pytest.fixture
def clickhouse_embedded(tmp_path, opened):
    return stores.ClickHouseStore(find_kind("clickhouse"), f"chdb://{tmp_path}", opened, "default")


@pytest.fixture
def postgres_server(postgres, postgres_schema, opened):
    with postgres.connect() as admin:
        kind = find_kind("postgres")
        yield stores.PostgresStore(kind, postgres.url, opened, postgres_schema, admin)


@pytest.fixture
def store(request, opened):
    """The store whose fixture the test is parametrised with."""
    return request.getfixturevalue(request.param)
