package footer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
)

// ErrColumnsDiffer says that row groups cannot be in one file, because they store a column in different ways.
var ErrColumnsDiffer = errors.New("the row groups' columns differ")

// Local is a file on the local disk, with its footer.
type Local struct {
	Path string
	*Footer
}

// SplicedGroup is a row group of a new file.
type SplicedGroup struct {
	// Base, unless nil, has the group at Index.
	Base  *Local
	Index int
	// Donor, unless nil, has a single row group, whose columns take the place of those with the same field ids.
	Donor *Local
}

// GroupRows returns the number of rows in each row group.
func (f *Footer) GroupRows() []int64 {
	rows := make([]int64, len(f.meta.RowGroups))
	for i, group := range f.meta.RowGroups {
		rows[i] = group.NumRows
	}
	return rows
}

// Codec returns the name of the first chunk's compression, in lower case.
func (f *Footer) Codec() string {
	if len(f.meta.RowGroups) == 0 {
		return ""
	}
	return strings.ToLower(f.meta.RowGroups[0].Columns[0].MetaData.Codec.String())
}

// IsRequired reports whether the file has a top-level column that is stored without a mark for NULL.
func (f *Footer) IsRequired(id int) bool {
	c, found := f.findColumn(id)
	return found && parquet.Repetition(f.meta.FileMetaData.Schema[c.firstElement].GetRepetitionType()) == parquet.Repetitions.Required
}

// ColumnBytes returns the compressed size of a top-level column in a row group.
func (f *Footer) ColumnBytes(group, id int) (bytes int64) {
	c, _ := f.findColumn(id)
	for _, chunk := range f.meta.RowGroups[group].Columns[c.firstLeaf : c.firstLeaf+c.leaves] {
		bytes += chunk.MetaData.TotalCompressedSize
	}
	return bytes
}

// storedColumn is where a top-level column is among the elements of the schema, and among the leaves.
type storedColumn struct{ firstElement, elements, firstLeaf, leaves int }

func (f *Footer) findColumn(id int) (_ storedColumn, found bool) {
	elements := f.meta.FileMetaData.Schema
	for c := (storedColumn{firstElement: 1}); c.firstElement < len(elements); {
		for open := 1; open > 0; open-- {
			children := int(elements[c.firstElement+c.elements].GetNumChildren())
			open, c.elements = open+children, c.elements+1
			if children == 0 {
				c.leaves++
			}
		}
		if int(elements[c.firstElement].GetFieldID()) == id {
			return c, true
		}
		c = storedColumn{firstElement: c.firstElement + c.elements, firstLeaf: c.firstLeaf + c.leaves}
	}
	return storedColumn{}, false
}

// chunkSource is a column in a row group of some file.
type chunkSource struct {
	file  *Local
	group int
	storedColumn
}

func (g SplicedGroup) source(id int) (chunkSource, bool) {
	if g.Donor != nil {
		if c, found := g.Donor.findColumn(id); found {
			return chunkSource{g.Donor, 0, c}, true
		}
	}
	if g.Base == nil {
		return chunkSource{}, false
	}
	c, found := g.Base.findColumn(id)
	return chunkSource{g.Base, g.Index, c}, found
}

func (s chunkSource) isStoredLike(other chunkSource) bool {
	own, theirs := s.file.meta.FileMetaData.Schema[s.firstElement:], other.file.meta.FileMetaData.Schema[other.firstElement:]
	for i := range s.elements {
		if s.elements != other.elements || !own[i].Equals(theirs[i]) {
			return false
		}
	}
	return true
}

// Splice writes a file with the top-level columns of some ids, by copying pages and bloom filters as they are. A chunk
// keeps its statistics and its checksum, and loses its page index. The new footer is not sealed. No row group of a
// file can be used twice, and the files' footers are of no use afterwards.
func Splice(path string, ids []int, groups []SplicedGroup) (err error) {
	sources := make([][]chunkSource, len(groups))
	for g, group := range groups {
		for i, id := range ids {
			source, found := group.source(id)
			sources[g] = append(sources[g], source)
			if !found || !source.isStoredLike(sources[0][i]) || source.rows() != sources[g][0].rows() {
				return ErrColumnsDiffer
			}
		}
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	s := splicer{chunkWriter: chunkWriter{Writer: bufio.NewWriter(file), offset: int64(len(magic))}, opened: map[*Local]*os.File{}}
	defer func() {
		for _, opened := range s.opened {
			_ = opened.Close() // It was only read.
		}
		err = errors.Join(err, file.Close())
	}()
	return s.write(sources)
}

func (s chunkSource) rows() int64 { return s.file.meta.RowGroups[s.group].NumRows }

type splicer struct {
	chunkWriter
	opened map[*Local]*os.File
}

func (s *splicer) open(l *Local) (_ *os.File, err error) {
	if s.opened[l] == nil {
		s.opened[l], err = os.Open(l.Path)
	}
	return s.opened[l], err
}

func (s *splicer) write(sources [][]chunkSource) error {
	// The types of a footer's parts are internal to their library, so the new ones start as copies.
	template := sources[0][0].file.meta
	described, root := *template.FileMetaData, *template.FileMetaData.Schema[0]
	root.NumChildren = new(int32(len(sources[0])))
	described.Schema = append(described.Schema[:0:0], &root)
	described.RowGroups, described.ColumnOrders, described.NumRows = nil, nil, 0
	for _, c := range sources[0] {
		described.Schema = append(described.Schema, c.file.meta.FileMetaData.Schema[c.firstElement:c.firstElement+c.elements]...)
		if orders := c.file.meta.ColumnOrders; len(orders) >= c.firstLeaf+c.leaves {
			described.ColumnOrders = append(described.ColumnOrders, orders[c.firstLeaf:c.firstLeaf+c.leaves]...)
		}
	}
	_, _ = s.WriteString(magic) // Flush returns the first error.
	for _, columns := range sources {
		group, start := *columns[0].file.meta.RowGroups[columns[0].group], s.offset
		group.Columns, group.TotalByteSize, group.Ordinal, group.SortingColumns = nil, 0, nil, nil
		if err := s.eachChunk(columns, func(c chunkSource, from *os.File, leaf int) error {
			chunk := c.file.meta.RowGroups[c.group].Columns[leaf]
			group.Columns, group.TotalByteSize = append(group.Columns, chunk), group.TotalByteSize+chunk.MetaData.TotalUncompressedSize
			return s.copyChunk(c.file.Footer, from, c.group, leaf)
		}); err != nil {
			return err
		}
		group.FileOffset, group.TotalCompressedSize = &start, new(s.offset-start)
		described.RowGroups, described.NumRows = append(described.RowGroups, &group), described.NumRows+group.NumRows
	}
	if err := s.eachChunk(slices.Concat(sources...), func(c chunkSource, from *os.File, leaf int) error {
		return s.copyBloomFilter(c.file.Footer, from, c.group, leaf)
	}); err != nil {
		return err
	}
	template.FileMetaData = &described
	length, err := template.WriteTo(s, nil)
	_, _ = s.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(length)), magic...))
	return errors.Join(err, s.Flush())
}

func (s *splicer) eachChunk(columns []chunkSource, visit func(c chunkSource, from *os.File, leaf int) error) error {
	for _, c := range columns {
		from, err := s.open(c.file)
		for leaf := c.firstLeaf; leaf < c.firstLeaf+c.leaves && err == nil; leaf++ {
			err = visit(c, from, leaf)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
