"""Writes a table from pandas and from polars, and reads it back.

pip install adbc-driver-flightsql pyarrow pandas polars
python examples/dataframes.py [grpc://HOST:PORT]
"""

import sys

import pandas as pd
import polars as pl
from adbc_driver_flightsql import dbapi


def main(url: str) -> None:
    # Both libraries call commit() themselves, so autocommit stays off.
    with dbapi.connect(url) as connection:
        pd.DataFrame({"sensor": [1], "value": [21.0]}).to_sql("levels", connection, if_exists="replace", index=False)
        more = pl.DataFrame({"sensor": [2, 3], "value": [25.0, 25.0]})
        more.write_database("levels", connection, if_table_exists="append")
        print(pl.read_database("FROM levels ORDER BY sensor", connection).rows())


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "grpc://127.0.0.1:32010")
