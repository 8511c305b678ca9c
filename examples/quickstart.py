"""Loads a table, merges changes into it by key, and queries it.

pip install adbc-driver-flightsql pyarrow
python examples/quickstart.py [grpc://HOST:PORT]
"""

import datetime as dt
import sys

import pyarrow as pa
from adbc_driver_flightsql import dbapi


def readings(sensors: list[int], day: dt.date, value: float) -> pa.Table:
    return pa.table({"sensor": sensors, "day": [day] * len(sensors), "value": [value] * len(sensors)})


def main(url: str) -> None:
    january, february = dt.date(2025, 1, 31), dt.date(2025, 2, 1)
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute("""
            CREATE OR REPLACE TABLE readings (sensor INT, day DATE, value DOUBLE, PRIMARY KEY (sensor, day))
            PARTITIONED BY (month(day)) SORTED BY (sensor)""")
        cursor.adbc_ingest("readings", readings([1, 2], january, 20.0), mode="append")
        cursor.adbc_ingest("readings", readings([1, 2], february, 21.0), mode="append")
        cursor.executemany("APPLY CHANGES AS SCD1 INTO readings USING input()", readings([2, 3], february, 25.0))
        cursor.execute("SELECT sensor, value FROM readings WHERE day = ? ORDER BY sensor", (february,))
        print(cursor.fetchall())


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "grpc://127.0.0.1:32010")
