// Package fuzz has a fuzz target for each format that flightlake parses itself. Plain go test runs
// their seeds, and the script run searches further.
//
// They share a package because each test binary must be built anew for fuzzing, with DuckDB linked in.
package fuzz
