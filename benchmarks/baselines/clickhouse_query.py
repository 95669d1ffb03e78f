"""Samples a table: by fetching every row in column blocks, or with the hash pushed down."""

import clickhouse_connect

from benchmarks.baselines.sample import JOB, THRESHOLD, judge, murmur


def main():
    client = clickhouse_connect.get_client(dsn=JOB["clickhouse"])
    sql = f"SELECT * FROM {JOB['table']}"
    if JOB["pushed_down"]:
        sql += f" WHERE murmurHash3_32(order_id) < {THRESHOLD}"
    with client.query_column_block_stream(sql) as blocks:
        names = blocks.source.column_names
        for columns in blocks:
            for at, key in enumerate(columns[names.index("order_id")]):
                if murmur(key, 0, False) < THRESHOLD:
                    judge({name: column[at] for name, column in zip(names, columns, strict=True)})


main()
