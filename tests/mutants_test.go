package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each mutant is a condition in the planner, and a wrong one that leaves out too many files.
var boundMutants = []struct{ file, right, wrong string }{
	{"scanplan/evaluate.go", "lower < operands[0]", "upper < operands[0]"},
	{"scanplan/evaluate.go", "lower <= operands[0]", "lower < operands[0]"},
	{"scanplan/evaluate.go", "upper > operands[0]", "lower > operands[0]"},
	{"scanplan/evaluate.go", "upper >= operands[0]", "upper > operands[0]"},
	{"scanplan/evaluate.go", "operands[i] <= upper", "operands[i] < upper"},
	{"scanplan/evaluate.go", "lower != upper", "false"},
	{"scanplan/evaluate.go", "c.texts.upper[i] >= prefix", "c.texts.upper[i] > prefix"},
	{"scanplan/evaluate.go", "lower[:min(len(lower), len(prefix))] <= prefix", "lower <= prefix"},
	{"scanplan/evaluate.go", "!nanMatches || facts&noNaNs != 0", "true"},
	{"scanplan/project.go", "!p.Transform.PreservesOrder()", "false"},
	{"scanplan/order.go", "o.NullsFirst", "false"},
	{"scanplan/order.go", "!s.NoNaNs", "false"},
	{"scanplan/summary.go", "len(f.Deletes) == 0", "true"},
	{"internal/plan/prune/top.go", "i <= last", "i < last"},
	{"internal/plan/prune/top.go", "found >= t.rows", "true"},
	{"internal/plan/prune/top.go", "!outside[file.Path]", "true"},
	{"internal/plan/prune/top.go", "s.NoNulls", "true"},
	{"internal/plan/prune/samples.go", "!file.NoNulls", "false"},
	{"internal/plan/prune/samples.go", "lower.Equals(upper)", "true"},
	{"internal/plan/prune/samples.go", "start.After(last)", "i > 0"},
	{"internal/plan/prune/values.go", "slices.Contains(c.Targets, ref.Table)", "true"},
	{"internal/plan/prune/refine.go", "!slices.Contains(c.Targets, table)", "false"},
}

const mutantSwitch = `

import "os"

var chosenMutant = os.Getenv("MUTANT")

func mutate(name string, right, wrong bool) bool {
	if name == chosenMutant {
		return wrong
	}
	return right
}
`

// TestBrokenBoundsFailThePruningCheck builds these tests once more, over copies of those files in which
// a variable switches on one mutant. Without -full it only checks that the mutants still fit the code.
func TestBrokenBoundsFailThePruningCheck(t *testing.T) {
	t.Parallel()
	sources, pairs := map[string]string{}, map[string][]string{}
	for i, m := range boundMutants {
		if sources[m.file] == "" {
			source, err := os.ReadFile(filepath.Join("..", m.file))
			require.NoError(t, err)
			sources[m.file] = string(source)
			sources[path.Dir(m.file)+"/mutate.go"] = "package " + path.Base(path.Dir(m.file)) + mutantSwitch
		}
		require.Equal(t, 1, strings.Count(sources[m.file], m.right), m.right)
		pairs[m.file] = append(pairs[m.file], m.right, fmt.Sprintf(`mutate("%d", %s, %s)`, i, m.right, m.wrong))
	}
	if !*full {
		return
	}
	for file := range pairs {
		sources[file] = strings.NewReplacer(pairs[file]...).Replace(sources[file])
	}
	binary := buildOver(t, sources)
	check := func(mutant string, args ...string) (string, error) {
		command := exec.CommandContext(t.Context(), binary, append(args, "-test.run=^TestPrunedQueriesAgreeWithDuckDB$", "-test.failfast")...)
		command.Env = append(os.Environ(), "MUTANT="+mutant)
		output, err := command.CombinedOutput()
		return string(output), err
	}
	failedSeed, sound := regexp.MustCompile(`FAIL: \S+/seed=(\d+)`), map[string]bool{}
	for i, m := range boundMutants {
		output, err := check(fmt.Sprint(i), "-tables=200", fmt.Sprint("-seed=", *seed))
		require.Error(t, err, "%s went unnoticed in place of %s", m.wrong, m.right)
		require.Contains(t, output, disagreement)
		caughtBy := failedSeed.FindStringSubmatch(output)[1]
		if !sound[caughtBy] {
			output, err = check("none", "-tables=1", "-seed="+caughtBy)
			require.NoError(t, err, "the seed fails without a mutant too: %s", output)
			sound[caughtBy] = true
		}
		t.Logf("seed %s caught %s in place of %s", caughtBy, m.wrong, m.right)
	}
}

// buildOver compiles this package's tests with other contents for some files of the repository.
func buildOver(t *testing.T, sources map[string]string) (binary string) {
	dir, replace := t.TempDir(), map[string]string{}
	for name, source := range sources {
		original, err := filepath.Abs(filepath.Join("..", name))
		require.NoError(t, err)
		replace[original] = filepath.Join(dir, strings.ReplaceAll(name, "/", "_"))
		require.NoError(t, os.WriteFile(replace[original], []byte(source), 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	binary = filepath.Join(dir, "mutants.test")
	output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}
