package laketest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Tools returns a path in the checkout's directory for built programs and generated data.
func Tools(name ...string) string {
	return filepath.Join(append([]string{root, ".tools"}, name...)...)
}

// root is the checkout's, found before any test can leave it. A build with -trimpath does not know its sources' place.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

var build = sync.OnceValue(func() error {
	output, err := exec.Command("go", "build", "-o", Tools("flightlake"), "github.com/flightlake/flightlake/cmd/flightlake").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
})

// Binary builds the program, and returns its path.
func Binary(t testing.TB) string {
	t.Helper()
	require.NoError(t, build())
	return Tools("flightlake")
}

// Process is the real binary, serving on ports of its own choice.
type Process struct {
	Address string
	// HTTP is the base URL of the HTTP port.
	HTTP    string
	t       testing.TB
	command *exec.Cmd
	wait    func() error
}

// Serve starts the binary with flags for serve, and returns once it is ready. The test's end stops it.
func Serve(t testing.TB, flags ...string) *Process {
	t.Helper()
	return ServeUnder(t, nil, flags...)
}

// ServeUnder is Serve through a wrapper that becomes the server, such as prlimit with its arguments.
func ServeUnder(t testing.TB, wrapper []string, flags ...string) *Process {
	t.Helper()
	line := slices.Concat(wrapper, []string{Binary(t), "serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-level", "warn"}, flags)
	command := exec.CommandContext(t.Context(), line[0], line[1:]...)
	command.Stderr, command.Cancel = os.Stderr, func() error { return command.Process.Signal(syscall.SIGTERM) }
	stdout, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	p := &Process{t: t, command: command, wait: sync.OnceValue(command.Wait)}
	t.Cleanup(func() { _ = p.wait() }) // It reports the signal.
	greeting := ""
	for lines := bufio.NewReader(stdout); !strings.Contains(greeting, "Ctrl-C"); {
		line, err := lines.ReadString('\n')
		require.NoError(t, err, "the server did not start")
		greeting += line
	}
	addresses := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(greeting, -1)
	p.Address, p.HTTP = addresses[0], "http://"+addresses[len(addresses)-1]
	return p
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.command.Process.Pid }

// Kill sends SIGKILL, and returns once the process is gone.
func (p *Process) Kill() {
	require.NoError(p.t, p.command.Process.Kill())
	_ = p.wait() // It reports the signal.
}

// MiB returns a size from the process's status: VmRSS is its resident memory, and VmHWM the most there has been.
func (p *Process) MiB(field string) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	require.NoError(p.t, err)
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(p.t, err)
	return kib / 1024
}

// CPU returns the processor time that the process has used so far, to a hundredth of a second.
func (p *Process) CPU() time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Pid()))
	require.NoError(p.t, err)
	var user, system time.Duration
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	require.NoError(p.t, err)
	return (user + system) * 10 * time.Millisecond
}
