package ddl

import (
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/table/cleanup"
)

// The values of the property flightlake.upkeep.
const (
	UpkeepOff     = "off"
	UpkeepCompact = "compact"
	UpkeepFull    = "full"
)

// Iceberg's properties for the retention of snapshots.
const (
	MaxSnapshotAgeProperty = "history.expire.max-snapshot-age-ms"
	MinSnapshotsProperty   = "history.expire.min-snapshots-to-keep"
)

const (
	defaultMinSnapshots = "100"
	// previousVersions of the metadata file stay, half of Iceberg's default. Each has the whole history. They serve
	// readers in other processes that have just looked up the table.
	previousVersions = "50"
	// defaultMinimumProperty marks a table whose MinSnapshotsProperty is flightlake's choice, and not its owner's.
	defaultMinimumProperty = "flightlake.min-snapshots-is-default"
)

const (
	// DefaultRetention is for how long a new table keeps its snapshots, unless the server is told otherwise.
	DefaultRetention = 7 * 24 * time.Hour
	// Forever is the retention that lets no snapshot expire for its age.
	Forever = time.Duration(math.MaxInt64)
)

// Upkeep returns how much a table asks to have done in the background.
func Upkeep(properties iceberg.Properties) (string, error) {
	level := strings.ToLower(properties.Get(catalog.UpkeepProperty, UpkeepOff))
	if level != UpkeepOff && level != UpkeepCompact && level != UpkeepFull {
		return UpkeepOff, fault.Invalid.Errorf("table property %s: %q is not off, compact or full", catalog.UpkeepProperty, level)
	}
	return level, nil
}

// upkeepDefaults returns the properties by which a new table is looked after, where its definition states none.
func upkeepDefaults(retention time.Duration, stated map[string]string) iceberg.Properties {
	age := retention.Milliseconds()
	if retention == Forever {
		age = math.MaxInt64
	}
	defaults := iceberg.Properties{
		catalog.UpkeepProperty:               UpkeepFull,
		MaxSnapshotAgeProperty:               strconv.FormatInt(age, 10),
		cleanup.DeleteAfterCommitProperty:    "true",
		table.MetadataPreviousVersionsMaxKey: previousVersions,
	}
	if _, found := stated[MinSnapshotsProperty]; !found {
		maps.Copy(defaults, iceberg.Properties{MinSnapshotsProperty: defaultMinSnapshots, defaultMinimumProperty: "true"})
	}
	return defaults
}

// HasDefaultMinimum reports whether nobody has chosen how many snapshots a table keeps at least. That number then
// protects them from upkeep, but not from someone who names the time before which they are to go.
func HasDefaultMinimum(properties iceberg.Properties) bool {
	return properties[defaultMinimumProperty] == "true" && properties[MinSnapshotsProperty] == defaultMinSnapshots
}
