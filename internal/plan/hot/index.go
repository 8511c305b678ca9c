package hot

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"slices"
	"sort"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/flightlake/flightlake/internal/base/types"
	"github.com/flightlake/flightlake/scanplan"
	"github.com/flightlake/flightlake/writer"
)

// The payload of an index is a sorted list of 64-bit entries, one for each row whose key has no NULL: the key's hash,
// then the row's number in the segment. Two keys may share a hash, so an index only tells where a key cannot be.
const (
	entryBytes = 8
	pageBytes  = 4096
	// rowBits hold a row's number, and the other 31 a hash.
	rowBits = 33
	// maxLookups bounds the keys that one scan looks up. More are likely to be in every file.
	maxLookups = 100_000
)

// page describes pageBytes of entries. It is checked at each reading, since a changed entry would hide a row.
type page struct{ FirstHash, Checksum uint32 }

// bucket gives Iceberg's own hash of a value, which both SQL and Go have.
var bucket = iceberg.BucketTransform{NumBuckets: math.MaxInt32}

// The hash of a key of several parts is built up as hash*partFactor + part, in 31 bits.
const partFactor = 1_000_003

// keyFields returns nil unless the table has a key of top-level columns that can be hashed.
func (t *Table) keyFields() (fields []iceberg.NestedField) {
	for _, id := range t.Keys {
		path := types.PathTo(t.Schema.Fields(), id)
		if len(path) != 1 {
			return nil
		}
		switch kind := types.Of(path[0].Type).Kind; {
		case kind.IsInteger(), slices.Contains([]types.Kind{types.Varchar, types.UUID, types.Blob, types.Decimal, types.Date, types.Timestamp, types.TimestampTZ}, kind):
			fields = append(fields, path[0])
		default:
			return nil
		}
	}
	return fields
}

