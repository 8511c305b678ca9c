package dataflow_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/service/dataflow"
)

func TestAPastedFlowIsReadOrItsFlawIsNamed(t *testing.T) {
	const flow = "steps:\n  one:\n    query: SELECT 1\n"
	parsed, err := dataflow.Parse("", "```yaml\r\n"+flow+"```\n", nil)
	require.NoError(t, err)
	require.Equal(t, "one", parsed.Steps[0].Name)

	for text, want := range map[string]string{
		"\n```\n" + flow + "title: x\n```":   "line 6",
		strings.ReplaceAll(flow, "  ", "\t"): "line 2 has a tab",
		"name:\u00a0x\n" + flow:              "line 1 has a no-break space",
	} {
		_, err := dataflow.Parse("", text, nil)
		require.ErrorContains(t, err, want)
	}
}
