"""dbt reads the adapter's version from here. It is that of the package."""

version = "0.1.0"
