package delta

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Latest asks for a table's newest version.
const Latest = -1

const (
	lastCheckpointName = "_last_checkpoint"
	// versionsPerBlock is how many versions share all but the last three digits of their names.
	versionsPerBlock = 1000
)

var logFile = regexp.MustCompile(`^(\d{20})\.(?:(json)|checkpoint\.(?:parquet|\d{10}\.(\d{10})\.parquet|[0-9a-fA-F-]{36}\.(?:json|parquet)))$`)

func commitName(version int64) string { return fmt.Sprintf("%020d.json", version) }

// listing is what some of a log's file names say.
type listing struct {
	commits map[int64]bool
	// checkpoints has the files of one whole checkpoint, for each version that has any.
	checkpoints map[int64][]string
	// latest is negative if there is no table.
	latest int64
}

func newListing() *listing {
	return &listing{commits: map[int64]bool{}, checkpoints: map[int64][]string{}, latest: -1}
}

func (l *listing) add(names []string) {
	parts := map[string][]string{}
	for _, name := range names {
		match := logFile.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		version, err := strconv.ParseInt(match[1], 10, 64)
		key := match[1] + match[3]
		switch {
		case err != nil:
			continue
		case match[2] != "":
			l.commits[version] = true
		case match[3] == "":
			l.checkpoints[version] = []string{name}
		default: // A writer may have stopped before its last part.
			if parts[key] = append(parts[key], name); fmt.Sprintf("%010d", len(parts[key])) != match[3] {
				continue
			}
			l.checkpoints[version] = parts[key]
		}
		l.latest = max(l.latest, version)
	}
}

// list finds the files that a version needs. Where _last_checkpoint names a checkpoint that will
// do, it skips the blocks before that, since a long log takes an object store many requests to list.
func (t Table) list(ctx context.Context, version int64) (*listing, error) {
	store := t.Store.Until(ctx)
	if err := t.Permit(t.logDir()); err != nil {
		return nil, err
	}
	hint, _ := t.read(ctx, t.inLog(lastCheckpointName)) // Without it the whole log is listed.
	if last := gjson.GetBytes(hint, "version").Int(); last >= versionsPerBlock && (version == Latest || version >= last) {
		l := newListing()
		for block := last / versionsPerBlock; block == last/versionsPerBlock || l.latest == block*versionsPerBlock-1; block++ {
			names, err := store.Names(t.logDir(), fmt.Sprintf("%017d", block))
			if err != nil {
				return nil, err
			}
			l.add(names)
		}
		if l.checkpoints[last] != nil {
			return l, nil
		}
	}
	l := newListing()
	names, err := store.Names(t.logDir(), "0")
	l.add(names)
	return l, err
}

// segment is the files whose actions, in order, give a version.
type segment struct {
	version int64
	// checkpointed is the checkpoint's version, or -1.
	checkpointed int64
	names        []string
}

func (l *listing) segment(version int64) (segment, error) {
	if version > l.latest {
		return segment{}, fault.NotFound.Errorf("it has no version %d; the latest is %d", version, l.latest)
	} else if version == Latest {
		version = l.latest
	}
	s := segment{version: version, checkpointed: -1}
	checkpoints := slices.Sorted(maps.Keys(l.checkpoints))
	for _, v := range checkpoints {
		if v <= version {
			s.checkpointed, s.names = v, slices.Clone(l.checkpoints[v])
		}
	}
	for v := s.checkpointed + 1; v <= version; v++ {
		if later := slices.IndexFunc(checkpoints, func(c int64) bool { return c > version }); !l.commits[v] && later >= 0 {
			return s, fault.NotFound.Errorf("its log no longer has version %d; the next that can be read is %d", version, checkpoints[later])
		} else if !l.commits[v] {
			return s, fmt.Errorf("its log is damaged: %s is missing", commitName(v))
		}
		s.names = append(s.names, commitName(v))
	}
	return s, nil
}
