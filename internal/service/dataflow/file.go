package dataflow

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// File says how the client is to read a step's files. The keys stand for the flags of flightlake load.
// It has the fields of tabular.Options, which is in a layer above.
type File struct {
	Paths        []string          `yaml:"-"`
	Format       string            `yaml:"format"`
	Encoding     string            `yaml:"encoding"`
	Separator    string            `yaml:"separator"`
	Quotes       bool              `yaml:"quotes"`
	NoQuotes     bool              `yaml:"no_quotes"`
	Backslashes  bool              `yaml:"backslashes"`
	Skip         *uint             `yaml:"skip"`
	SkipFooter   *uint8            `yaml:"skip_footer"`
	Header       *bool             `yaml:"header"`
	Columns      []string          `yaml:"columns"`
	KeepNames    bool              `yaml:"keep_names"`
	PadShortRows bool              `yaml:"pad_short_rows"`
	Trim         bool              `yaml:"trim"`
	Null         *string           `yaml:"null"`
	Decimal      string            `yaml:"decimal"`
	DateOrder    string            `yaml:"date_order"`
	RowsAt       string            `yaml:"rows_at"`
	Sheet        string            `yaml:"sheet"`
	Types        map[string]string `yaml:"types"`
}

func fileOptions() (keys []string) {
	for field := range reflect.TypeFor[File]().Fields() {
		keys = append(keys, field.Tag.Get("yaml"))
	}
	return keys[1:]
}

func readFile(paths []string, fields mapping) (*File, error) {
	file := &File{Paths: paths}
	for _, e := range fields {
		i := slices.Index(fileOptions(), e.key.Value)
		value := e.value
		if e.key.Value == "null" && value.Kind == yaml.ScalarNode { // The text may well be NULL.
			value = scalar(value.Value, value.Line)
		}
		if i >= 0 && value.Decode(reflect.ValueOf(file).Elem().Field(i+1).Addr().Interface()) != nil {
			return nil, errorAt(e.value, "%s cannot be %s", e.key.Value, optionText(e.value))
		}
	}
	var errs [3]error
	file.Format, errs[0] = fields.choice("format", "csv", "tsv", "json", "jsonl", "parquet", "arrow")
	file.Decimal, errs[1] = fields.choice("decimal", "point", "comma")
	file.DateOrder, errs[2] = fields.choice("date_order", "dmy", "mdy", "ymd")
	return file, cmp.Or(errs[:]...)
}

// Tables returns the names of those that a step's rows seem bound for, or to be compared with. It goes by the file alone.
func (s *Step) Tables() (names []string) {
	reached := []*Step{s}
	for i := 0; i < len(reached); i++ {
		mention := regexp.MustCompile(`(?i)(^|[^\w.])` + regexp.QuoteMeta(reached[i].Name) + `(\W|$)`)
		for _, reader := range s.flow.Steps {
			if reader.Kind == kindFile || reader.Kind == kindPostgres || slices.Contains(reached, reader) || lineWith(reader.fields.get(reader.Kind), mention) == 0 {
				continue
			}
			if reader.load != nil && reader.load.table != "" {
				names = append(names, reader.load.table)
			} else if reader.load == nil {
				reached = append(reached, reader)
			}
			if reader.Kind == "compare" && s.flow.step(reader.inputs[1]) == nil {
				names = append(names, reader.inputs[1])
			}
		}
	}
	return names
}
