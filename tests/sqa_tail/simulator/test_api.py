import asyncio
import json

import aiohttp
import pytest

from sqa_tail.simulator import Api, FaultRule, Profile, Simulator, Stores


@pytest.fixture
async def simulator(tmp_path):
    async with Simulator(Stores.embedded(tmp_path), Profile(deadline=2)) as running:
        yield running


@pytest.fixture
async def api(simulator):
    async with Api(simulator) as serving:
        yield serving


@pytest.fixture
async def http(api):
    async with aiohttp.ClientSession(api.url) as session:
        yield session


async def post(http, name, **more):
    response = await http.post("/api/domains", json={"name": name, "activate": True, **more})
    return response.status, await response.json()


async def get(http, path, **query):
    return await (await http.get(path, params=query)).json()


async def settled(http, domain):
    while (found := await get(http, f"/api/domains/{domain['id']}"))["status"] == "pending":
        await asyncio.sleep(0.02)
    return found


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


async def test_a_domain_is_activated_polled_and_deleted(http, tmp_path):
    status, created = await post(http, "example.com", createdBy="run-1")
    assert (status, created["created"], created["status"]) == (201, True, "pending")
    domain, path = await settled(http, created), f"/api/domains/{created['id']}"
    assert domain["createdBy"] == "run-1"
    assert [domain["activation"]] == lines(tmp_path / "events.jsonl")
    history = (await get(http, f"{path}/history"))["history"]
    assert [row["to"] for row in history] == [domain["status"]]

    assert (await http.delete(path)).status == 204
    last = lines(tmp_path / "mongodb/domains.jsonl")[-1]
    assert last == {"_id": {"$oid": domain["id"]}, "$deleted": True}
    assert lines(tmp_path / "mongodb/domain_status_history.jsonl")[-1]["to"] == "deleted"
    assert not [file for file in (tmp_path / "s3").rglob("*") if file.is_file()]
    assert (await http.get(path)).status == (await http.delete(path)).status == 404


async def test_a_domain_that_existed_is_reactivated_and_keeps_its_creator(http):
    first = await settled(http, (await post(http, "example.com", createdBy="owner"))[1])
    status, again = await post(http, "example.com", createdBy="run-2")
    assert (status, again["created"], again["createdBy"]) == (200, False, "owner")
    second = await settled(http, again)
    assert second["id"] == first["id"]
    assert second["activation"]["activationId"] != first["activation"]["activationId"]


async def test_a_domain_that_is_still_pending_answers_409(api, http):
    api.script("POST", "example.com", ["stuck"])
    assert (await post(http, "example.com"))[0] == 201
    status, again = await post(http, "example.com")
    assert (status, again["created"], again["status"]) == (409, False, "pending")
    assert (await http.delete(f"/api/domains/{again['id']}")).status == 204


async def test_a_lookup_by_name_tells_whether_an_unanswered_post_took_effect(api, http):
    api.script("POST", "example.com", ["unavailable", "dropped", "answer-lost"])
    assert (await post(http, "example.com"))[0] == 503
    for creators in ([], ["run-1"]):
        with pytest.raises(aiohttp.ClientConnectionError):
            await post(http, "example.com", createdBy="run-1")
        found = await get(http, "/api/domains", name="example.com")
        assert [domain["createdBy"] for domain in found["domains"]] == creators


async def test_a_late_write_does_not_bring_a_deleted_domain_back(tmp_path):
    profile = Profile(deadline=4, faults=[FaultRule(1, ["domain-late"])])
    async with Simulator(Stores.embedded(tmp_path), profile) as simulator, Api(simulator) as api:
        entry = api.domains.create("example.com")
        api.domains.activate(entry)
        await api.domains.delete(entry)
    assert lines(tmp_path / "mongodb/domains.jsonl")[-1].get("$deleted")


async def test_the_expected_tally_is_what_driving_the_names_gives(simulator):
    names = [f"site-{number}.example" for number in range(200)]
    async with (
        Api(simulator, transport_error_rate=0.1) as api,
        aiohttp.ClientSession(api.url) as http,
    ):
        expected = api.expected(names)
        answers = [await post(http, name) for name in names]
        created = [domain for status, domain in answers if status == 201]
        states = [(await settled(http, domain))["status"] for domain in created]
    assert 0 < len(names) - len(created) < 40
    assert expected.rates["transport-error"] == (len(names) - len(created), len(names))
    assert expected.rates["ear"] == (len(states) - states.count("unresolved"), len(states))
    assert expected.levers == simulator.truth.tally.levers


async def test_readiness_gives_the_revision(api, http):
    assert await get(http, "/health/ready") == {"status": "ready", "revision": "2.14.0"}
    api.ready = False
    assert (await http.get("/health/ready")).status == 503


async def test_a_regression_is_switched_over_http(simulator, http):
    await http.put("/simulator/regression", json={"rate": 1, "faults": ["outbox-stuck"]})
    await settled(http, (await post(http, "a.example"))[1])
    await http.delete("/simulator/regression")
    await settled(http, (await post(http, "b.example"))[1])
    assert [entry.fault for entry in simulator.truth.announced] == ["outbox-stuck", None]


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("POST", "/api/domains", b"{", "truncated"),
        ("POST", "/api/domains", b"{}", "name"),
        ("POST", "/api/domains", b'{"name": "not a domain"}', "name"),
        ("POST", "/api/domains", b'{"name": "a.example", "activte": true}', "activte"),
        ("PUT", "/simulator/regression", b'{"rate": 1, "faults": ["x"]}', "no fault is named"),
        ("PUT", "/simulator/regression", b'{"rate": 1, "fault": ["log-late"]}', "fault"),
    ],
)
async def test_a_bad_request_gets_400_with_its_cause(http, method, path, body, cause):
    response = await http.request(method, path, data=body)
    assert response.status == 400
    assert cause in (await response.json())["error"]
