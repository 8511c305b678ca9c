package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/xhit/go-str2duration/v2"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/process"
)

// size is a number of bytes, written like 512MiB or 2GB.
type size int64

func (s *size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > math.MaxInt64 {
		return fmt.Errorf("%q is not a size, such as 512MiB or 2GB", text)
	}
	*s = size(bytes)
	return nil
}

// String is exact, so that it can be read back.
func (s size) String() string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if bytes := size(1) << (30 - 10*i); s > 0 && s%bytes == 0 {
			return fmt.Sprint(int64(s/bytes), unit)
		}
	}
	return strconv.FormatInt(int64(s), 10)
}

// memory is a size, or a percentage of the machine's memory.
type memory size

// minMemory is what DuckDB needs to write a file of a few columns. Less is surely a missing unit.
const minMemory = 32 << 20

func (m memory) String() string { return size(m).String() }

func (m *memory) UnmarshalText(text []byte) error {
	if digits, relative := strings.CutSuffix(string(text), "%"); relative {
		percent, err := strconv.ParseFloat(digits, 64)
		if err != nil || !(0 < percent && percent <= 100) {
			return fmt.Errorf("%q is not a percentage above 0 and up to 100", text)
		}
		*m = memory(float64(process.Memory())*percent/100) &^ (1<<20 - 1)
	} else if err := (*size)(m).UnmarshalText(text); err != nil {
		return err
	}
	if *m < minMemory {
		return fmt.Errorf("%q is less than the minimum of %s", text, humanize.IBytes(minMemory))
	}
	return nil
}

// retention is a time that may also be in days or weeks, or the word forever.
type retention time.Duration

func (r *retention) UnmarshalText(text []byte) error {
	if strings.EqualFold(string(text), "forever") {
		*r = retention(engine.Forever)
		return nil
	}
	parsed, err := str2duration.ParseDuration(string(text))
	if err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a time, such as 36h or 30d, or forever", text)
	}
	*r = retention(max(parsed, time.Nanosecond)) // To the engine, zero means the default.
	return nil
}

func (r retention) String() string {
	if time.Duration(r) == engine.Forever {
		return "forever"
	}
	return str2duration.String(time.Duration(r))
}
