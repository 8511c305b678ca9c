package tabular

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/types"
)

// column is how the values of a column, or of a part of one, become Arrow.
type column struct {
	name string
	// sql is the type, without its Fields. Those are in parts.
	sql     types.SQL
	notNull bool
	// guessed says that the type comes from a survey, and so takes only values that would have led to it.
	guessed bool
	// unseen says that the survey found no value to guess from, and did not read all.
	unseen bool
	// onlyMarkers says that the survey found nothing but words for NULL, such as N/A.
	onlyMarkers bool
	// takesCodes says that the user has named the type, so that 007 may become 7. Otherwise codeAdvice says how to.
	takesCodes bool
	codeAdvice *Advice
	// fractions says that the column is known to have some, so that 1e3 is no code in it.
	fractions bool
	// unforeseen are the shapes of numbers that, if met while loading, call for a survey of all rows.
	unforeseen shapes
	// orderGiven says that the user has said how to read dates, and yearLast that a date has shown where the year is.
	orderGiven, yearLast bool
	// styles has one for each file.
	styles []style
	// parts are a struct's fields, or a list's or map's one item.
	parts []*column
	// keys lead from a struct's keys, in lower case, to its parts. A column that is left out has -1.
	keys map[string]int
	// textBytes is how much text a recent block had in the column. The next reserves that, to save growing in steps.
	textBytes atomic.Int64
}

// style is how a file spells a column. What is not known is zero.
type style struct {
	mark  byte
	order string
}

// planner turns evidence into columns. Slices of evidence have one for each file, which is never nil.
type planner struct {
	*Files
	files []*textFile
}

func (p planner) plan() (*column, error) {
	roots := make([]*evidence, len(p.files))
	for i, t := range p.files {
		roots[i] = t.found
		if len(t.found.parts) > maxColumns {
			return nil, fault.Invalid.Errorf("%s has more than %d different keys", t.name, maxColumns)
		}
	}
	root := &column{keys: map[string]int{}}
	given := slices.Clone(p.options.Types)
	var names [][]string
	for _, group := range p.groupColumns(roots) {
		index := len(root.parts)
		if group.name == "" {
			index = -1
		} else {
			declared := findColumn(p.options.Table, group.name)
			likely, typed := findColumn(p.options.Likely, group.name), findColumn(p.options.Types, group.name)
			if likely != nil && (likely.Type.Kind == types.Varchar ||
				converts(likely.Type) && p.sawAll() && !slices.ContainsFunc(group.found, func(e *evidence) bool { return e.values > 0 })) {
				declared = likely
			}
			if typed != nil {
				given = slices.DeleteFunc(given, func(c types.Column) bool { return c.Name == typed.Name })
				declared = &types.Column{Type: typed.Type, NotNull: declared != nil && declared.NotNull}
				if !converts(typed.Type) {
					return nil, fault.Unsupported.Errorf("--type %s: a file cannot be read as %s; load into a table that has that type", typed.Name, typed.Type.Text)
				}
			}
			c, err := p.column(group.name, group.name, declared, group.found)
			if err == nil && c.guessed && c.sql.Kind == types.Varchar && likely != nil && isNumeric(likely.Type) {
				err = p.checkCodes(group.name, likely.Type, group.found)
			}
			if err != nil {
				return nil, err
			}
			if declared != nil {
				c.setCodeRule(typed != nil, codeAdvice(group.name, declared.Type))
			}
			root.parts = append(root.parts, c)
		}
		for i, key := range group.keys {
			names = append(names, make([][]string, max(i+1-len(names), 0))...)
			if key != "" {
				root.keys[key] = index
				if index >= 0 {
					names[i] = append(names[i], group.name)
				}
			}
		}
	}
	return root, p.check(root, names, given)
}

func (p planner) check(root *column, names [][]string, unusedTypes []types.Column) error {
	if root.parts == nil {
		return p.orFullSurvey(fault.Invalid.Errorf("%s has no columns", p.files[0].name), true)
	}
	if len(unusedTypes) > 0 {
		name := unusedTypes[0].Name
		return p.orFullSurvey(fault.Invalid.Errorf("--type %s: the files have no such column%s", name, fault.Suggest(name, slices.Concat(names...))), p.files[0].layout == nil)
	}
	first := slices.IndexFunc(p.files, func(t *textFile) bool { return t.layout != nil })
	for i, t := range p.files {
		if t.layout != nil { // In JSON, a key that is left out means NULL.
			if err := sameColumns(p.files[first].input, t.input, names[first], names[i]); err != nil {
				return err
			}
			if folder := partitionFolder.FindStringSubmatch(t.name); folder != nil && !slices.Contains(names[i], plainName(folder[1])) {
				p.note("only Parquet gains columns from directories' names, so %s is left out", folder[1])
			}
		} else if t.found.values == 1 {
			p.noteSingleRow(t)
		}
	}
	return nil
}

var partitionFolder = regexp.MustCompile(`([^/=]+)=[^/]*/`)

// orFullSurvey has all rows surveyed, if that could make an error go away.
func (p planner) orFullSurvey(err error, could bool) error {
	if could && !p.sawAll() {
		return misfit{err}
	}
	return err
}

