package maintain

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/sql/gate"
	"github.com/flightlake/flightlake/internal/storage"
)

// listObjects lists all that is under the fixed start of a pattern, and matches the rest itself.
func (r *Runner) listObjects(given string) (files []*external, err error) {
	name, _, err := storage.Identify(given)
	if err != nil {
		return nil, err
	}
	parts := strings.Split(name, "/")
	fixed := slices.IndexFunc(parts, func(part string) bool { return strings.ContainsAny(part, "*?[") })
	if fixed < 0 {
		fixed = len(parts)
	}
	if !r.Gate.Allows(strings.Join(parts[:fixed], "/")) {
		return nil, gate.NotAllowed(given)
	}
	if isFile, err := r.Store.IsFile(name); err != nil {
		return nil, err
	} else if isFile {
		fixed = len(parts) - 1
	}
	start := strings.Join(parts[:fixed], "/")
	if err := r.refuseTableAbove(start); err != nil {
		return nil, err
	}
	top := fixed
	for strings.Contains(parts[top-1], "=") {
		top--
	}
	var marked string
	below := append(slices.Clone(parts[fixed:]), "**") // A directory that matches stands for all that is in it.
	err = r.Store.Walk(start, func(object storage.File) {
		own := strings.Split(object.Location, "/")
		if slices.ContainsFunc(own[fixed:], isTableMark) {
			marked = object.Location
		} else if storage.Matches(below, own[fixed:]) && !slices.ContainsFunc(own[top:], isHidden) && !strings.HasSuffix(object.Location, "_$folder$") {
			files = append(files, newExternal(object.Location, own[top:len(own)-1]))
			files[len(files)-1].size = object.Size
		}
	})
	switch {
	case err != nil:
		return nil, err
	case marked != "":
		return nil, inTable(marked)
	}
	return files, nil
}

func isTableMark(name string) bool {
	return name == "_delta_log" || name == ".hoodie" || strings.HasSuffix(name, ".metadata.json")
}

// refuseTableAbove looks only as far up as files may be read.
func (r *Runner) refuseTableAbove(start string) error {
	for dir := start; r.Gate.Allows(dir); dir = dir[:strings.LastIndex(dir, "/")] {
		_, names, err := r.Store.Children(dir)
		if err == nil && slices.Contains(names, "metadata") {
			var inside []string
			inside, _, err = r.Store.Children(dir + "/metadata")
			names = append(names, inside...)
		}
		if err != nil {
			return err
		} else if slices.ContainsFunc(names, isTableMark) {
			return inTable(start)
		}
	}
	return nil
}
