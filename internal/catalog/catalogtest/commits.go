package catalogtest

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
)

func staleCommits(f *fixture) {
	rival := f.creating("t")
	old := f.create("t")
	require.ErrorIs(f, f.commit(rival), catalog.ErrStale, "the name is taken")
	require.True(f, catalog.SameVersion(old, f.load("t")))

	require.NoError(f, f.commit(f.adding(old, "first")))
	require.ErrorIs(f, f.commit(f.adding(old, "second")), catalog.ErrStale)
	if !f.abilities.WritesMetadata { // The REST protocol has no way to make a drop or a rename depend on a version.
		require.ErrorIs(f, f.commit(dropping(old)), catalog.ErrStale)
		if !f.abilities.ByDirectory {
			require.ErrorIs(f, f.commit(renaming(old, f.ident("u"))...), catalog.ErrStale)
		}
	}
	last := f.load("t")
	require.Equal(f, []string{"id", "first"}, columns(last))

	require.NoError(f, f.commit(dropping(last)))
	require.ErrorIs(f, f.commit(f.adding(last, "n")), catalog.ErrStale, "the table is gone")
	require.ErrorIs(f, f.commit(dropping(last)), catalog.ErrStale)
	require.Empty(f, f.tables())

	// In a Hadoop catalog the first version of the new table has the same location as that of the old.
	f.create("t")
	require.ErrorIs(f, f.commit(f.adding(old, "n")), catalog.ErrStale, "another table has the name")
	require.Equal(f, []string{"id"}, columns(f.load("t")))
}

func race(f *fixture) {
	const racers = 4
	var swaps []catalog.Swap
	for range racers {
		swaps = append(swaps, f.creating("t"))
	}
	require.Equal(f, f.winner(swaps).UUID(), f.load("t").UUID())

	for round := range 3 {
		base := f.load("t")
		for i := range swaps {
			swaps[i] = f.adding(base, fmt.Sprintf("c%d_%d", round, i))
		}
		require.Equal(f, columns(f.winner(swaps)), columns(f.load("t")))
	}
}

// winner commits swaps at the same time, through both clients, and requires that exactly one succeeds.
func (f *fixture) winner(swaps []catalog.Swap) *catalog.Table {
	f.Helper()
	errs := make([]error, len(swaps))
	var racers sync.WaitGroup
	for i := range swaps {
		client := []catalog.Catalog{f.a, f.b}[i%2]
		racers.Go(func() { errs[i] = client.Commit(f.Context(), catalog.Changes{Swaps: swaps[i : i+1]}) })
	}
	racers.Wait()
	var winners []*catalog.Table
	for i, err := range errs {
		if err == nil {
			winners = append(winners, swaps[i].Next)
		} else {
			require.ErrorIs(f, err, catalog.ErrStale)
		}
	}
	require.Equal(f, 1, len(winners))
	return winners[0]
}

func pinnedState(f *fixture) {
	seen, unseen := f.create("seen"), f.create("unseen")
	state := f.state()
	shown := func() []any {
		names, err := state.Tables(f.Context(), f.schema)
		require.NoError(f, err)
		return []any{names, columns(f.loadFrom(state, seen.Ident)), f.loadFrom(state, f.ident("later")) == nil}
	}
	before := shown()
	require.NoError(f, f.commit(f.adding(seen, "n")))
	require.NoError(f, f.commit(f.adding(unseen, "n")))
	f.create("later")
	require.Equal(f, before, shown())
	if f.abilities.Atomic {
		require.Equal(f, []string{"id"}, columns(f.loadFrom(state, unseen.Ident)), "the state is one moment")
	}
}

func severalTables(f *fixture) {
	t, u := f.create("t"), f.create("u")
	err := f.commit(f.adding(t, "n"), f.adding(u, "n"))
	want := []string{"id", "n"}
	if f.abilities.Atomic || f.abilities.SeveralTables {
		require.NoError(f, err)
		require.ErrorIs(f, f.commit(f.adding(f.load("t"), "m"), f.adding(u, "m")), catalog.ErrStale, "the second base is old")
	} else {
		require.ErrorIs(f, err, fault.Unsupported)
		want = []string{"id"}
	}
	require.Equal(f, want, columns(f.load("t")))
	require.Equal(f, want, columns(f.load("u")))
}

func recreate(f *fixture) {
	swap := f.creating("t")
	swap.Base = f.create("t")
	err := f.commit(swap)
	if f.abilities.Atomic || f.abilities.Recreate {
		require.NoError(f, err)
		require.Equal(f, swap.Next.UUID(), f.load("t").UUID())
	} else {
		require.ErrorIs(f, err, fault.Unsupported)
		require.Equal(f, swap.Base.UUID(), f.load("t").UUID())
	}
}

func mixedChanges(f *fixture) {
	other := f.schema + "_2"
	old := f.create("t")
	require.NoError(f, f.commit(f.adding(old, "n")))
	commitWith := func(dropped *catalog.Table) error {
		return f.a.Commit(f.Context(), catalog.Changes{CreateSchemas: []string{other}, Swaps: []catalog.Swap{f.creating("u"), dropping(dropped)}})
	}
	err := commitWith(old)
	require.NotContains(f, f.schemas(), other)
	require.Equal(f, []string{"t"}, f.tables())
	if !f.abilities.Atomic {
		require.ErrorIs(f, err, fault.Unsupported)
		return
	}
	require.ErrorIs(f, err, catalog.ErrStale)
	require.NoError(f, commitWith(f.load("t")))
	require.Equal(f, []string{"u"}, f.tables())
	f.clear(other)
}

func check(f *fixture) {
	t := f.create("t")
	refusal := errors.New("refused by the check")
	for _, verdict := range []error{refusal, nil} {
		var shown *catalog.Table
		err := f.a.Commit(f.Context(), catalog.Changes{Swaps: []catalog.Swap{f.adding(t, "n")}, Check: func(ctx context.Context, state catalog.State) (err error) {
			shown, err = state.Load(ctx, t.Ident)
			return errors.Join(err, verdict)
		}})
		require.ErrorIs(f, err, verdict)
		require.True(f, catalog.SameVersion(t, shown), "it is shown the catalog before the commit")
		require.Equal(f, verdict != nil, catalog.SameVersion(t, f.load("t")))
	}
}

func cancelledCommit(f *fixture) {
	t := f.create("t")
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	err := f.a.Commit(ctx, catalog.Changes{Swaps: []catalog.Swap{f.adding(t, "n")}})
	require.ErrorIs(f, err, context.Canceled)
	require.NotErrorIs(f, err, fault.OutcomeUnknown)
	require.True(f, catalog.SameVersion(t, f.load("t")))
}
