package tests

import (
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/laketest"
)

// serverUsage is what a server holds between two rounds. Sizes are in MiB.
type serverUsage struct {
	Goroutines, Handles, Sessions, ScratchFiles, Threads, FileFacts float64
	Resident, GoHeap, OutsideGo, NativeKiB, DuckDB, Caches          float64
	cpuSeconds                                                      float64
}

func (l *soakLoad) usage(scratch string) serverUsage {
	page := l.get("/metrics")
	metric := func(name string) (sum float64) {
		matches := regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(page, -1)
		require.NotEmpty(l.t, matches, name)
		for _, match := range matches {
			value, err := strconv.ParseFloat(match[1], 64)
			require.NoError(l.t, err)
			sum += value
		}
		return sum
	}
	mib := func(name string) float64 { return float64(int(metric(name)) >> 20) }
	resident := float64(int(l.server.MiB("RssAnon")))
	return serverUsage{
		Goroutines: metric("go_goroutines"), Handles: metric("process_open_fds"), Sessions: metric("flightlake_sessions"),
		ScratchFiles: float64(len(laketest.Files(l.t, scratch, ""))), Threads: metric("go_threads"),
		Resident: resident, GoHeap: mib("go_memstats_next_gc_bytes"),
		OutsideGo: resident - mib("go_memstats_sys_bytes") + mib("go_memstats_heap_released_bytes"),
		NativeKiB: float64(int(metric("flightlake_native_heap_bytes")) >> 10),
		DuckDB:    mib("flightlake_duckdb_memory_bytes"), Caches: mib("flightlake_cache_bytes"),
		cpuSeconds: metric("process_cpu_seconds_total"), FileFacts: metric(`flightlake_cache_entries\{cache="(?:layouts|deletes)"\}`),
	}
}

// TestSoakLeavesNothingBehind repeats a round of all that clients do, well and badly, against the real binary.
// With -full it goes on for 20 minutes at half a core, and the memory of the last quarter must be that of the second.
func TestSoakLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	warehouse := t.TempDir()
	scratch := filepath.Join(warehouse, ".scratch")
	server := laketest.Serve(t, "--warehouse", warehouse, "--memory-limit", "256MiB", "--manifest-cache-size", "4MiB", "--upkeep-interval", "5s", "--log-level", "error")
	load := &soakLoad{t: t, server: server, resident: laketest.Dial(t, server.Address), random: rand.New(rand.NewPCG(*seed, 0))}
	load.resident.Rows(soakSetup)
	before := load.usage(scratch)

	var samples []serverUsage
	for start, logged := time.Now(), time.Now(); len(samples) < 2 || time.Since(start) < sized(0, 20*time.Minute); {
		load.round()
		now := load.usage(scratch)
		samples = append(samples, now)
		if time.Since(logged) > time.Minute {
			logged = time.Now()
			t.Logf("round %d: %+v", len(samples), now)
		}
		time.Sleep(sized(0, time.Duration(2*now.cpuSeconds*float64(time.Second))-time.Since(start)))
	}

	for _, table := range load.resident.Rows("SHOW TABLES") { // The hot cache keeps files for a table as long as it exists.
		load.resident.Rows("DROP TABLE " + table + " PURGE")
	}
	// The server lets go of a vanished client in the background. A leak in each round would never pass this.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		after := load.usage(scratch)
		if after.Goroutines <= before.Goroutines && after.Handles <= before.Handles && after.Sessions <= before.Sessions && after.ScratchFiles == 0 {
			t.Logf("%d rounds, %d actions\nbefore %+v\nafter  %+v", len(samples), load.actions, before, after)
			break
		}
		require.True(t, time.Now().Before(deadline), "before %+v\nafter  %+v", before, after)
	}
	if *full {
		quarter := len(samples) / 4
		early, late := medianResident(samples[quarter:2*quarter]), medianResident(samples[3*quarter:])
		t.Logf("median resident memory: %.0f MiB in the second quarter, %.0f MiB in the last", early, late)
		require.Less(t, late/early, 1.1)
	}
}

func medianResident(samples []serverUsage) float64 {
	sizes := make([]float64, len(samples))
	for i, sample := range samples {
		sizes[i] = sample.Resident
	}
	slices.Sort(sizes)
	return sizes[len(sizes)/2]
}
