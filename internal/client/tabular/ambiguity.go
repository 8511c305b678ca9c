package tabular

import (
	"fmt"
	"slices"
	"strings"
)

// settle chooses between two readings of a column in a file, such as day first or month first. It returns 0 or 1, or -1
// if nothing decides. It looks at the column's own values, then at the file's other columns of that kind, and then at
// the same column in the other files.
func (p planner) settle(file int, found []*evidence, k kind, of func(*evidence) *ambiguity) int {
	if own := of(found[file]).shown(); own >= 0 {
		return own
	}
	neighbours := slices.DeleteFunc(slices.Clone(p.files[file].found.parts), func(e *evidence) bool { return e.counts[k] < e.values || e.hasCodes() })
	for _, witnesses := range [][]*evidence{neighbours, found} {
		var all ambiguity
		for _, e := range witnesses {
			all.merge(*of(e))
		}
		if all.mixed() {
			break
		}
		if way := all.shown(); way >= 0 {
			return way
		}
	}
	return -1
}

func (p planner) chooseMarks(c *column, path string, found []*evidence) error {
	for i, t := range p.files {
		way, doubt := slices.Index([]string{"point", "comma"}, p.options.Decimal), found[i].marks.doubt
		if way < 0 {
			way = p.settle(i, found, numberKind, func(e *evidence) *ambiguity { return &e.marks })
		}
		// Where commas are decimal marks, they do not separate cells.
		if way < 0 && doubt.line > 0 && !strings.Contains(doubt.text, ",") && (t.layout == nil || t.layout.separator == ',') {
			way = 0
		}
		switch {
		case way >= 0:
			c.styles[i].mark = marks[way]
		case doubt.line > 0:
			return p.orFullSurvey(t.errorAt(doubt.line, "%q in column %s could have thousands or a fraction; %w", doubt.text, path,
				advise("say which mark is the decimal one with --decimal point or --decimal comma", decimalPoint, decimalComma)), true)
		}
	}
	return nil
}

func (p planner) chooseOrders(c *column, path string, found []*evidence) error {
	yearLast := slices.ContainsFunc(found, func(e *evidence) bool { return e.yearLast })
	c.orderGiven, c.yearLast = p.options.DateOrder != "", yearLast
	for i, t := range p.files {
		e := found[i]
		c.styles[i].order = p.options.DateOrder
		if p.options.DateOrder != "" {
			continue
		}
		if at := e.doubtfulYear; at.line > 0 {
			return p.orFullSurvey(t.errorAt(at.line, "%q in column %s could be a code, or a date whose year has two digits and is taken as 1969 to 2068; %w",
				at.text, path, advise("keep it as text with --type "+path+"=VARCHAR, or read it with --date-order dmy, mdy or ymd",
					asType(path, "VARCHAR"), dayFirst, monthFirst, yearFirst)), true)
		}
		if at := e.yearFirst; at.line > 0 && !yearLast {
			return p.orFullSurvey(t.errorAt(at.line, "%q in column %s could have the year first or last; %w", at.text, path,
				advise("say which with --date-order dmy, mdy or ymd", dayFirst, monthFirst, yearFirst)), true)
		}
		way, doubt := p.settle(i, found, momentKind, func(e *evidence) *ambiguity { return &e.orders }), e.orders.doubt
		if way < 0 && doubt.line > 0 && e.dotted && p.sawAll() { // No country writes the month first with dots.
			way = 0
		}
		switch {
		case way >= 0:
			c.styles[i].order = orders[way]
			if e.orders.shown() < 0 && doubt.line > 0 {
				p.note("dates in column %s are read as %s, as their form or the other dates suggest; %v", path, orders[way],
					advise("--date-order says otherwise", dayFirst, monthFirst))
			}
		case doubt.line > 0:
			return p.orFullSurvey(t.errorAt(doubt.line, "%q in column %s could have the day or the month first; %w", doubt.text, path,
				advise("say which with --date-order dmy or --date-order mdy", dayFirst, monthFirst)), true)
		}
	}
	if slices.ContainsFunc(found, func(e *evidence) bool { return e.shortYear }) {
		p.note("column %s has years of two digits, which are taken as 1969 to 2068", path)
	}
	return nil
}

// noteSingleRow adds a note when a JSON document was read as one row but probably holds many.
func (p planner) noteSingleRow(t *textFile) {
	if lists := listsOfObjects(t.found, ""); len(lists) == 1 {
		p.note("%s is one row; %v", t.name, advise(fmt.Sprintf("to load its list %q as rows, add --rows-at %[1]s", lists[0]),
			choice(fmt.Sprintf("Load its list %q as rows", lists[0]), "rows-at", lists[0])))
	} else if !slices.ContainsFunc(t.found.parts, func(e *evidence) bool { return e.parts == nil && e.item == nil }) {
		p.note("%s is one row of nested values; for many, write an object for each, as pandas does with orient='records'", t.name)
	}
}

func listsOfObjects(within *evidence, prefix string) (paths []string) {
	for _, e := range within.parts {
		if e.item != nil && e.item.parts != nil {
			paths = append(paths, prefix+e.name)
		}
		paths = append(paths, listsOfObjects(e, prefix+e.name+".")...)
	}
	return paths
}
