package external

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
	"github.com/flightlake/flightlake/internal/base/quote"
	"github.com/flightlake/flightlake/internal/base/types"
)

// csvLayout is what DuckDB's sniffer makes of one file.
type csvLayout struct {
	// name is the file as the user knows it, which differs for an object.
	file, name                             string
	delimiter, dateFormat, timestampFormat string
	skip, width                            int
	// typed says that some column is not text.
	header, typed bool
	firstName     string
	// backslashes says that they escape quotes.
	backslashes bool
}

// settleCSV is settle for read_csv.
//
// DuckDB guesses types from a sample, and casts the later values leniently: 2.6 becomes 3, 007 becomes 7, and a time
// is cut off its date. Sampling whole files would read them twice, once on one thread, and even for LIMIT 5. So the
// guessed columns are read as text, and converted by expressions that check each value.
func (f *Files) settleCSV(ctx context.Context, call textCall) (settled textCall, checked string, _ error) {
	// Left to guess, DuckDB drops the rows that start with #, and joins those between two apostrophes.
	statesQuote := call.has("quote")
	call = call.withDefault("comment", "''").withDefault("quote", `'"'`)
	if call.has("ignore_errors", "store_rejects") { // Rows that do not fit are to be dropped, which only the reader can do.
		return call.withDefault("sample_size", "-1"), "", nil
	}
	files, err := f.csvFiles(ctx, call.paths)
	if err != nil {
		return call, "", err
	}
	if len(files) > 0 { // An empty file that came first would decide the columns.
		call = call.on(files...)
	}
	guessed, err := f.columnsOf(ctx, call)
	if err != nil {
		return call, "", err
	}
	// DuckDB has now bound the options as constants, so their values are safe in other SQL.
	if off, err := f.isOff(ctx, call, "auto_detect"); off || err != nil {
		return call, "", err
	}
	layout, err := f.checkLayouts(ctx, call, files)
	if err != nil && !statesQuote { // Many writers of TSV quote nothing, so a cell may start with a quote that encloses nothing.
		plain := call.with("quote", "''")
		if other, err := f.checkLayouts(ctx, plain, files); err == nil && other.delimiter == "\t" {
			return f.settleCSV(ctx, plain)
		}
	}
	if err != nil {
		return call, "", err
	}
	if !layout.backslashes { // The sample may have no quote within quotes.
		call = call.withDefault("escape", call.value("quote"))
	}
	asText := call.with("auto_type_candidates", "['VARCHAR']").withDefault("header", strconv.FormatBool(layout.header))
	read, err := f.columnsOf(ctx, asText) // Types that the call states stay as they are.
	if err != nil {
		return call, "", err
	}
	if len(read) != len(guessed) {
		return call, "", fault.Invalid.Errorf("read_csv: the files do not agree on whether they have a header; say which with header = true or header = false")
	}
	if slices.EqualFunc(read, guessed, func(a, b types.Column) bool { return a.Type.Text == b.Type.Text }) {
		return call, "", nil
	}
	var selected []string
	for i, column := range guessed {
		value := quote.Name(read[i].Name)
		if read[i].Type.Text != column.Type.Text {
			if value, err = f.checkedCast(ctx, asText, layout, value, column); err != nil {
				return call, "", err
			}
		}
		selected = append(selected, value+" AS "+quote.Name(column.Name))
	}
	return call, "SELECT " + strings.Join(selected, ", ") + " FROM " + asText.sql(), nil
}

// checkLayouts sniffs each file, as the reader will, and returns the layout of the first, with backslashes if any has them.
func (f *Files) checkLayouts(ctx context.Context, call textCall, files []string) (first csvLayout, _ error) {
	for i, file := range files {
		layout, err := f.sniff(ctx, call, file)
		if err == nil {
			err = f.checkSkipped(ctx, call, layout)
		}
		if i == 0 {
			first = layout
		}
		first.backslashes = first.backslashes || layout.backslashes
		switch {
		case err != nil:
			return first, err
		case layout.header != first.header && layout.typed:
			return first, fault.Invalid.Errorf("read_csv: only one of %s and %s seems to have a header; read them apart, or add header = true or header = false", first.name, layout.name)
		case layout.width == 1 && strings.ContainsAny(layout.firstName, ",;|\t") && !call.has("delim", "sep", "delimiter", "separator", "names", "column_names", "columns"):
			return first, fault.Invalid.Errorf("read_csv: the rows of %s do not all have the cells of its header, %.60q; name the separator with delim, and see null_padding and comment",
				layout.name, layout.firstName)
		}
	}
	return first, nil
}

