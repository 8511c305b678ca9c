// Package tests checks flightlake's behaviour from the outside: SQL scripts with their expected
// output, and seeded comparisons with plain DuckDB. It has no code of its own.
package tests
