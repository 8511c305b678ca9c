package commit

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/catalog"
)

// purge deletes the files that any snapshot of a dropped table refers to. It goes by the metadata
// and stays within the table's location, for another table may share either directory or files.
func purge(t *catalog.Table) error {
	var locations []string
	var errs []error
	seen := map[string]bool{}
	for _, snapshot := range t.Metadata.Snapshots() {
		manifests, err := snapshot.Manifests(t.Store)
		errs = append(errs, err)
		for _, manifest := range manifests {
			if seen[manifest.FilePath()] {
				continue
			}
			seen[manifest.FilePath()] = true
			for entry, err := range manifest.Entries(t.Store, false) {
				if errs = append(errs, err); err != nil {
					break
				}
				locations = append(locations, entry.DataFile().FilePath())
			}
			locations = append(locations, manifest.FilePath())
		}
		locations = append(locations, snapshot.ManifestList)
	}
	for earlier := range t.Metadata.PreviousFiles() {
		locations = append(locations, earlier.MetadataFile)
	}
	for statistics := range t.Metadata.Statistics() {
		locations = append(locations, statistics.StatisticsPath)
	}
	home := strings.TrimSuffix(t.Metadata.Location(), "/") + "/"
	for _, location := range append(locations, t.Version) {
		if strings.HasPrefix(location, home) && !slices.Contains(strings.Split(location, "/"), "..") {
			if err := t.Store.Remove(location); !errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, err)
			}
		}
	}
	catalog.RemoveEmptyDirectories(t)
	return errors.Join(errs...)
}
