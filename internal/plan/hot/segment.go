package hot

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/duckdb"
	"github.com/flightlake/flightlake/scanplan"
)

// A segment's file is named PREFIX-RANDOM.SUFFIX, and holds a payload, its contents as a gob, the length of that in
// 8 bytes, and the CRC-32C of all before it. A file with another suffix is of another version.
var suffixes = [kinds]string{rowCopy: "rows-1-" + duckdb.Version, keyIndex: "keys-1"}

const trailerBytes = 8 + 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// contents say what a segment covers.
type contents struct {
	Name    Name
	Mapping string
	Lineage bool
	// Fields are in the order of the payload's columns, or of the key's parts.
	Fields []storedField
	Files  []storedFile
	// Pages are those of an index.
	Pages []page
}

type storedField struct {
	ID   int
	Type string
}

func storedFieldOf(field iceberg.NestedField) storedField {
	return storedField{field.ID, field.Type.String()} // That has the ids and names of nested fields too.
}

// fileID tells a data file from another that has taken its path, or from itself before it had row ids.
type fileID struct {
	Path                              string
	Bytes, Rows, Sequence, FirstRowID int64
}

func idOf(file *scanplan.File) fileID {
	id := fileID{file.Path, file.Bytes, file.Rows, file.SequenceNumber, -1}
	if file.FirstRowID != nil {
		id.FirstRowID = *file.FirstRowID
	}
	return id
}

type storedFile struct {
	ID fileID
	// First is the number that the segment gives to the file's first row. It is a multiple of 8, so that a mask for
	// the segment is made of the masks for its files.
	First int64
	Width int64
}

// end returns the number of the next file's first row.
func (f storedFile) end() int64 { return f.First + (f.ID.Rows+7)&^7 }

// segment is one file in the cache's directory.
type segment struct {
	kind         kind
	prefix, path string
	bytes        int64
	modified     time.Time
	// lastUsed is in Unix nanoseconds. References counts the statements that use it, and the cache's own list.
	lastUsed, references atomic.Int64

	// The rest may be read once ready is set.
	loading sync.Mutex
	ready   atomic.Bool
	contents
	numbers map[string]int // Of the files, by path.
	// database is what DuckDB knows a copy by, and file is an open index.
	database string
	file     *os.File
	// fitting is the last schema found to fit.
	fitting atomic.Pointer[iceberg.Schema]
}

func findSegment(path string) (*segment, error) {
	stem, suffix, _ := strings.Cut(filepath.Base(path), ".")
	prefix, _, _ := strings.Cut(stem, "-")
	k := slices.Index(suffixes[:], suffix)
	info, err := os.Stat(path)
	if err != nil || k < 0 {
		return nil, errors.New("not a segment")
	}
	s := &segment{kind: kind(k), prefix: prefix, path: path, bytes: info.Size(), modified: info.ModTime()}
	s.lastUsed.Store(info.ModTime().UnixNano())
	s.references.Store(1)
	return s, nil
}

func (s *segment) isUnchanged() bool {
	info, err := os.Stat(s.path)
	return err == nil && info.Size() == s.bytes && info.ModTime().Equal(s.modified)
}

// seal ends a payload's file with its contents and checksum. Nothing is synced, since the checksum shows a lost write.
func seal(ctx context.Context, path string, described contents) (err error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(described); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Write(binary.LittleEndian.AppendUint64(encoded.Bytes(), uint64(encoded.Len()))); err != nil {
		return err
	}
	sum, err := checksum(ctx, io.NewSectionReader(file, 0, 1<<62))
	if err == nil {
		_, err = file.Write(binary.LittleEndian.AppendUint32(nil, sum))
	}
	return err
}

