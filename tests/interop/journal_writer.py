"""PyIceberg's part in TestTransfers: appends a transfer for each line of input, and says whether it was committed."""

import sys

import pyarrow as pa
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import CommitFailedException

catalog = SqlCatalog("lake", uri=f"sqlite:///{sys.argv[1]}/catalog.db?timeout=60", warehouse=f"file://{sys.argv[1]}")
print("ready", flush=True)
for line in sys.stdin:
    bank, amount = map(int, line.split())
    rows = pa.table({"bank": [bank, bank], "account": [0, 1], "amount": [-amount, amount]})
    try:
        catalog.load_table("main.journal").append(rows)
        print("committed", flush=True)
    except CommitFailedException:
        print("lost", flush=True)
