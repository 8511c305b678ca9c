package tabular

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/flightlake/flightlake/internal/base/types"
)

var kindNames = map[kind]string{booleanKind: "true or false", numberKind: "a number", momentKind: "a date", clockKind: "a time", structKind: "an object", listKind: "an array"}

var withUnit = regexp.MustCompile(`^-?\p{Sc} ?-?[\d.,]+$|^-?\d[\d.,]*( ?[%\p{Sc}]| \pL{1,3})$`)

// guess returns the type that holds every value unchanged. A numeric type is narrowed later.
func (p planner) guess(path string, all *evidence, found []*evidence) types.SQL {
	text := types.SQL{Kind: types.Varchar}
	most := kind(slices.Index(all.counts[:], slices.Max(all.counts[:])))
	keepText := func(why func(*evidence) place, reason string) types.SQL {
		for i, e := range found {
			if at := why(e); at.line > 0 {
				p.note("%s, line %d: %.40q %s, so column %s is text", p.files[i].name, at.line, at.text, reason, path)
				break
			}
		}
		return text
	}
	mixed := func(of func(*evidence) *ambiguity) func(*evidence) place {
		return func(e *evidence) (later place) {
			if ways := of(e); ways.mixed() {
				later = ways.only[1-ways.shown()]
			}
			return later
		}
	}
	mixedMarks, mixedOrders := mixed(func(e *evidence) *ambiguity { return &e.marks }), mixed(func(e *evidence) *ambiguity { return &e.orders })
	anywhere := func(why func(*evidence) place) bool {
		return slices.ContainsFunc(found, func(e *evidence) bool { return why(e).line > 0 })
	}
	switch count := all.counts[most]; {
	case count == 0 && withUnit.MatchString(all.strays[numberKind].text):
		return keepText(func(e *evidence) place { return e.strays[numberKind] }, "has a unit")
	case count == 0, 2*count < all.values, most == numberKind && (all.hasCodes() || all.specials == count):
		return text
	case count < all.values:
		return keepText(func(e *evidence) place { return e.strays[most] }, "is not "+kindNames[most])
	case most == numberKind && anywhere(mixedMarks):
		return keepText(mixedMarks, "has another decimal mark than the numbers before it")
	case most == momentKind && anywhere(mixedOrders):
		return keepText(mixedOrders, "has its day and month the other way round than the dates before it")
	case most == momentKind && all.zoned && all.naive:
		p.note("column %s has times with and without a zone, so it is text; %v", path,
			advise("--type "+path+"=TIMESTAMPTZ takes the latter as UTC", Choice{"Take those without as UTC", "type", path, "TIMESTAMPTZ"}))
		return text
	case most == momentKind && all.zoned:
		return types.SQL{Kind: types.TimestampTZ}
	case most == momentKind && all.hasTime:
		return types.SQL{Kind: types.Timestamp}
	case all.formless, most == structKind && (all.parts == nil || len(all.parts) > maxFields):
		return text
	}
	return types.SQL{Kind: [...]types.Kind{types.Boolean, types.Double, types.Date, types.Time, types.Struct, types.List}[most]}
}

const maxPrecision = 38

func numericType(styles []style, found []*evidence) types.SQL {
	var s sizes
	for i, e := range found {
		s.merge(e.sizes[max(slices.Index(marks[:], styles[i].mark), 0)])
	}
	switch {
	case !s.fraction && !s.large:
		return types.SQL{Kind: types.BigInt}
	case s.fraction && !s.inexact:
		return types.SQL{Kind: types.Double}
	case !s.exponent && s.whole+s.scale <= maxPrecision:
		return types.SQL{Kind: types.Decimal, Precision: maxPrecision, Scale: s.scale, Text: fmt.Sprintf("DECIMAL(%d,%d)", maxPrecision, s.scale)}
	}
	return types.SQL{Kind: types.Varchar}
}
