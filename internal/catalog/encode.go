package catalog

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/tidwall/gjson"

	"github.com/flightlake/flightlake/internal/base/types"
)

// UpkeepProperty says how much flightlake does for a table in the background.
const UpkeepProperty = "flightlake.upkeep"

// HasUpkeep reports whether a table asks at least to be compacted.
func HasUpkeep(t *Table) bool {
	level := strings.ToLower(t.Properties()[UpkeepProperty])
	return level == "compact" || level == "full"
}

const (
	codecProperty = "write.metadata.compression-codec"
	// compressFrom is the size from which the metadata of a table with upkeep is compressed, unless it names a codec.
	// Every commit writes the whole file, and dozens of them stay.
	compressFrom = 256 << 10
)

// Encode returns the JSON of the metadata of a table or view.
func Encode(t *Table) ([]byte, error) {
	doc, err := encode(t)
	return doc.join(), err
}

func encode(t *Table) (document, error) {
	if shared, ok := t.Metadata.(*sharedHistory); ok {
		return shared.encode(types.Expose)
	}
	var metadata any = t.Metadata
	if t.View != nil {
		metadata = t.View
	}
	data, err := marshal(metadata)
	return document{newPiece(types.Expose(data))}, err
}

func marshal(value any) ([]byte, error) {
	if own, ok := value.(json.Marshaler); ok { // json.Marshal would scan all of its output once more.
		return own.MarshalJSON()
	}
	return json.Marshal(value)
}

// MarshalJSON implements json.Marshaler.
func (m *sharedHistory) MarshalJSON() ([]byte, error) {
	doc, err := m.encode(func(data []byte) []byte { return data })
	return doc.join(), err
}

// encode has iceberg-go write all but the history, passes that through edit, and appends the history.
func (m *sharedHistory) encode(edit func([]byte) []byte) (document, error) {
	rest, err := marshal(m.Metadata)
	if err != nil {
		return nil, err
	}
	var members []string
	for name, value := range gjson.ParseBytes(rest).ForEach {
		if name.Str != "snapshots" && name.Str != "snapshot-log" {
			members = append(members, name.Raw+":"+value.Raw)
		}
	}
	doc := document{newPiece(edit([]byte("{" + strings.Join(members, ","))))}
	if doc, err = m.snapshots.appendMember(doc, "snapshots"); err != nil {
		return nil, err
	}
	if doc, err = m.log.appendMember(doc, "snapshot-log"); err != nil {
		return nil, err
	}
	return append(doc, newPiece([]byte("}"))), nil
}

// wantsGzip reports whether a table's metadata, of so many bytes, is stored compressed.
func wantsGzip(t *Table, size int) bool {
	if t.View != nil {
		return false
	}
	properties := t.Properties()
	if codec, stated := properties[codecProperty]; stated {
		return strings.EqualFold(codec, "gzip")
	}
	return size >= compressFrom && properties[UpkeepProperty] != ""
}

// document is a text in pieces, most of which the next version of it will have too.
type document []*piece

type piece struct {
	text []byte
	// deflated is the text as DEFLATE blocks that refer to nothing before them and end on a byte, so that such
	// blocks of other pieces can follow.
	deflated func() []byte
}

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // The only error is for an unknown level.
	return w
}}

func newPiece(text []byte) *piece {
	return &piece{text, sync.OnceValue(func() []byte {
		var out bytes.Buffer
		w := deflaters.Get().(*flate.Writer)
		defer deflaters.Put(w)
		w.Reset(&out)
		_, _ = w.Write(text) // Writing to memory cannot fail.
		_ = w.Flush()
		return out.Bytes()
	})}
}

func (d document) size() (size int) {
	for _, p := range d {
		size += len(p.text)
	}
	return size
}

func (d document) join() []byte {
	text := make([]byte, 0, d.size())
	for _, p := range d {
		text = append(text, p.text...)
	}
	return text
}

// gzip returns the text as one gzip member (RFC 1952). A member for each piece would be simpler, but Java's reader can
// stop after the first when it reads from a network.
func (d document) gzip() []byte {
	const header, lastBlock = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff", "\x01\x00\x00\xff\xff"
	parts, checksum := [][]byte{[]byte(header)}, uint32(0)
	for _, p := range d {
		parts = append(parts, p.deflated())
		checksum = crc32.Update(checksum, crc32.IEEETable, p.text)
	}
	trailer := binary.LittleEndian.AppendUint32([]byte(lastBlock), checksum)
	trailer = binary.LittleEndian.AppendUint32(trailer, uint32(d.size()))
	return bytes.Join(append(parts, trailer), nil)
}
