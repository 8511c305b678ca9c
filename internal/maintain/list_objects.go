package maintain

import (
	"path"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/gate"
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
	err = r.Store.Walk(start, func(object storage.File) {
		own := strings.Split(object.Location, "/")
		if slices.ContainsFunc(own[fixed:], isTableMark) {
			marked = object.Location
		} else if matches(parts[fixed:], own[fixed:]) && !slices.ContainsFunc(own[top:], isHidden) && !strings.HasSuffix(object.Location, "_$folder$") {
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

// matches reports whether a pattern, in which ** stands for any directories, matches the start of a path.
func matches(pattern, parts []string) bool {
	switch {
	case len(pattern) == 0:
		return true
	case len(parts) == 0:
		return false
	case pattern[0] == "**":
		return matches(pattern[1:], parts) || matches(pattern, parts[1:])
	}
	matched, _ := path.Match(pattern[0], parts[0]) // A bad pattern matches only itself.
	return (matched || pattern[0] == parts[0]) && matches(pattern[1:], parts[1:])
}
