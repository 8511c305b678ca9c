"""The dbt adapter. Its SQL is in the macros of dbt.include.flightlake."""

from dbt.adapters.base.plugin import AdapterPlugin

from dbt.adapters.flightlake.adapter import FlightlakeAdapter
from dbt.adapters.flightlake.connections import FlightlakeCredentials
from dbt.include.flightlake import PACKAGE_PATH

Plugin = AdapterPlugin(
    adapter=FlightlakeAdapter,  # type: ignore[arg-type]  # dbt's own base class does not fit its protocol.
    credentials=FlightlakeCredentials,
    include_path=PACKAGE_PATH,
)
