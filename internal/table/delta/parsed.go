package delta

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// A checkpoint may have a file's statistics only as typed columns, under add.stats_parsed. This file turns those into the
// JSON that commits have. It does not go through Arrow, whose nanoseconds cannot hold the dates of Spark's INT96 timestamps.

// julianEpoch is 1970-01-01 as the Julian day by which INT96 counts.
const julianEpoch = 2440588

// statistic is a column under add.stats_parsed.
type statistic struct {
	path []string
	// next returns the value of the next row as it goes into JSON, or nil.
	next func() (any, error)
}

// fillStatistics gives statistics to the files that lack them. Entries has one for each row of the checkpoint.
func fillStatistics(ctx context.Context, stored *file.Reader, entries []entry) error {
	for i := range stored.NumRowGroups() {
		group := stored.RowGroup(i)
		if err := fillGroup(ctx, group, stored.MetaData().Schema, entries[:group.NumRows()]); err != nil {
			return fmt.Errorf("stats_parsed: %w", err)
		}
		entries = entries[group.NumRows():]
	}
	return nil
}

func fillGroup(ctx context.Context, group *file.RowGroupReader, columns *schema.Schema, entries []entry) error {
	lacks := func(e entry) bool { return e.Add != nil && e.Add.Stats == "" }
	for len(entries) > 0 && !lacks(entries[len(entries)-1]) {
		entries = entries[:len(entries)-1]
	}
	var statistics []statistic
	for i := 0; i < columns.NumColumns() && len(entries) > 0; i++ {
		path := columns.Column(i).ColumnPath()
		if len(path) < 3 || path[0] != "add" || path[1] != "stats_parsed" || columns.Column(i).MaxRepetitionLevel() > 0 {
			continue
		}
		reader, err := group.Column(i)
		if err != nil {
			return err
		}
		defer reader.Close()
		statistics = append(statistics, statistic{path[2:], statisticReader(reader)})
	}
	for _, e := range entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		stats := object{}
		for _, s := range statistics {
			if value, err := s.next(); err != nil {
				return err
			} else if value != nil {
				stats.set(s.path, value)
			}
		}
		if lacks(e) && len(stats) > 0 {
			text, err := json.Marshal(stats)
			if err != nil {
				return err
			}
			e.Add.Stats = string(text)
		}
	}
	return nil
}

func statisticReader(reader file.ColumnChunkReader) func() (any, error) {
	logical := reader.Descriptor().LogicalType()
	switch r := reader.(type) {
	case *file.BooleanColumnChunkReader:
		return rowByRow(r.ReadBatch, func(v bool) any { return v })
	case *file.Int32ColumnChunkReader:
		return rowByRow(r.ReadBatch, func(v int32) any { return integerStatistic(int64(v), logical) })
	case *file.Int64ColumnChunkReader:
		return rowByRow(r.ReadBatch, func(v int64) any { return integerStatistic(v, logical) })
	case *file.Int96ColumnChunkReader:
		return rowByRow(r.ReadBatch, func(v parquet.Int96) any {
			day := int64(binary.LittleEndian.Uint32(v[8:])) - julianEpoch
			return timeStatistic(time.Unix(day*secondsPerDay, int64(binary.LittleEndian.Uint64(v[:]))), time.RFC3339Nano)
		})
	case *file.Float32ColumnChunkReader:
		return rowByRow(r.ReadBatch, func(v float32) any { return number(strconv.FormatFloat(float64(v), 'g', -1, 64)) })
	case *file.Float64ColumnChunkReader:
		return rowByRow(r.ReadBatch, func(v float64) any { return number(strconv.FormatFloat(v, 'g', -1, 64)) })
	case *file.ByteArrayColumnChunkReader:
		return rowByRow(r.ReadBatch, func(v parquet.ByteArray) any { return bytesStatistic(v, logical) })
	case *file.FixedLenByteArrayColumnChunkReader:
		return rowByRow(r.ReadBatch, func(v parquet.FixedLenByteArray) any { return bytesStatistic(v, logical) })
	}
	return func() (any, error) { return nil, nil }
}

func rowByRow[T any](read func(int64, []T, []int16, []int16) (int64, int, error), convert func(T) any) func() (any, error) {
	var value [1]T
	var definition [1]int16
	return func() (any, error) {
		rows, present, err := read(1, value[:], definition[:], nil)
		if err == nil && rows == 0 {
			err = fault.Damaged.Errorf("a column has fewer rows than its row group")
		}
		if err != nil || present == 0 {
			return nil, err
		}
		return convert(value[0]), nil
	}
}

func integerStatistic(n int64, logical schema.LogicalType) any {
	switch t := logical.(type) {
	case schema.NoLogicalType, schema.IntLogicalType:
		return n
	case schema.DecimalLogicalType:
		return decimalStatistic(big.NewInt(n), t)
	case schema.DateLogicalType:
		return timeStatistic(time.Unix(n*secondsPerDay, 0), time.DateOnly)
	case schema.TimestampLogicalType:
		instant := time.UnixMicro(n)
		if unit := t.TimeUnit(); unit == schema.TimeUnitMillis {
			instant = time.UnixMilli(n)
		} else if unit == schema.TimeUnitNanos {
			instant = time.Unix(0, n)
		}
		if t.IsAdjustedToUTC() {
			return timeStatistic(instant, time.RFC3339Nano)
		}
		return timeStatistic(instant, "2006-01-02T15:04:05.999999999")
	}
	return nil
}

func timeStatistic(instant time.Time, layout string) any {
	if instant = instant.UTC(); instant.Year() < 1 || instant.Year() > 9999 {
		return nil
	}
	return instant.Format(layout)
}

func bytesStatistic(data []byte, logical schema.LogicalType) any {
	switch t := logical.(type) {
	case schema.StringLogicalType:
		if utf8.Valid(data) {
			return string(data)
		}
	case schema.DecimalLogicalType:
		if len(data) > 0 {
			return decimalStatistic(types.FromSigned(data), t)
		}
	}
	return nil
}

func decimalStatistic(unscaled *big.Int, t schema.DecimalLogicalType) any {
	return number(fmt.Sprintf("%de-%d", unscaled, t.Scale()))
}