func checksum(ctx context.Context, from io.Reader) (sum uint32, _ error) {
	for buffer := make([]byte, 256<<10); ctx.Err() == nil; {
		n, err := from.Read(buffer)
		sum = crc32.Update(sum, castagnoli, buffer[:n])
		if err == io.EOF {
			return sum, nil
		} else if err != nil {
			return 0, err
		}
	}
	return 0, ctx.Err()
}

// readContents does not compare the checksum, which it returns.
func readContents(file *os.File, size int64) (described contents, sum uint32, err error) {
	var trailer [trailerBytes]byte
	if _, err := file.ReadAt(trailer[:], size-trailerBytes); err != nil {
		return described, 0, err
	}
	length := int64(binary.LittleEndian.Uint64(trailer[:]))
	if length < 0 || length > size-trailerBytes {
		return described, 0, errors.New("its end is damaged")
	}
	err = gob.NewDecoder(io.NewSectionReader(file, size-trailerBytes-length, length)).Decode(&described)
	return described, binary.LittleEndian.Uint32(trailer[8:]), err
}

// load makes a segment ready, or else discards it. The caller has a reference.
func (c *Cache) load(ctx context.Context, s *segment) bool {
	s.loading.Lock()
	defer s.loading.Unlock()
	if s.ready.Load() {
		return true
	}
	err := c.open(ctx, s)
	if err != nil && ctx.Err() == nil {
		c.Logger.Warn("a file of the hot cache cannot be used, and is deleted", "path", s.path, "error", err)
		c.discard(s)
	}
	s.ready.Store(err == nil)
	return err == nil
}

func (c *Cache) open(ctx context.Context, s *segment) (err error) {
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer func() {
		if s.file == nil {
			_ = file.Close() // It was only read.
		}
	}()
	var stated uint32
	if s.contents, stated, err = readContents(file, s.bytes); err != nil {
		return err
	}
	if sum, err := checksum(ctx, io.NewSectionReader(file, 0, s.bytes-4)); err != nil {
		return err
	} else if sum != stated {
		return errors.New("it does not match its checksum")
	}
	s.numbers = make(map[string]int, len(s.Files))
	for i, stored := range s.Files {
		s.numbers[stored.ID.Path] = i
	}
	if s.kind == keyIndex {
		s.file = file
		return nil
	}
	c.mu.Lock()
	c.attached++
	database := quote.Name("$hot" + strconv.Itoa(c.attached))
	c.mu.Unlock()
	if err = c.DB.Exec(fmt.Sprintf("ATTACH %s AS %s (TYPE duckdb, READ_ONLY)", quote.Text(s.path), database)); err == nil {
		s.database = database
	}
	return err
}

// release drops a reference. The last one closes the segment.
func (c *Cache) release(s *segment) {
	if s.references.Add(-1) > 0 {
		return
	}
	if s.file != nil {
		_ = s.file.Close() // It was only read.
	}
	if s.database == "" {
		return
	}
	if err := c.DB.Exec("DETACH " + s.database); err != nil {
		c.Logger.Warn("a deleted file of the hot cache stays open", "error", err)
	}
}

// fits reports whether the segment has a table's fields as they are now to be read.
func (s *segment) fits(t *Table) bool {
	switch {
	case s.Mapping != t.Mapping:
		return false
	case s.kind == keyIndex:
		return slices.EqualFunc(s.Fields, t.keyFields(), func(stored storedField, field iceberg.NestedField) bool { return stored == storedFieldOf(field) })
	case t.Lineage && !s.Lineage:
		return false
	case s.fitting.Load() == t.Schema:
		return true
	}
	for _, field := range t.Schema.Fields() {
		if !slices.Contains(s.Fields, storedFieldOf(field)) {
			return false
		}
	}
	s.fitting.Store(t.Schema)
	return true
}

// numberOf returns a file's place among those of the segment, or -1.
func (s *segment) numberOf(file *scanplan.File) int {
	if i, ok := s.numbers[file.Path]; ok && s.Files[i].ID == idOf(file) {
		return i
	}
	return -1
}
