package tabular

import (
	"cmp"
	"fmt"
	"strings"
)

// kind is a family of types that a column's values may all belong to.
type kind int

const (
	booleanKind kind = iota
	numberKind
	momentKind
	clockKind
	structKind
	listKind
	textKind
)

// Past these, a nested value stays JSON.
const maxFields, maxDepth = 1000, 16

// maxColumns refuses JSON whose keys are data.
const maxColumns = 10_000

// place is where a value was seen. The zero value is nowhere.
type place struct {
	line int
	text string
}

func (p *place) keepFirst(line int, text string) {
	if p.line == 0 {
		*p = place{line, strings.Clone(text[:min(len(text), 100)])}
	}
}

// either is what values show about two ways to read them.
type either struct {
	// only has for each way the first value that the other cannot read.
	only [2]place
	// doubt is the first value that both read, but not alike.
	doubt place
}

func (e *either) add(fits [2]bool, differ bool, line int, text string) {
	switch {
	case !fits[0]:
		e.only[1].keepFirst(line, text)
	case !fits[1]:
		e.only[0].keepFirst(line, text)
	case differ:
		e.doubt.keepFirst(line, text)
	}
}

func (e *either) merge(later either) {
	*e = either{[2]place{cmp.Or(e.only[0], later.only[0]), cmp.Or(e.only[1], later.only[1])}, cmp.Or(e.doubt, later.doubt)}
}

// shown returns the way that came first, or -1.
func (e *either) shown() int {
	switch first, second := e.only[0].line, e.only[1].line; {
	case first > 0 && (second == 0 || first <= second):
		return 0
	case second > 0:
		return 1
	}
	return -1
}

func (e *either) mixed() bool { return e.only[0].line > 0 && e.only[1].line > 0 }

// sizes are what a numeric type must hold.
type sizes struct {
	whole, scale                       int
	fraction, exponent, large, inexact bool
}

func (s *sizes) merge(other sizes) {
	*s = sizes{max(s.whole, other.whole), max(s.scale, other.scale), s.fraction || other.fraction, s.exponent || other.exponent, s.large || other.large, s.inexact || other.inexact}
}

func sizesOf(n *number) sizes {
	s := sizes{whole: n.digits - n.scale, scale: n.scale, fraction: !n.isInteger(), exponent: n.exponent || n.special, inexact: !n.isDouble()}
	if n.isInteger() {
		_, fits := n.int64()
		s.large = !fits
	}
	return s
}

// evidence is what a survey has found of a column, or of a part of one.
type evidence struct {
	name string
	// values leaves out those that could mean NULL, and codes are the numbers among them that may be no quantities.
	values, codes int64
	// counts has how many are of each kind, and strays the first that is not.
	counts [textKind]int64
	strays [textKind]place
	// specials counts NaN and infinities, which alone do not make numbers, and marked says that a value was seen at all.
	specials int64
	marked   bool

	// padded is the first cell with spaces around it.
	padded place
	// grouped is the first number with a comma or a space in it, and zeroEnded the first with a needless zero at its end.
	grouped, zeroEnded place
	// scales has a bit for each count of digits after a point.
	scales uint64

	marks, orders either
	sizes         [2]sizes
	// These are about moments.
	hasTime, zoned, naive, shortYear, dotted bool

	// parts are a struct's fields, and item is a list's.
	parts  []*evidence
	byName map[string]*evidence
	item   *evidence
	// formless says that its objects or arrays fit no type.
	formless bool
}

func (e *evidence) part(name string) *evidence {
	key := strings.ToLower(name)
	if e.byName[key] == nil {
		if e.byName == nil {
			e.byName = map[string]*evidence{}
		}
		added := &evidence{name: strings.Clone(name)}
		e.byName[strings.Clone(key)], e.parts = added, append(e.parts, added)
	}
	return e.byName[key]
}

func (e *evidence) merge(later *evidence) {
	e.values, e.codes, e.specials = e.values+later.values, e.codes+later.codes, e.specials+later.specials
	for k := range e.counts {
		e.counts[k], e.strays[k] = e.counts[k]+later.counts[k], cmp.Or(e.strays[k], later.strays[k])
	}
	e.padded, e.grouped, e.zeroEnded, e.scales = cmp.Or(e.padded, later.padded), cmp.Or(e.grouped, later.grouped), cmp.Or(e.zeroEnded, later.zeroEnded), e.scales|later.scales
	e.marks.merge(later.marks)
	e.orders.merge(later.orders)
	e.sizes[0].merge(later.sizes[0])
	e.sizes[1].merge(later.sizes[1])
	e.hasTime, e.zoned, e.naive = e.hasTime || later.hasTime, e.zoned || later.zoned, e.naive || later.naive
	e.marked, e.shortYear, e.dotted = e.marked || later.marked, e.shortYear || later.shortYear, e.dotted || later.dotted
	e.formless = e.formless || later.formless
	for _, part := range later.parts {
		if len(e.parts) <= maxColumns {
			e.part(part.name).merge(part)
		}
	}
	if later.item != nil {
		e.item = cmp.Or(e.item, &evidence{})
		e.item.merge(later.item)
	}
}

// surveyor gathers the evidence of one block.
type surveyor struct {
	options *Options
	found   *evidence
}

