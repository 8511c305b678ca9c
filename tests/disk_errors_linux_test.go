package tests

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/tests/disk"
)

// TestDiskErrorLeavesTheOldLakeOrTheNew fails calls to the local disk in turn, SQLite's and DuckDB's among
// them: once, and from then on. The server must tell the truth and go on, and a power cut must then lose nothing.
// It takes every third call, and without -full a third of the statements and every twentieth.
func TestDiskErrorLeavesTheOldLakeOrTheNew(t *testing.T) {
	t.Parallel()
	for _, mode := range diskModes[*seed%3:][:1] {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := serveWatched(t, "")
			var cuts []powerCut
			failed, runs, stride := map[string]int{}, int(*seed), sized(20, 3)
			for i, statement := range diskStatements {
				if (i+int(*seed))%sized(3, 1) != 0 {
					continue
				}
				s.Rows(diskSetup(mode))
				old := s.state()
				s.Rows(statement)
				changed := s.state()
				for _, lasting := range []bool{false, true} {
					for at, state := 1+runs%stride, changed; ; at += stride {
						if state != old {
							s.Rows(diskSetup(mode))
						}
						calls, first := 0, disk.Call{}
						err := s.run(statement, func(call disk.Call) syscall.Errno {
							if calls++; calls == at {
								first = call
							} else if calls < at || !lasting {
								return 0
							}
							return syscall.EIO
						})
						_ = s.Err("ROLLBACK") // A script may have stopped within its transaction.
						when := fmt.Sprintf("%s, failing %v (lasting: %t), said: %v", statement, first, lasting, err)
						state = s.state()
						require.Contains(t, allowedAfter(asEngineError(err), old, changed), state, when)
						runs++
						if calls < at {
							require.NoError(t, err)
							cuts = append(cuts, s.cut(when, changed)[0])
							break
						}
						failed[first.Name]++
						if first.Name == "sync" && !lasting {
							cuts = append(cuts, s.cut(when, allowedAfter(asEngineError(err), old, changed)...)...)
						}
					}
				}
			}
			s.survive(cuts)
			t.Logf("failed calls: %v; %d images", failed, len(cuts))
		})
	}
}

// asEngineError restores the one class of error that allowedAfter asks for.
func asEngineError(err error) error {
	if status.Code(err) == codes.Unknown {
		return engine.ErrOutcomeUnknown
	}
	return err
}
