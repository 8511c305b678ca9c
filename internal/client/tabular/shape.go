package tabular

import (
	"cmp"
	"slices"
	"strings"
)

// shapes is a set of ways in which numbers are spelled. Some are also those of versions, lists and telephone numbers,
// which a numeric type would change for good: 1.10 and 1.1 are two versions, and 3,10 and 3,1 are two lists.
type shapes uint8

const (
	// onePlace is 1.1 and zeroEnded is 1.10. A program that writes quantities writes only one of them.
	onePlace shapes = 1 << iota
	zeroEnded
	// longGroups is 101,102,103 or 912 345 678.
	longGroups
	commaFraction
	// quantity is a spelling that only quantities have, and that so settles its column: -1.5, 1.05, 0,5, 1,234.5 or 1 234.
	quantity
)

// shapesOf is for a text that was read as n, with a decimal mark.
func shapesOf(text string, n *number, mark byte) (s shapes) {
	if n.negative || n.exponent || n.special {
		s = quantity
	}
	whole, fraction := text, ""
	if at := strings.LastIndexByte(text, mark); n.hasPoint && at >= 0 {
		whole, fraction = text[:at], text[at+1:]
	}
	group := strings.IndexFunc(strings.TrimPrefix(whole, "+"), func(r rune) bool { return r < '0' || r > '9' })
	switch {
	case group < 0:
	case !n.hasPoint && (whole[group] == ',' && group == 3 || whole[group] == ' ' && n.digits >= 8):
		s |= longGroups
	default:
		s |= quantity
	}
	if fraction == "" {
		return s
	}
	if mark == ',' {
		s |= commaFraction
	}
	switch {
	case len(fraction) > 1 && fraction[0] == '0', mark == '.' && len(fraction) > 2, mark == ',' && whole == "0":
		s |= quantity
	case len(fraction) == 1:
		s |= onePlace
	case strings.HasSuffix(fraction, "0"):
		s |= zeroEnded
	}
	return s
}

// spellings are the shapes of a column's values under one decimal mark, with the first value of each doubtful shape.
type spellings struct {
	seen                                 shapes
	zeroEnded, longGroups, commaFraction place
}

func (s *spellings) add(found shapes, line int, text string) {
	s.seen |= found
	if found&zeroEnded != 0 {
		s.zeroEnded.keepFirst(line, text)
	}
	if found&longGroups != 0 {
		s.longGroups.keepFirst(line, text)
	}
	if found&commaFraction != 0 {
		s.commaFraction.keepFirst(line, text)
	}
}

func (s *spellings) merge(later spellings) {
	*s = spellings{s.seen | later.seen, cmp.Or(s.zeroEnded, later.zeroEnded), cmp.Or(s.longGroups, later.longGroups), cmp.Or(s.commaFraction, later.commaFraction)}
}

// checkShapes checks whether a column that was guessed to be numeric could instead hold versions, lists or telephone
// numbers.
func (p planner) checkShapes(c *column, path string, found []*evidence) error {
	of := func(file int) spellings {
		return found[file].spellings[max(slices.Index(marks[:], c.styles[file].mark), 0)]
	}
	var seen shapes
	for i := range p.files {
		seen |= of(i).seen
	}
	if seen&quantity != 0 {
		return nil
	}
	if !p.sawAll() {
		c.unforeseen = ^(seen | quantity)
	}
	for i, t := range p.files {
		const doubt = "%.40q in column %s could be a number or %s; %w"
		var err error
		switch s := of(i); {
		case s.longGroups.line > 0:
			err = t.errorAt(s.longGroups.line, doubt, s.longGroups.text, path, "a code or list", numberOrText(path, numberTypeName(holdsFractions(c.sql))))
		case s.commaFraction.line > 0 && t.layout != nil && t.layout.separator == ',' && p.options.Decimal == "" && !t.hasDecimalCommas():
			err = t.errorAt(s.commaFraction.line, doubt, s.commaFraction.text, path, "a list",
				advise("say which with --decimal comma or --type "+path+"=VARCHAR", decimalComma, asType(path, "VARCHAR")))
		case s.zeroEnded.line > 0 && seen&onePlace != 0:
			err = t.errorAt(s.zeroEnded.line, doubt, s.zeroEnded.text, path, "a version or list", numberOrText(path, "DOUBLE"))
		}
		if err != nil {
			return p.orFullSurvey(err, true)
		}
	}
	return nil
}

func (t *textFile) hasDecimalCommas() bool {
	return slices.ContainsFunc(t.found.parts, func(e *evidence) bool {
		return e.counts[numberKind] == e.values && e.marks.shown() == 1 && ^e.spellings[1].seen&(quantity|commaFraction) == 0
	})
}