func (p *payload) writeIndex(ctx context.Context) (err error) {
	fields, hash := p.version.fieldsFor(keyIndex), "CAST(0 AS BIGINT)"
	for _, field := range fields {
		part, err := writer.TransformSQL(bucket, types.Path{field})
		if err != nil {
			return err
		}
		hash = fmt.Sprintf("((%s * %d + %s) & %d)", hash, partFactor, part, math.MaxInt32)
	}
	if p.Files[len(p.Files)-1].end() >= 1<<rowBits {
		return errNoRoom
	}
	if _, err := p.exec(ctx, "CREATE TEMP TABLE entries (entry UBIGINT)"); err != nil {
		return err
	}
	if err := p.eachBatch(ctx, fields, func(b batch) (int64, error) {
		return p.exec(ctx, fmt.Sprintf("INSERT INTO entries SELECT CAST(%s AS UBIGINT) * %d + CAST(%s AS UBIGINT) FROM (%s)", hash, int64(1)<<rowBits, b.row, b.query))
	}); err != nil {
		return err
	}
	file, err := os.OpenFile(p.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	return p.writePages(ctx, bufio.NewWriterSize(file, 256<<10))
}

func (p *payload) writePages(ctx context.Context, out *bufio.Writer) error {
	rows, err := p.conn.Query(ctx, "FROM entries WHERE entry IS NOT NULL ORDER BY entry", nil)
	if err != nil {
		return err
	}
	defer rows.Release()
	data := make([]byte, 0, pageBytes)
	add := func(entry uint64) {
		data = binary.LittleEndian.AppendUint64(data, entry)
		if len(data) == pageBytes {
			p.Pages = append(p.Pages, page{uint32(binary.LittleEndian.Uint64(data) >> rowBits), crc32.Checksum(data, castagnoli)})
			_, _ = out.Write(data) // Flush reports the error.
			data = data[:0]
		}
	}
	for rows.Next() {
		for _, entry := range rows.RecordBatch().Column(0).(*array.Uint64).Uint64Values() {
			add(entry)
		}
	}
	for len(data) > 0 {
		add(math.MaxUint64) // No row has this number.
	}
	return errors.Join(rows.Err(), out.Flush())
}

// hashesOf returns, sorted, those of all the keys that a filter can want. Ok is false if it does not pin each part down.
func hashesOf(fields []iceberg.NestedField, filter scanplan.Filter) (hashes []uint32, ok bool) {
	hashes = []uint32{0}
	for _, field := range fields {
		values, pinned := filter.Values(field.ID)
		if !pinned || len(values)*len(hashes) > maxLookups {
			return nil, false
		}
		var longer []uint32
		for _, value := range values {
			part := bucket.Apply(iceberg.Optional[iceberg.Literal]{Val: value, Valid: true})
			if !part.Valid {
				return nil, false
			}
			for _, hash := range hashes {
				longer = append(longer, (hash*partFactor+uint32(part.Val.(iceberg.Int32Literal)))&math.MaxInt32)
			}
		}
		hashes = longer
	}
	slices.Sort(hashes)
	return slices.Compact(hashes), len(fields) > 0
}

// find returns, in order, the numbers of the rows that have one of some sorted hashes.
func (s *segment) find(hashes []uint32) (rows []int64, _ error) {
	data, loaded := make([]byte, pageBytes), -1
	entry := func(i int) uint64 { return binary.LittleEndian.Uint64(data[i*entryBytes:]) }
	for _, hash := range hashes {
		// Its entries may begin at the end of the last page that starts below it.
		start := max(sort.Search(len(s.Pages), func(i int) bool { return s.Pages[i].FirstHash >= hash })-1, 0)
		for n := start; n < len(s.Pages) && s.Pages[n].FirstHash <= hash; n++ {
			if n != loaded {
				if _, err := s.file.ReadAt(data, int64(n)*pageBytes); err != nil {
					return nil, err
				}
				if crc32.Checksum(data, castagnoli) != s.Pages[n].Checksum {
					return nil, errors.New("a page does not match its checksum")
				}
				loaded = n
			}
			const entries = pageBytes / entryBytes
			for i := sort.Search(entries, func(i int) bool { return entry(i)>>rowBits >= uint64(hash) }); i < entries && entry(i)>>rowBits == uint64(hash); i++ {
				rows = append(rows, int64(entry(i)&(1<<rowBits-1)))
			}
		}
	}
	slices.Sort(rows)
	return rows, nil
}

// Locate returns those of some files that may have a key which a filter wants. For each indexed one it also returns,
// by path, the positions of the only rows that may.
func (u *Use) Locate(ctx context.Context, t *Table, filter scanplan.Filter, files []scanplan.File) (kept []scanplan.File, only map[string][]int64) {
	if u == nil || t == nil || len(files) == 0 || t.Keys == nil {
		return files, nil
	}
	hashes, ok := hashesOf(t.keyFields(), filter)
	if !ok {
		return files, nil
	}
	segments := u.segmentsOf(ctx, t, keyIndex)
	only = map[string][]int64{}
	found := make([]map[int][]int64, len(segments)) // The positions, by the number of the file.
	for i, s := range segments {
		rows, err := s.find(hashes)
		if err != nil {
			u.cache.Logger.Warn("a file of the hot cache cannot be used, and is deleted", "path", s.path, "error", err)
			u.cache.discard(s)
			return files, nil
		}
		found[i] = s.positions(rows)
		s.lastUsed.Store(time.Now().UnixNano())
	}
	var missed []scanplan.File
	for f := range files {
		file, indexed := &files[f], false
		for i := 0; i < len(segments) && !indexed; i++ {
			number := segments[i].numberOf(file)
			indexed = number >= 0
			if positions := found[i][number]; positions != nil {
				kept, only[file.Path] = append(kept, *file), positions
			}
		}
		if !indexed {
			kept, missed = append(kept, *file), append(missed, *file)
		}
	}
	u.note(scanned{kind: keyIndex, hits: len(files) - len(missed)}, t)
	u.note(scanned{kind: keyIndex, files: missed}, t)
	return kept, only
}

// positions turns sorted numbers of rows into positions, by the number of the file.
func (s *segment) positions(rows []int64) map[int][]int64 {
	byFile := map[int][]int64{}
	for _, row := range rows {
		i := sort.Search(len(s.Files), func(i int) bool { return s.Files[i].end() > row })
		if i < len(s.Files) {
			byFile[i] = append(byFile[i], row-s.Files[i].First)
		}
	}
	return byFile
}
