package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/s3io"
)

// maxMatches bounds the objects that one pattern stands for.
const maxMatches = 100_000

// Object is one version of an object that is no table's. Unlike a table's files, such objects may be overwritten.
type Object = s3io.Object

// versioned is an Objects that tells the versions of an object apart, as S3 does by their ETags.
type versioned interface {
	Stat(ctx context.Context, location string) (Object, error)
	ListVersions(ctx context.Context, prefix string, recursive bool, visit func(Object)) error
	ReadVersion(ctx context.Context, location, etag string, offset, length int64, to io.WriterAt) (size int64, err error)
}

// versionKey names a version in caches. It is "" if the store gave no ETag, and then nothing may be kept.
func versionKey(object Object) string {
	if object.ETag == "" {
		return ""
	}
	return fmt.Sprintf("%s %d %s", object.ETag, object.Size, cacheKey(object.Location))
}

func listVersions(ctx context.Context, objects Objects, prefix string, recursive bool, visit func(Object)) error {
	if store, ok := objects.(versioned); ok {
		return store.ListVersions(ctx, prefix, recursive, visit)
	}
	return objects.List(ctx, prefix, recursive, func(location string, size int64, modified time.Time) {
		visit(Object{Location: location, Size: size, Modified: modified})
	})
}

func stat(ctx context.Context, objects Objects, location string) (found Object, err error) {
	if store, ok := objects.(versioned); ok {
		return store.Stat(ctx, location)
	}
	err = listVersions(ctx, objects, location, false, func(object Object) {
		if object.Location == location {
			found = object
		}
	})
	if err == nil && found.Location == "" {
		err = &fs.PathError{Op: "read", Path: location, Err: fs.ErrNotExist}
	}
	return found, err
}

// readVersion is Objects.Read, but fails rather than give bytes of another version.
func readVersion(ctx context.Context, objects Objects, object Object, r Range, to io.WriterAt) (size int64, err error) {
	if store, ok := objects.(versioned); ok && object.ETag != "" {
		size, err = store.ReadVersion(ctx, object.Location, object.ETag, r.Offset, r.Length, to)
	} else if size, err = objects.Read(ctx, object.Location, r.Offset, r.Length, to); err == nil {
		var now Object
		if now, err = stat(ctx, objects, object.Location); err == nil && now.Modified.Unix() != object.Modified.Unix() {
			err = s3io.ErrChanged
		}
	}
	if errors.Is(err, s3io.ErrChanged) || errors.Is(err, fs.ErrNotExist) || err == nil && size != object.Size {
		return 0, fault.Conflict.Errorf("%s was replaced or deleted while it was being read; run the statement again", object.Location)
	}
	return size, err
}

// Glob returns the present versions of the objects that match a pattern, sorted by name.
func (s Store) Glob(ctx context.Context, pattern string) (found []Object, err error) {
	objects, err := s.open(pattern)
	if err != nil {
		return nil, err
	}
	fixed := strings.IndexAny(pattern, "*?[")
	if fixed < 0 {
		object, err := stat(ctx, objects, pattern)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return []Object{object}, err
	}
	if strings.Count(pattern, "**") > 1 {
		return nil, fault.Invalid.Errorf("%s has ** more than once", pattern)
	}
	parts := strings.Split(pattern, "/")
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	recursive := strings.Contains(pattern[fixed:], "/") || slices.Contains(parts, "**")
	err = listVersions(ctx, objects, pattern[:fixed], recursive, func(object Object) {
		if len(found) > maxMatches {
			stop()
		} else if !strings.HasSuffix(object.Location, "/") && Matches(parts, strings.Split(object.Location, "/")) {
			found = append(found, object)
		}
	})
	if len(found) > maxMatches {
		return nil, fault.Exhausted.Errorf("%s matches more than %d objects; read fewer at once", pattern, maxMatches)
	}
	slices.SortFunc(found, func(a, b Object) int { return strings.Compare(a.Location, b.Location) })
	return found, err
}

// Matches reports whether the parts of a path match those of a pattern, in which ** stands for any number of parts.
func Matches(pattern, parts []string) bool {
	switch {
	case len(pattern) == 0:
		return len(parts) == 0
	case pattern[0] == "**":
		return Matches(pattern[1:], parts) || len(parts) > 0 && Matches(pattern, parts[1:])
	case len(parts) == 0:
		return false
	}
	matched, _ := path.Match(strings.ReplaceAll(pattern[0], "[!", "[^"), parts[0]) // A bad pattern matches only itself.
	return (matched || pattern[0] == parts[0]) && Matches(pattern[1:], parts[1:])
}
