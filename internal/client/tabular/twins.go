package tabular

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/types"
)

// Twins are keys of JSON that differ only in case, and share a row: "T" and "t". Columns' names must differ by more, so all
// but one get a suffix. Keys that never share a row are spellings of one column.

func (e *evidence) addTwin(key string) {
	if e.twins == nil {
		e.twins = map[string]bool{}
	}
	e.twins[strings.Clone(key)] = true
}

var suffixed = regexp.MustCompile(`^(.+)_\d+$`)

// twinsInTable finds the names that an earlier load gave, so that "t" goes to t_1 also from a file that has no "T".
func twinsInTable(columns []types.Column) map[string]string {
	renamed, spelled := map[string]string{}, map[string]string{}
	for _, c := range columns {
		spelled[strings.ToLower(c.Name)] = c.Name
	}
	for _, c := range columns {
		if parts := suffixed.FindStringSubmatch(c.Name); parts != nil && renamed[parts[1]] == "" {
			if twin := spelled[strings.ToLower(parts[1])]; twin != "" && twin != parts[1] {
				renamed[parts[1]] = c.Name
			}
		}
	}
	return renamed
}

// renameTwins adds names for the twins that a survey has found, and reports whether there were any. The table's spelling
// keeps its name, or else the first in sorted order, so that the order of keys in a row does not matter.
func (f *Files) renameTwins(files []*textFile, renamed map[string]string) (added bool) {
	twins, taken, keepers := map[string]bool{}, map[string]bool{}, map[string]string{}
	for _, t := range files {
		maps.Copy(twins, t.found.twins)
		for key := range t.found.byName {
			taken[key] = true
		}
	}
	for _, c := range slices.Concat(f.options.Table, f.options.Likely) {
		taken[strings.ToLower(c.Name)] = true
		if twins[c.Name] {
			keepers[strings.ToLower(c.Name)] = c.Name
		}
	}
	for _, key := range slices.Sorted(maps.Keys(twins)) {
		if folded := strings.ToLower(key); keepers[folded] == "" || keepers[folded] == key {
			keepers[folded] = key
		} else if renamed[key] == "" {
			name := key
			for suffix := 1; taken[strings.ToLower(name)]; suffix++ {
				name = fmt.Sprint(key, "_", suffix)
			}
			renamed[key], taken[strings.ToLower(name)], added = name, true, true
		}
	}
	return added
}

func (f *Files) noteTwins(t *textFile) {
	for _, key := range slices.Sorted(maps.Keys(t.renamed)) {
		if e := t.found.byName[strings.ToLower(t.renamed[key])]; e != nil && t.layout == nil {
			f.note("the key %q differs from another only in case, and is column %s", key, t.renamed[key])
		}
	}
}
