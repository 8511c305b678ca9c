package main

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/flightsrv"
	"github.com/flightlake/flightlake/internal/laketest"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"flightlake": main}) }

func TestCommands(t *testing.T) {
	server := laketest.Start(t, engine.Config{Users: []engine.Account{laketest.Account(t, "admin", "0123", engine.Admin)}}, flightsrv.Config{})
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true, Setup: func(env *testscript.Env) error {
		env.Setenv("ADDRESS", server.Address)
		return nil
	}})
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "settings.yaml")
	require.NoError(t, os.WriteFile(file, []byte(`
memory_limit: 1GiB
threads: 1
temp_limit: 1MB
allow_path: [a, "b,c"]
debug_upload_tags: {team: data}
format: csv
`), 0o666))
	t.Setenv("FLIGHTLAKE_THREADS", "2")
	t.Setenv("FLIGHTLAKE_TEMP_LIMIT", "2MB")
	var parsed commands
	_, err := parseArgs(&parsed, []string{"serve", "--config", file, "--temp-limit", "3MB"}, streams{out: io.Discard})
	require.NoError(t, err)
	config := parsed.Serve.Server.Engine.config(io.Discard)
	require.Equal(t, []any{int64(1 << 30), 2, int64(3e6), []string{"a", "b,c"}, map[string]string{"team": "data"}},
		[]any{config.MemoryLimit, config.Threads, config.TempLimit, config.AllowPaths, config.DebugUploadTags})
}

func TestEverySettingIsDocumented(t *testing.T) {
	reference, err := os.ReadFile("../../docs/settings.md")
	require.NoError(t, err)
	loading, err := os.ReadFile("../../docs/load.md")
	require.NoError(t, err)
	flows, err := os.ReadFile("../../docs/flows.md")
	require.NoError(t, err)
	command, err := parseArgs(&commands{}, []string{"version"}, streams{out: io.Discard})
	require.NoError(t, err)
	for _, child := range command.Model.Children {
		for _, flag := range child.Flags {
			if len(flag.Envs) > 0 && flag.Envs[0] != "-" {
				require.Equal(t, []string{"FLIGHTLAKE_" + strings.ToUpper(settingName(flag))}, flag.Envs)
			}
			switch ownFlag := flag.Group == nil && flag.Name != "url"; { // Such a flag describes one load or run, and is no setting.
			case child.Name == "load" && flag.Group != nil && slices.Contains([]string{"Table", "Files"}, flag.Group.Key):
				require.Contains(t, string(loading), "`--"+flag.Name+"`")
			case child.Name == "run" && ownFlag:
				require.Contains(t, string(flows), " --"+flag.Name+" ")
			default:
				require.True(t, strings.Contains(string(reference), "`"+settingName(flag)+"`"), settingName(flag))
			}
		}
	}
}

func TestAGeneratedPasswordIsShownOnceAndKeptAsAHash(t *testing.T) {
	access, dir := accessSettings{Login: login{User: "admin"}}, t.TempDir()
	first, second := engine.Config{Warehouse: dir}, engine.Config{Warehouse: dir}
	announce, err := access.addGenerated(&first)
	require.NoError(t, err)
	var shown strings.Builder
	require.NoError(t, announce(&shown))
	password := strings.TrimSpace(strings.Split(shown.String(), "\n")[2])
	require.NotContains(t, first.Users[0].Hash, password)

	announce, err = access.addGenerated(&second)
	require.NoError(t, err)
	require.Nil(t, announce)
	server := laketest.Start(t, second, flightsrv.Config{})
	laketest.DialAs(t, server.Address, "admin", password).Rows("CREATE SCHEMA db")
	require.Error(t, laketest.Dial(t, server.Address).Err("SELECT 1"))
}