// csvFiles returns those that read_csv finds, less the empty ones. It takes a directory for the .csv files below it.
func (f *Files) csvFiles(ctx context.Context, paths []string) (files []string, _ error) {
	for _, path := range paths {
		for _, pattern := range []string{path, strings.TrimSuffix(path, "/") + "/**/*.csv"} {
			found, err := f.Conn.Strings(ctx, "SELECT filename, size FROM read_blob("+quote.Text(pattern)+")", nil)
			if err != nil {
				return nil, err
			}
			for _, file := range found {
				if asInt(file[1]) > 0 {
					files = append(files, file[0].String)
				}
			}
			if len(found) > 0 {
				break
			}
		}
	}
	return files, nil
}

func (f *Files) sniff(ctx context.Context, call textCall, file string) (csvLayout, error) {
	call = call.on(file).with("force_match", "false")
	call.name = "sniff_csv"
	rows, err := f.Conn.Strings(ctx, `SELECT Delimiter, DateFormat, TimestampFormat, SkipRows, len(Columns), HasHeader,
		len(list_filter(Columns, lambda c: c.type <> 'VARCHAR')) > 0, Columns[1].name, Escape FROM `+call.sql(), nil)
	if err != nil {
		return csvLayout{}, err
	}
	row := rows[0]
	return csvLayout{
		file: file, name: f.Conn.Restore(file), delimiter: row[0].String, dateFormat: row[1].String, timestampFormat: row[2].String, skip: asInt(row[3]), width: asInt(row[4]),
		header: row[5].String == "true", typed: row[6].String == "true", firstName: row[7].String, backslashes: row[8].String == `\`,
	}, nil
}

func asInt(value sql.NullString) int {
	n, _ := strconv.Atoi(value.String) // DuckDB wrote it from an integer.
	return n
}

// checkSkipped lets the sniffer skip blank lines, and titles: lines of one cell, above a header that stands out from its columns.
func (f *Files) checkSkipped(ctx context.Context, call textCall, layout csvLayout) error {
	if layout.skip == 0 || call.has("skip") {
		return nil
	}
	lines := call.on(layout.file).only("compression", "encoding", "max_line_size", "maximum_line_size")
	for _, option := range [][2]string{{"auto_detect", "false"}, {"header", "false"}, {"columns", "{line: 'VARCHAR'}"}, {"delim", "chr(1)"}, {"quote", "''"}, {"strict_mode", "false"}} {
		lines = lines.with(option[0], option[1])
	}
	rows, err := f.Conn.Strings(ctx, fmt.Sprintf("SELECT line FROM %s LIMIT %d", lines.sql(), layout.skip), nil)
	for _, row := range rows {
		line := strings.Trim(row[0].String, " "+layout.delimiter)
		if line != "" && (!layout.header || !layout.typed || strings.Contains(line, layout.delimiter)) {
			return fault.Invalid.Errorf("read_csv: line %d of %s has %d cells, and the lines above it, such as %.60q, do not; "+
				"leave those out with skip = %d, or keep them with skip = 0, and see delim and null_padding", layout.skip+1, layout.name, layout.width, line, layout.skip)
		}
	}
	return err
}

// checkedCast converts a text to its column's guessed type, or raises an error.
func (f *Files) checkedCast(ctx context.Context, call textCall, layout csvLayout, text string, column types.Column) (string, error) {
	spelled, kind := text, column.Type.Kind
	if kind.IsInteger() || kind.IsFloat() || kind == types.Decimal {
		if call.has("thousands") {
			text = "replace(" + text + ", " + call.value("thousands") + ", '')"
		}
		if call.has("decimal_separator") {
			text = "replace(" + text + ", " + call.value("decimal_separator") + ", '.')"
		}
	}
	value := "TRY_CAST(" + text + " AS " + column.Type.Text + ")"
	format, option := "", ""
	if kind == types.Date {
		format, option = layout.dateFormat, "date"
	} else if kind.IsTimestamp() {
		format, option = layout.timestampFormat, "timestamp"
	}
	fits := fitsGuess(column.Type, text, value)
	if stated := call.has(option+"format", option+"_format"); format != "" && format != "%Y-%m-%d" && (stated || !kind.IsZoned()) {
		if !stated {
			if err := f.checkDateOrder(ctx, call, text, format, option+"format"); err != nil {
				return "", err
			}
		}
		value, fits = "try_strptime("+text+", "+quote.Text(format)+")::"+column.Type.Text, "true"
	}
	advice := fmt.Sprintf(`" in column %s does not fit the type %s, which was guessed from the first rows; add sample_size = -1 to guess from all, or types = {%s: 'VARCHAR'}`,
		column.Name, column.Type.Text, quote.Text(column.Name))
	if kind == types.Double || kind == types.Time || kind.IsTimestamp() {
		advice += fmt.Sprintf("; types = {%s: '%s'} makes it fit", quote.Text(column.Name), column.Type.Text)
	}
	return fmt.Sprintf(`coalesce(CASE WHEN %s THEN %s END, CASE WHEN %s IS NOT NULL THEN error('read_csv: "' || left(%[3]s, 60) || %s) END)`,
		fits, value, spelled, quote.Text(advice)), nil
}