func (t *textFile) newSurveyor() surveyor {
	s := surveyor{t.options, &evidence{}}
	if t.layout != nil {
		for i, name := range t.layout.names {
			s.found.part(cmp.Or(name, unnamed(i)))
		}
	}
	return s
}

// unnamed is the key of a column without a name. No name can have a NUL.
func unnamed(position int) string { return fmt.Sprint("\x00", position+1) }

func (s surveyor) cells(line int, cells []value) error {
	s.found.values++
	for i, cell := range cells {
		s.add(s.found.parts[i], cell, line, 0)
	}
	return nil
}

func (s surveyor) object(line int, object value) error {
	s.found.values++
	return object.members(func(key string, member value) error {
		if key == "" || strings.Contains(key, "\x00") || len(s.found.parts) > maxColumns {
			return fmt.Errorf("a key is empty or has a NUL, or the rows have more than %d different ones", maxColumns)
		}
		s.add(s.found.part(key), member, line, 0)
		return nil
	})
}

func (s surveyor) add(e *evidence, v value, line, depth int) {
	text := trimSpace(v.text)
	if e.marked = e.marked || v.kind != null && text != ""; v.kind == null || meansMissing(text) {
		return
	}
	if len(text) < len(v.text) && v.kind == bareCell {
		e.padded.keepFirst(line, v.text)
	}
	found := textKind
	switch _, isBoolean := parseBoolean(text, false); {
	case v.kind == jsonObject, v.kind == jsonArray:
		found = s.addNested(e, v, line, depth)
	case isBoolean && v.kind != jsonString:
		found = booleanKind
	case s.addNumber(e, value{text, v.kind}, line):
		found = numberKind
	case s.addMoment(e, text, line):
		found = momentKind
	default:
		if _, ok := parseClock(text, false); ok {
			found = clockKind
		}
	}
	e.values++
	for k := range textKind {
		if k == found {
			e.counts[k]++
		} else {
			e.strays[k].keepFirst(line, text)
		}
	}
}

func (s surveyor) addNested(e *evidence, v value, line, depth int) kind {
	e.formless = e.formless || depth == maxDepth
	_ = v.members(func(key string, member value) error { // It never fails.
		switch {
		case e.formless:
		case v.kind == jsonArray:
			e.item = cmp.Or(e.item, &evidence{})
			s.add(e.item, member, line, depth+1)
		case key == "" || strings.Contains(key, "\x00") || len(e.parts) > maxFields || e.part(key).name != key:
			e.formless = true
		default:
			s.add(e.part(key), member, line, depth+1)
		}
		return nil
	})
	if v.kind == jsonArray {
		return listKind
	}
	return structKind
}

func (s surveyor) addNumber(e *evidence, v value, line int) bool {
	var read [2]number
	var fits [2]bool
	if read[0], fits[0] = scanNumber(v.text); v.kind == jsonNumber || fits[0] && !read[0].hasPoint {
		read[1], fits[1] = read[0], fits[0]
	} else {
		for i, name := range [2]string{"point", "comma"} {
			if fits[i] = false; cmp.Or(s.options.Decimal, name) == name {
				read[i], fits[i] = parseNumber(v.text, marks[i])
			}
		}
	}
	if !fits[0] && !fits[1] {
		return false
	}
	code, special := v.kind == jsonString, false
	for i := range read {
		if fits[i] {
			e.sizes[i].merge(sizesOf(&read[i]))
			code, special = code || read[i].code && v.kind != jsonNumber, read[i].special
		}
	}
	if strings.ContainsAny(v.text, ", ") {
		e.grouped.keepFirst(line, v.text)
	} else if scale := read[0].scale; fits[0] && scale > 0 && v.kind != jsonNumber {
		if e.scales |= 1 << scale; scale > 1 && strings.HasSuffix(v.text, "0") {
			e.zeroEnded.keepFirst(line, v.text)
		}
	}
	if code {
		e.codes++
	}
	if special {
		e.specials++
	}
	e.marks.add(fits, read[0].text != read[1].text, line, v.text)
	return true
}

func (s surveyor) addMoment(e *evidence, text string, line int) bool {
	m, ok := parseMoment(text, cmp.Or(s.options.DateOrder, orders[0]))
	if s.options.DateOrder == "" && (m.ordered || !ok) {
		other, otherOK := parseMoment(text, orders[1])
		if ok || otherOK {
			e.orders.add([2]bool{ok, otherOK}, m != other, line, text)
			e.dotted = e.dotted || strings.IndexByte(text, '.') <= 2 && strings.Count(text, ".") >= 2
		}
		if !ok {
			m, ok = other, otherOK
		}
	}
	if ok {
		e.hasTime, e.zoned, e.naive, e.shortYear = e.hasTime || m.hasTime, e.zoned || m.zoned, e.naive || m.hasTime && !m.zoned, e.shortYear || m.shortYear
	}
	return ok
}

// kindOf is for telling a header from data.
func kindOf(text string) kind {
	var e evidence
	surveyor{options: &Options{}}.add(&e, value{text, bareCell}, 1, 0)
	for k, count := range e.counts {
		if count > e.specials {
			return kind(k)
		}
	}
	return textKind
}