func (p planner) sawAll() bool {
	return !slices.ContainsFunc(p.files, func(t *textFile) bool { return !t.whole })
}

// group is a column of the result, with its key and its evidence in each file. One that is left out has no name.
type group struct {
	name  string
	keys  []string
	found []*evidence
}

func (p planner) groupColumns(roots []*evidence) (groups []*group) {
	byName := map[string]*group{}
	for i, root := range roots {
		for _, e := range root.parts {
			name := p.nameOf(e, p.files[i], root)
			g := byName[strings.ToLower(name)]
			if g == nil || name == "" || g.keys[i] != "" {
				g = &group{name: name, keys: make([]string, len(roots)), found: slices.Repeat([]*evidence{{}}, len(roots))}
				groups, byName[strings.ToLower(name)] = append(groups, g), g
			}
			g.keys[i], g.found[i] = strings.ToLower(e.name), e
		}
	}
	return groups
}

// nameOf returns the table's name for a file's column, or else a new one.
func (p planner) nameOf(e *evidence, t *textFile, root *evidence) string {
	if position, nameless := strings.CutPrefix(e.name, "\x00"); nameless && e.marked {
		return "column" + position
	} else if nameless {
		return ""
	}
	if known := cmp.Or(findColumn(p.options.Table, e.name), findColumn(p.options.Likely, e.name)); known != nil && cmp.Or(root.byName[strings.ToLower(known.Name)], e) == e {
		return known.Name
	}
	if t.layout == nil || p.options.KeepNames || p.options.Columns != nil {
		return e.name
	}
	return plainName(e.name)
}

// findColumn tries a name as it is, then in any case, and then loosely.
func findColumn(columns []types.Column, name string) *types.Column {
	for _, spell := range []func(string) string{strings.Clone, strings.ToLower, plainName, looseName} {
		wanted := spell(name)
		same := func(c types.Column) bool { return spell(c.Name) == wanted }
		if i := slices.IndexFunc(columns, same); i >= 0 && !slices.ContainsFunc(columns[i+1:], same) {
			return &columns[i]
		}
	}
	return nil
}

// column plans a column, or the part of one at a path.
func (p planner) column(name, path string, declared *types.Column, found []*evidence) (c *column, err error) {
	var all evidence
	for _, e := range found {
		all.merge(e)
	}
	c = &column{name: name, guessed: declared == nil, styles: make([]style, len(found))}
	if declared != nil {
		c.sql, c.notNull, c.fractions = declared.Type, declared.NotNull, holdsFractions(declared.Type)
	} else {
		c.sql, c.unseen = p.guess(path, &all, found), all.values == 0 && !p.sawAll()
		c.fractions, c.onlyMarkers = all.fraction, all.values == 0 && p.options.Null == nil
	}
	switch kind := c.sql.Kind; {
	case kind == types.Varchar && c.guessed && all.counts[numberKind] == all.values && all.weakCode.line > 0 && all.code.line == 0 && !all.numericString && !p.sawAll():
		err = errNeedsFullSurvey // A later fraction would make them numbers.
	case kind == types.Varchar && all.padded.line > 0:
		p.note("column %s keeps the spaces around values such as %.40q; %v", path, all.padded.text,
			advise("--trim drops them", choice("Drop the spaces", "trim", true)))
	case kind == types.Struct:
		err = p.planFields(c, path, &all, found)
	case kind == types.List || kind == types.Map:
		err = p.planItem(c, path, found)
	case isNumeric(c.sql):
		if err = p.chooseMarks(c, path, found); err == nil && c.guessed {
			c.sql = numericType(c.styles, found)
			if c.sql.Kind != types.Varchar {
				err = p.checkShapes(c, path, found)
			}
		}
	case kind == types.Date || kind.IsTimestamp():
		err = p.chooseOrders(c, path, found)
	}
	c.sql.Fields = nil
	return c, err
}

func (p planner) planFields(c *column, path string, all *evidence, found []*evidence) error {
	fields := c.sql.Fields
	for _, part := range all.parts {
		if c.guessed {
			fields = append(fields, types.Column{Name: part.name})
		}
	}
	c.keys = map[string]int{}
	for i, field := range fields {
		key, declared := strings.ToLower(field.Name), &fields[i]
		c.keys[key] = i
		if c.guessed {
			declared = nil
		}
		part, err := p.column(field.Name, path+"."+field.Name, declared, within(found, func(e *evidence) *evidence { return e.byName[key] }))
		if err != nil {
			return err
		}
		c.parts = append(c.parts, part)
	}
	return nil
}

func (p planner) planItem(c *column, path string, found []*evidence) error {
	var declared *types.Column
	if !c.guessed {
		declared = &c.sql.Fields[len(c.sql.Fields)-1]
	}
	item, err := p.column("item", path+"[]", declared, within(found, func(e *evidence) *evidence {
		values := cmp.Or(e.item, &evidence{})
		if c.sql.Kind == types.Map {
			values = &evidence{}
			for _, part := range e.parts {
				values.merge(part)
			}
		}
		return values
	}))
	c.parts = []*column{item}
	return err
}

func within(found []*evidence, part func(*evidence) *evidence) (parts []*evidence) {
	for _, e := range found {
		parts = append(parts, cmp.Or(part(e), &evidence{}))
	}
	return parts
}