// fitsGuess returns the condition under which a cast to a type, if it succeeds, keeps what a text says. Its first terms are the quick ones.
func fitsGuess(t types.SQL, text, value string) string {
	condition := "true"
	switch kind := t.Kind; {
	case kind.IsInteger(), t.Text == "BIGNUM":
		condition = `CASE WHEN {value}::VARCHAR = {text} THEN true ELSE regexp_full_match({text}, '\s*-?(0|[1-9]\d*)(\.0*)?\s*') END`
	case kind == types.Double:
		condition = `CASE WHEN {text} >= '00' AND {text} < '0:' THEN false WHEN strlen({text}) <= 15 THEN true ELSE ` + keepsDigits("{text}", "{value}") + ` END`
	case kind == types.Decimal:
		condition = `{value}::DOUBLE = TRY_CAST({text} AS DOUBLE)`
	case kind == types.Boolean:
		condition = `lower(trim({text})) IN ('true', 'false', 't', 'f', 'yes', 'no')`
	case kind == types.Date:
		condition = `CASE WHEN strlen({text}) = 10 THEN true ELSE TRY_CAST({text} AS TIMESTAMP) = {value} END`
	case kind == types.Time:
		condition = `regexp_full_match({text}, '[\d:. ]+')`
	case kind.IsTimestamp() && !kind.IsZoned(): // A cast drops the zone. DuckDB guesses this type for times that end in UTC, which it leaves as they are.
		condition = `CASE WHEN {text} LIKE '____-__-_____:__:__' THEN true ELSE {text} LIKE '% UTC' OR NOT regexp_matches({text}, ':[\d.]+\s*[-+A-Za-z]') END`
	}
	if t.Kind == types.Time || t.Kind.IsTimestamp() {
		condition += " AND NOT " + pastMicroseconds("{text}")
	}
	return strings.NewReplacer("{text}", text, "{value}", value).Replace(condition)
}

// pastMicroseconds returns the condition under which the text of a time has digits that a cast would drop.
func pastMicroseconds(text string) string {
	return "CASE WHEN " + text + ` LIKE '%._______%' THEN regexp_matches(` + text + `, '\.\d{6}0*[1-9]') ELSE false END`
}

// checkDateOrder refuses a guessed format if the sample would read as other dates with the day and the month swapped.
func (f *Files) checkDateOrder(ctx context.Context, call textCall, text, format, option string) error {
	if strings.HasPrefix(format, "%Y") {
		return nil
	}
	other := strings.NewReplacer("%d", "%m", "%m", "%d").Replace(format)
	if strings.HasPrefix(format, "%y") {
		other = strings.NewReplacer("%d", "%y", "%y", "%d").Replace(format)
	}
	const sampleRows = 20480 // As DuckDB's.
	rows, err := f.Conn.Strings(ctx, fmt.Sprintf(`SELECT min(v) FILTER (guessed <> other) FROM (
			SELECT %s AS v, try_strptime(v, %s) AS guessed, try_strptime(v, %s) AS other FROM %s LIMIT %d
		) HAVING count(other) >= count(guessed)`, text, quote.Text(format), quote.Text(other), call.sql(), sampleRows), nil)
	if err == nil && len(rows) > 0 && rows[0][0].Valid {
		err = fault.Invalid.Errorf("read_csv: %q in column %s can be read in two ways; say which with %s = '%s' or '%s', or keep it as text with types",
			rows[0][0].String, text, option, format, other)
	}
	return err
}
