package scanplan

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
)

// Diff compares two snapshots of a table. It returns, of each, the data files that the other lacks or has with other
// deletes. Unless the deletes differ, the manifests that the snapshots share are not read.
func (p *Planner) Diff(ctx context.Context, from, to Scan) (before, after []File, err error) {
	scans, lists := [2]Scan{from.withDefaults(), to.withDefaults()}, [2]*decoded{}
	mentions := map[string]int{}
	for i, scan := range scans {
		if lists[i], err = p.list(ctx, scan); err != nil {
			return nil, nil, err
		}
		for _, manifest := range lists[i].manifests {
			mentions[manifest.FilePath()]++
		}
	}
	isData := func(m iceberg.ManifestFile) bool { return m.ManifestContent() == iceberg.ManifestContentData }
	isShared := func(m iceberg.ManifestFile) bool { return mentions[m.FilePath()] == len(scans) }
	sameDeletes := !slices.ContainsFunc(slices.Concat(lists[0].manifests, lists[1].manifests), func(m iceberg.ManifestFile) bool {
		return !isData(m) && !isShared(m)
	})
	var plans [2]Plan
	for i, scan := range scans {
		visits := slices.DeleteFunc(chooseManifests(scan, lists[i]), func(v *visit) bool { return sameDeletes && isData(v.file) && isShared(v.file) })
		if err := p.findFiles(ctx, scan, visits, &plans[i]); err != nil {
			return nil, nil, err
		}
	}
	return notIn(plans[0].Files, plans[1].Files), notIn(plans[1].Files, plans[0].Files), nil
}

// notIn returns the files that the others do not have with the same deletes.
func notIn(files, others []File) (own []File) {
	byPath := make(map[string]*File, len(others))
	for i := range others {
		byPath[others[i].Path] = &others[i]
	}
	for _, file := range files {
		if other := byPath[file.Path]; other == nil || !file.HasDeletesOf(*other) || !other.HasDeletesOf(file) {
			own = append(own, file)
		}
	}
	return own
}

// HasDeletesOf reports whether every delete file of another version of the file applies to this one too.
func (f File) HasDeletesOf(other File) bool {
	if len(other.Deletes) == 0 {
		return true
	}
	type place struct {
		path   string
		offset int64
	}
	own := make(map[place]bool, len(f.Deletes))
	for _, d := range f.Deletes {
		own[place{d.Path, d.Offset}] = true
	}
	return !slices.ContainsFunc(other.Deletes, func(d DeleteFile) bool { return !own[place{d.Path, d.Offset}] })
}
