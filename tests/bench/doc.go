// Package bench measures the real binary, from a client, against a baseline in the same run.
//
//	go test ./tests/bench -bench . -timeout 1h
//
// Each benchmark alternates the two sides, and reports their medians and the median of their ratios.
// tests/bench/run publishes those whose names start with Peers, and docs/performance.md has their method.
package bench
