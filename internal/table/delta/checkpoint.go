package delta

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/flightlake/flightlake/internal/base/fault"
)

const (
	defaultCheckpointInterval = 10
	defaultRetention          = 7 * 24 * time.Hour
	checkpointBatchRows       = 16 << 10
)

func decodeCheckpoint(ctx context.Context, data []byte) (entries []entry, err error) {
	defer fault.Recover(&err)
	stored, err := file.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer stored.Close()
	reader, err := pqarrow.NewFileReader(stored, pqarrow.ArrowReadProperties{BatchSize: checkpointBatchRows}, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	batches, err := reader.GetRecordReader(ctx, wantedLeaves(stored), nil)
	if err != nil {
		return nil, err
	}
	defer batches.Release()
	for batches.Next() {
		rows := array.RecordToStructArray(batches.RecordBatch())
		decode, batch := decoder(rows, reflect.TypeFor[entry]()), make([]entry, rows.Len())
		for i := range batch {
			decode(i, reflect.ValueOf(&batch[i]).Elem())
		}
		entries = append(entries, batch...)
		rows.Release()
	}
	if err := batches.Err(); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return entries, fillStatistics(ctx, stored, entries)
}

// wantedLeaves leaves out what no action has, such as the statistics' typed form, which is read only where they have no other.
func wantedLeaves(stored *file.Reader) (leaves []int) {
	wanted := map[[2]string]bool{}
	for _, kind := range members(reflect.TypeFor[entry]()) {
		for _, field := range members(kind.t.Elem()) {
			wanted[[2]string{kind.name, field.name}] = true
		}
	}
	schema := stored.MetaData().Schema
	for i := range schema.NumColumns() {
		if path := schema.Column(i).ColumnPath(); len(path) > 1 && wanted[[2]string(path)] {
			leaves = append(leaves, i)
		}
	}
	return leaves
}

func encodeCheckpoint(actions []action) (_ []byte, err error) {
	defer fault.Recover(&err)
	row := arrowType(reflect.TypeFor[action]()).(*arrow.StructType)
	schema := arrow.NewSchema(row.Fields(), nil)
	var out bytes.Buffer
	writer, err := pqarrow.NewFileWriter(schema, &out, parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Snappy)), pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	builder := array.NewStructBuilder(memory.DefaultAllocator, row)
	defer builder.Release()
	encode := encoder(builder, reflect.TypeFor[action](), false)
	for chunk := range slices.Chunk(actions, checkpointBatchRows) {
		for _, a := range chunk {
			encode(reflect.ValueOf(a))
		}
		rows := builder.NewStructArray()
		batch := array.RecordFromStructArray(rows, schema)
		err = errors.Join(err, writer.Write(batch))
		batch.Release()
		rows.Release()
	}
	err = errors.Join(err, writer.Close())
	return out.Bytes(), err
}

// wantsCheckpoint reports whether a checkpoint is due. It never is for a table that requires statistics in a form that
// we do not write.
func (s *Snapshot) wantsCheckpoint(version int64) bool {
	m := s.Metadata
	interval, err := strconv.ParseInt(m.Configuration["delta.checkpointInterval"], 10, 64)
	if err != nil || interval <= 0 {
		interval = defaultCheckpointInterval
	}
	return version-max(s.checkpointed, 0) >= interval && !m.enables("delta.checkpoint.writeStatsAsStruct") &&
		!strings.EqualFold(m.Configuration["delta.checkpoint.writeStatsAsJson"], "false")
}

// checkpoint writes a version as a classic checkpoint, and points _last_checkpoint at that.
func (t Table) checkpoint(ctx context.Context, version int64) error {
	s, err := t.Open(ctx, version)
	if err != nil || !s.wantsCheckpoint(version) { // Another writer has just made one.
		return err
	}
	actions := []action{{Protocol: &s.Protocol}, {Metadata: &s.Metadata}}
	for _, txn := range s.txns {
		actions = append(actions, action{Txn: txn})
	}
	for _, domain := range s.domains {
		actions = append(actions, action{Domain: domain})
	}
	for _, file := range s.Files {
		add := file.Add
		add.DataChange = false
		actions = append(actions, action{Add: &add})
	}
	retention, known := parseInterval(s.Metadata.Configuration["delta.deletedFileRetentionDuration"])
	for _, tombstone := range s.tombstones {
		if kept := *tombstone; !known || time.Since(time.UnixMilli(kept.DeletionTimestamp)) <= retention {
			kept.DataChange = false
			actions = append(actions, action{Remove: &kept})
		}
	}
	data, err := encodeCheckpoint(actions)
	if err != nil {
		return err
	}
	store := t.Store.Until(ctx)
	if err := store.Create(t.inLog(fmt.Sprintf("%020d.checkpoint.parquet", version)), data); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return store.Replace(t.inLog(lastCheckpointName),
		fmt.Appendf(nil, `{"version":%d,"size":%d,"sizeInBytes":%d,"numOfAddFiles":%d}`, version, len(actions), len(data), len(s.Files)))
}

// parseInterval reads a retention such as "interval 2 weeks".
func parseInterval(text string) (_ time.Duration, ok bool) {
	if text == "" {
		return defaultRetention, true
	}
	words := strings.Fields(strings.TrimPrefix(strings.ToLower(text), "interval"))
	if len(words) != 2 {
		return 0, false
	}
	count, err := strconv.ParseUint(words[0], 10, 13) // More weeks would overflow.
	unit, ok := map[string]time.Duration{
		"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour,
	}[strings.TrimSuffix(words[1], "s")]
	return time.Duration(count) * unit, ok && err == nil
}
