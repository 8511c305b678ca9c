package cache

import (
	"cmp"
	"slices"
)

// Range is some bytes of a file.
type Range struct{ Offset, Length int64 }

func (r Range) end() int64 { return r.Offset + r.Length }

// Join returns ranges in order, with those that lie at most gap bytes apart made one.
func Join(ranges []Range, gap int64) (joined []Range) {
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b Range) int { return cmp.Compare(a.Offset, b.Offset) }) {
		if last := len(joined) - 1; last >= 0 && r.Offset <= joined[last].end()+gap {
			joined[last].Length = max(joined[last].end(), r.end()) - joined[last].Offset
		} else if r.Length > 0 {
			joined = append(joined, r)
		}
	}
	return joined
}

// Total adds up the lengths.
func Total(ranges []Range) (bytes int64) {
	for _, r := range ranges {
		bytes += r.Length
	}
	return bytes
}

// without returns the parts of wanted that are not in present. Both have been joined.
func without(wanted, present []Range) (missing []Range) {
	for _, r := range wanted {
		for len(present) > 0 && present[0].end() <= r.Offset {
			present = present[1:]
		}
		at := r.Offset
		for _, have := range present {
			if have.Offset >= r.end() {
				break
			}
			if have.Offset > at {
				missing = append(missing, Range{at, have.Offset - at})
			}
			at = have.end()
		}
		if at < r.end() {
			missing = append(missing, Range{at, r.end() - at})
		}
	}
	return missing
}
