import json
import time
import urllib.error
import urllib.parse
import urllib.request
from datetime import timedelta

import pytest

from tests.servers.loki import Loki, logql

NOON = 1_700_000_000 * 10**9


def get(url, headers=(), **parameters):
    request = urllib.request.Request(
        f"{url}?{urllib.parse.urlencode(parameters)}", None, dict(headers)
    )
    try:
        with urllib.request.urlopen(request) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@pytest.fixture
def ask(loki, loki_tenant):
    """The lines that a query finds, or the status that refuses it."""

    def ask(**parameters):
        defaults = {"query": '{app=~".+"}', "start": NOON, "end": NOON + 10**9}
        url = f"{loki.url}/loki/api/v1/query_range"
        status, body = get(url, {"X-Scope-OrgID": loki_tenant}, **defaults | parameters)
        if status != 200:
            return status
        return [
            line for stream in json.loads(body)["data"]["result"] for _, line in stream["values"]
        ]

    return ask


@pytest.mark.parametrize(
    ("filters", "line", "kept"),
    [
        ('|= "id-1"', "id-12", True),
        ('|= "a.c"', "abc", False),
        ('|= "ab" or "ac" or "abd"', "xac", True),
        ('|= "ab" or "ac"', "ad", False),
        ('!= "a" or "b"', "b", False),
        ('|= "a" != "b"', "ab", False),
        (r"|~ `\bid-1\b`", "id-12", False),
        (r'!~ "^\\d+$"', "12", False),
        (r'|= "\"\\\t\u00e9\xc3\xa9\101"', '"\\\tééA', True),
        (r'|= "\U0001F600"', "😀", True),
        (r'|= "\ud83d\ude00"', "😀", False),
    ],
)
def test_line_filters(filters, line, kept):
    assert logql.parse(f'{{app="a"}} {filters}').keeps(line) is kept


@pytest.mark.parametrize(
    ("matcher", "selected"),
    [('env="prod"', True), ('env!="prod"', False), ('env=~"pro"', False), ('zone!~".+"', True)],
)
def test_label_matchers_cover_the_whole_value(matcher, selected):
    assert logql.parse(f'{{app="a", {matcher}}}').selects({"app": "a", "env": "prod"}) is selected


@pytest.mark.parametrize(
    "query",
    [
        "{}",
        '{app=~".*"}',
        '{app="a"',
        '{app="a"} |= "open',
        r'{app="a"} |= "\d"',
        '{app="a"} |= "line\nbreak"',
        '{app="a"} |~ "(?<!x)y"',
        '{app="a"} | json',
    ],
)
def test_a_query_that_is_not_understood_is_a_400(ask, query):
    assert ask(query=query) == 400


def test_start_is_inclusive_and_end_exclusive_in_nanoseconds(loki, loki_tenant, ask):
    loki.push(loki_tenant, {"app": "a"}, [(NOON + n, str(n)) for n in (2, 0, 1, 3, 1)])
    assert ask(start=NOON + 1, end=NOON + 3) == ["2", "1"]
    assert ask(start=NOON // 10**6, end=NOON // 10**6 + 1000) == []


def test_the_limit_counts_over_all_streams(loki, loki_tenant, ask):
    for first, app in enumerate("ab"):
        loki.push(loki_tenant, {"app": app}, [(NOON + n, str(n)) for n in range(first, 300, 2)])
    assert ask(limit=3, direction="forward") == ["0", "2", "1"]
    assert (len(ask()), len(ask(limit=5000)), ask(limit=5001)) == (100, 300, 400)


def test_a_range_before_the_lookback_is_an_empty_success(loki, loki_tenant, ask):
    loki.push(loki_tenant, {"app": "a"}, [(NOON, "old")])
    loki.set_lookback(loki_tenant, timedelta(days=1))
    assert ask() == []


def test_scripted_statuses_are_used_up_in_order(loki, loki_tenant, ask):
    loki.script(loki_tenant, 429, 200, 503)
    assert [ask() for _ in range(4)] == [429, [], 503, []]
    assert len(loki.queries(loki_tenant)) == 4


def test_a_tenant_is_required_and_sees_only_its_own_labels(loki, loki_tenant):
    loki.push(loki_tenant, {"app": "a"}, [(time.time_ns(), "now")])
    url = f"{loki.url}/loki/api/v1/labels"
    assert get(url)[0] == 401
    assert json.loads(get(url, {"X-Scope-OrgID": loki_tenant})[1])["data"] == ["app"]
    assert "data" not in json.loads(get(url, {"X-Scope-OrgID": f"{loki_tenant}-other"})[1])


def test_a_gateway_wants_a_password_and_keeps_its_lines_over_a_restart(private_server):
    loki = private_server(
        Loki, username="a", password="b", ready_endpoint=False, multi_tenant=False
    )
    login = {"Authorization": "Basic YTpi"}
    loki.push("any", {"app": "shop"}, [(time.time_ns(), "now")])
    loki.restart()
    values = f"{loki.url}/loki/api/v1/label/app/values"
    assert get(values)[0] == 401
    assert json.loads(get(values, login)[1])["data"] == ["shop"]
    assert get(f"{loki.url}/ready", login)[0] == 404
    loki.set_ready(503)
    assert get(f"{loki.url}/ready", login)[0] == 503
