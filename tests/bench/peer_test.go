package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
)

// pyiceberg starts pyiceberg_peer.py, installing what it needs, and returns a function that times one round.
func pyiceberg(b *testing.B, arguments ...string) func() time.Duration {
	b.Helper()
	output, err := exec.CommandContext(b.Context(), "../interop/install").CombinedOutput()
	require.NoError(b, err, string(output))
	command := exec.CommandContext(b.Context(), laketest.Tools("venv/bin/python"), append([]string{"pyiceberg_peer.py", b.TempDir()}, arguments...)...)
	command.Stderr = os.Stderr
	stdin, err := command.StdinPipe()
	require.NoError(b, err)
	stdout, err := command.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, command.Start())
	b.Cleanup(func() { _ = command.Wait() }) // It reports the signal.
	answers := bufio.NewScanner(stdout)
	return func() time.Duration {
		_, err := fmt.Fprintln(stdin)
		require.NoError(b, err)
		require.True(b, answers.Scan())
		elapsed, err := time.ParseDuration(answers.Text() + "s")
		require.NoError(b, err)
		return elapsed
	}
}
