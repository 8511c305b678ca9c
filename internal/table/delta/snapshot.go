package delta

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/cache"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/parallel"
)

const cacheBytes = 128 << 20

// ErrNoTable is in the error for a location without a log.
var ErrNoTable = fault.NotFound.Errorf("there is no such table, as its _delta_log is missing or empty")

// Snapshot is one version of a table.
type Snapshot struct {
	Table Table
	*state
}

// state is shared, and never changed once it is replayed.
type state struct {
	*Definition
	// Version is -1 before the first commit.
	Version int64
	// Files are the live ones, the oldest first.
	Files []*File

	// digest is of the version's commit, by which to tell this table from a later one in its place.
	digest       string
	checkpointed int64
	live         map[fileKey]*File
	tombstones   map[fileKey]*remove
	txns         map[string]*txn
	domains      map[string]*domain
}

// File is a data file of a snapshot.
type File struct {
	Add
	Location string
}

// fileKey tells apart the entries of one data file under different deletion vectors.
type fileKey struct{ location, vector string }

func (f *File) key() fileKey { return fileKey{f.Location, f.DeletionVector.id()} }

// Cache keeps replayed logs.
type Cache struct{ states *cache.LRU[*state] }

// NewCache returns an empty cache.
func NewCache() *Cache { return &Cache{cache.NewLRU[*state](cache.Limits{MaxBytes: cacheBytes})} }

// Empty returns the snapshot on which a new table's first commit builds.
func (t Table) Empty(d *Definition) *Snapshot {
	return &Snapshot{t, &state{Definition: d, Version: -1, checkpointed: -1}}
}

// Open reads a version of the table, or the Latest.
func (t Table) Open(ctx context.Context, version int64) (*Snapshot, error) {
	l, err := t.list(ctx, version)
	if err != nil {
		return nil, err
	}
	if l.latest < 0 {
		return nil, ErrNoTable
	}
	files, err := l.segment(version)
	if err != nil { // A listing can miss a commit that is made while it runs, and show the next.
		if l, err = t.list(ctx, version); err == nil {
			files, err = l.segment(version)
		}
	}
	if err != nil {
		return nil, err
	}
	digest, err := t.digest(ctx, files.version)
	if err != nil {
		return nil, err
	}
	load := func() (*state, int64, error) {
		s, err := t.replay(ctx, files)
		if err != nil {
			return nil, 0, err
		}
		s.digest = digest
		return s, s.bytes(), nil
	}
	var s *state
	if t.Cache == nil || digest == "" {
		s, _, err = load()
	} else {
		s, err = t.Cache.states.Load(ctx, fmt.Sprintln(t.Location, files.version, files.checkpointed, digest), load)
	}
	if err != nil {
		return nil, err
	}
	return &Snapshot{t, s}, nil
}

// digest returns "" if the log has no commit for the version.
func (t Table) digest(ctx context.Context, version int64) (string, error) {
	data, err := t.read(ctx, t.inLog(commitName(version)))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return fmt.Sprintf("%x", sha256.Sum256(data)), err
}

func (t Table) replay(ctx context.Context, files segment) (*state, error) {
	s := &state{
		Version: files.version, checkpointed: files.checkpointed,
		live: map[fileKey]*File{}, tombstones: map[fileKey]*remove{}, txns: map[string]*txn{}, domains: map[string]*domain{},
	}
	var protocol *Protocol
	var metadata *Metadata
	for names := range slices.Chunk(files.names, parallel.Requests) {
		read := make([][]entry, len(names))
		if err := parallel.Within(ctx, parallel.Requests, names, func(ctx context.Context, i int, name string) (err error) {
			read[i], err = t.readEntries(ctx, name)
			return err
		}); err != nil {
			return nil, err
		}
		for _, e := range slices.Concat(read...) {
			protocol, metadata = cmp.Or(e.Protocol, protocol), cmp.Or(e.Metadata, metadata)
			if err := s.apply(t, e.action); err != nil {
				return nil, err
			}
		}
	}
	if protocol == nil || metadata == nil {
		return nil, errors.New("its log is damaged: it has no protocol or no metadata")
	}
	s.Files = slices.SortedFunc(maps.Values(s.live), func(a, b *File) int {
		return cmp.Or(cmp.Compare(a.ModificationTime, b.ModificationTime), cmp.Compare(a.Path, b.Path))
	})
	var err error
	s.Definition, err = newDefinition(*protocol, *metadata)
	return s, err
}

func (s *state) apply(t Table, a action) error {
	switch {
	case a.Add != nil:
		file, err := t.file(*a.Add)
		s.live[file.key()] = file
		delete(s.tombstones, file.key())
		return err
	case a.Remove != nil:
		file, err := t.file(Add{Path: a.Remove.Path, DeletionVector: a.Remove.DeletionVector})
		s.tombstones[file.key()] = a.Remove
		delete(s.live, file.key())
		return err
	case a.Txn != nil:
		s.txns[a.Txn.AppID] = a.Txn
	case a.Domain != nil && a.Domain.Removed:
		delete(s.domains, a.Domain.Domain)
	case a.Domain != nil:
		s.domains[a.Domain.Domain] = a.Domain
	}
	return nil
}

func (t Table) file(add Add) (*File, error) {
	location, err := locate(t.Location, add.Path)
	return &File{add, location}, err
}

// readEntries reads a commit, or a checkpoint with its sidecars.
func (t Table) readEntries(ctx context.Context, name string) ([]entry, error) {
	entries, err := t.decode(ctx, t.inLog(name))
	for _, e := range entries {
		if e.Sidecar == nil {
			continue
		}
		location, err := locate(t.inLog("_sidecars"), e.Sidecar.Path)
		if err != nil {
			return nil, err
		}
		more, err := t.decode(ctx, location)
		if err != nil {
			return nil, err
		}
		entries = append(entries, more...)
	}
	return entries, err
}

func (t Table) decode(ctx context.Context, location string) (entries []entry, err error) {
	data, err := t.read(ctx, location)
	if err != nil {
		return nil, err
	}
	if strings.HasSuffix(location, ".json") {
		entries, err = decodeEntries(data)
	} else {
		entries, err = decodeCheckpoint(ctx, data)
	}
	if err == nil && len(data) == 0 {
		err = errors.New("it is empty")
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", location, err)
	}
	return entries, nil
}

func (s *state) bytes() int64 {
	const perFile = 700
	total := perFile*(len(s.Files)+len(s.tombstones)) + 4*len(s.Metadata.SchemaString)
	for _, file := range s.Files {
		total += len(file.Stats)
	}
	return int64(total)
}
