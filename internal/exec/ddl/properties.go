package ddl

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/flightlake/flightlake/internal/auth"
	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/catalog"
	"github.com/flightlake/flightlake/internal/exec/change"
	"github.com/flightlake/flightlake/internal/plan"
	"github.com/flightlake/flightlake/internal/sql/syntax"
	"github.com/flightlake/flightlake/internal/table/commit"
	"github.com/flightlake/flightlake/internal/table/constraint"
	"github.com/flightlake/flightlake/writer"
)

// checkProperties looks only at those that a statement names. Another engine may have left values that writes pass over.
func checkProperties(schema *iceberg.Schema, stated map[string]string) error {
	for key, value := range stated {
		switch {
		case key == "location" || key == "write.location-provider.impl":
			return fault.Denied.Errorf("the property %s is not allowed; to put a table's files elsewhere, set %s", key, catalog.DataPathProperty)
		case strings.HasPrefix(key, catalog.MaterializedPrefix):
			return errMaterializedProperty(key)
		case constraint.Owns(key):
			return errConstraintProperty(key)
		case key == catalog.EncryptionKeyProperty:
			return fault.Unsupported.Errorf("table property %s: encryption is not supported, so the files would be plaintext", key)
		case (strings.HasPrefix(key, "history.expire.") || key == commit.KeyAgeProperty || key == commit.LedgerAgeProperty) && !isCount(value):
			return fault.Invalid.Errorf("table property %s: %q is not a whole number", key, value)
		case strings.HasSuffix(key, ".enabled") && !strings.EqualFold(value, "true") && !strings.EqualFold(value, "false"):
			return fault.Invalid.Errorf("table property %s: %q is not true or false", key, value)
		case strings.HasSuffix(key, ".format.default") && !strings.EqualFold(value, "parquet"):
			return fault.Unsupported.Errorf("table property %s: only parquet is supported, not %q", key, value)
		}
	}
	if _, err := Upkeep(stated); err != nil {
		return err
	}
	if err := change.CheckProperties(stated); err != nil {
		return err
	}
	return writer.CheckProperties(schema, stated)
}

// PermitProperties leaves it to an admin to change when a table's history expires, or whether it is encrypted.
func PermitProperties(planner *plan.Planner, t *catalog.Table, change syntax.SetProperties) error {
	before, after := t.Properties(), t.Properties()
	maps.Copy(after, change.Set)
	for _, key := range change.Reset {
		delete(after, key)
	}
	for _, key := range slices.AppendSeq(slices.Clone(change.Reset), maps.Keys(change.Set)) {
		expires := strings.HasPrefix(key, "history.expire.") || key == "gc.enabled" || key == catalog.UpkeepProperty && strings.EqualFold(after[key], UpkeepFull)
		if err := planner.Permit(t.Ident.Schema, auth.Admin); err != nil && (expires || key == catalog.EncryptionKeyProperty) && before[key] != after[key] {
			return fmt.Errorf("table property %s: %w", key, err)
		}
	}
	return nil
}

func errMaterializedProperty(key string) error {
	return fault.Invalid.Errorf("the property %s is set only by CREATE MATERIALIZED VIEW and its refreshes", key)
}

func errConstraintProperty(key string) error {
	return fault.Invalid.Errorf("the property %s follows the table's columns and constraints; change those with ALTER TABLE", key)
}

func isCount(text string) bool {
	_, err := strconv.ParseUint(text, 10, 63)
	return err == nil
}

func setProperties(t *catalog.Table, action syntax.SetProperties) (updates []table.Update, err error) {
	set, all := maps.Clone(action.Set), t.Properties()
	if text, ok := set[table.PropertyFormatVersion]; ok {
		version, err := formatVersion(text, t.Metadata)
		if err != nil {
			return nil, err
		}
		updates = append(updates, table.NewUpgradeFormatVersionUpdate(version))
		delete(set, table.PropertyFormatVersion)
	}
	for _, key := range action.Reset {
		switch {
		case key == table.PropertyFormatVersion || key == table.DefaultNameMappingKey:
			return nil, fault.Invalid.Errorf("the property %s cannot be removed, since the table's files depend on it", key)
		case strings.HasPrefix(key, catalog.MaterializedPrefix):
			return nil, errMaterializedProperty(key)
		case constraint.Owns(key):
			return nil, errConstraintProperty(key)
		}
	}
	maps.Copy(all, set)
	reset := action.Reset
	if _, chosen := set[MinSnapshotsProperty]; (chosen || slices.Contains(reset, MinSnapshotsProperty)) && all[defaultMinimumProperty] != "" {
		reset = append(slices.Clip(reset), defaultMinimumProperty)
	}
	return append(updates, table.NewSetPropertiesUpdate(set), table.NewRemovePropertiesUpdate(reset)), checkProperties(t.Schema, set)
}
