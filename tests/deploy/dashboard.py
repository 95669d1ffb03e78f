"""Asks the dashboard's queries of real servers, filling them in as Grafana would."""

import json
import math
import re

from tests.deploy.manifests import DEPLOY

DASHBOARD = json.loads((DEPLOY / "grafana/sqa-tail.json").read_text())


def variables(prometheus):
    """Each variable's first choice."""
    values = {"__rate_interval": "1m"}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.*), (\w+)\)", variable["query"]
            ).groups()
            first, *_ = prometheus.query(_fill(selector, values))
            values[variable["name"]] = first["metric"][label]
        elif "current" in variable:
            values[variable["name"]] = variable["current"]["value"]
    return values


def from_prometheus(prometheus, values):
    """Each query's numbers. A NaN draws nothing, so it is not one."""
    return {
        name: [n for each in prometheus.query(query) if math.isfinite(n := float(each["value"][1]))]
        for name, query in _queries("expr", values)
    }


def from_clickhouse(clickhouse, values):
    with clickhouse.client() as client:
        queries = _queries("rawSql", values)
        return {name: list(client.query(query).named_results()) for name, query in queries}


def _queries(language, values):
    found = [
        ((panel["title"], target["refId"]), _fill(target[language], values))
        for panel in DASHBOARD["panels"]
        for target in panel.get("targets", [])
        if language in target
    ]
    assert len(dict(found)) == len(found), "two panels have one title"
    return found


def _fill(query, values):
    query = re.sub(r"\$__timeFilter\((\w+)\)", r"\1 >= now() - 21600 AND \1 <= now()", query)
    query = re.sub(r"\$\{(\w+):sqlstring\}", lambda found: f"'{values[found[1]]}'", query)
    return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda found: values[found[1] or found[2]], query)
