package tabular

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/transform"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// jsonReader reads values, and knows their lines.
type jsonReader struct {
	*json.Decoder
	file *textFile
	// ahead is what the decoder has read from offset on, which is on line.
	ahead  bytes.Buffer
	offset int64
	line   int
}

// Write is how the reader sees the decoder's input.
func (r *jsonReader) Write(data []byte) (int, error) {
	if r.ahead.Len() > 2*maxRowBytes { // The decoder reads up to as much again as it needs.
		return 0, errors.New("the value is longer than the limit of 64 MiB; if it holds the rows, name their key with --rows-at")
	}
	return r.ahead.Write(data)
}

func (r *jsonReader) advance(to int64) {
	r.line += countLines(string(r.ahead.Next(int(to - r.offset))))
	r.offset = to
}

// value returns the next, with the line on which it starts.
func (r *jsonReader) value() (string, int, error) {
	var raw json.RawMessage
	if err := r.Decode(&raw); err != nil {
		return "", 0, r.failure(err)
	}
	r.advance(r.InputOffset() - int64(len(raw)))
	line := r.line
	r.advance(r.InputOffset())
	return string(raw), line, nil
}

func (r *jsonReader) token() (json.Token, error) {
	token, err := r.Token()
	if err != nil {
		return nil, r.failure(err)
	}
	r.advance(r.InputOffset())
	return token, nil
}

// failure parses the bad value again by itself, since the decoder's offsets leave out what it read as tokens.
func (r *jsonReader) failure(err error) error {
	rest := bytes.TrimLeft(r.ahead.Bytes(), " \t\r\n,:")
	r.advance(r.offset + int64(r.ahead.Len()-len(rest)))
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return r.file.errorAt(r.line, "the file ends within the JSON that starts here")
	}
	if _, bad := errors.AsType[*json.SyntaxError](err); !bad {
		return &rowError{r.file.name, r.line, err}
	}
	if alone, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(rest, new(json.RawMessage))); ok && alone.Error() == err.Error() {
		if line := r.line + countLines(string(rest[:max(alone.Offset-1, 0)])); line != r.line {
			return r.file.errorAt(r.line, "the row is not valid JSON: in line %d, %w%s", line, err, syntaxHint(err))
		}
	}
	return r.file.errorAt(r.line, "this is not valid JSON: %w%s", err, syntaxHint(err))
}

// syntaxHint names the habits of other languages that lead to an error of the decoder.
func syntaxHint(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, "'/'"), strings.Contains(text, "'#'"):
		return "; JSON has no comments"
	case strings.Contains(text, "'}' looking for beginning of object key"), strings.Contains(text, "']' looking for beginning of value"):
		return "; JSON has no comma after the last member"
	}
	return ""
}

// infinity stands for Infinity, as a number that JSON allows and that no type holds.
const infinity = "1e999999"

// pythonNumbers mends what Python writes beyond JSON: NaN, for a missing number, and Infinity. Outside its strings, JSON has no capital N or I.
type pythonNumbers struct {
	transform.NopResetter
	inString, escaped bool
}

func (n *pythonNumbers) Transform(to, from []byte, atEnd bool) (written, read int, err error) {
	for ; read < len(from); read++ {
		c := from[read]
		switch {
		case len(to)-written < len(infinity):
			return written, read, transform.ErrShortDst
		case n.escaped:
			n.escaped = false
		case c == '"':
			n.inString = !n.inString
		case n.inString:
			n.escaped = c == '\\'
		case (c == 'N' || c == 'I') && len(from)-read < len("Infinity") && !atEnd:
			return written, read, transform.ErrShortSrc
		case c == 'N' && bytes.HasPrefix(from[read:], []byte("NaN")):
			written, read = written+copy(to[written:], "null"), read+len("NaN")-1
			continue
		case c == 'I' && bytes.HasPrefix(from[read:], []byte("Infinity")):
			written, read = written+copy(to[written:], infinity), read+len("Infinity")-1
			continue
		}
		to[written] = c
		written++
	}
	return written, read, nil
}

// splitJSON takes objects one after another, arrays of them, or documents with such an array under a key.
func (t *textFile) splitJSON(from *content, take func(block) error) error {
	r := &jsonReader{file: t, line: 1}
	r.Decoder = json.NewDecoder(io.TeeReader(transform.NewReader(from, &pythonNumbers{}), r))
	var rows []string
	var lines []int
	size := 0
	flush := func() error {
		b := t.jsonBlock(rows, lines)
		rows, lines, size = nil, nil, 0
		return take(b)
	}
	err := r.eachDocument(func() error {
		row, line, err := r.value()
		if err != nil {
			return err
		}
		if rows, lines, size = append(rows, row), append(lines, line), size+len(row); size >= blockBytes {
			return flush()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return flush()
}

func (r *jsonReader) eachDocument(row func() error) (err error) {
	for err == nil && r.More() {
		switch key := r.file.options.RowsAt; {
		case key != "":
			err = r.under(key, row)
		case r.startsWith('['):
			err = r.within('[', row)
		default:
			err = row()
		}
	}
	if err != nil {
		return err
	}
	if _, err := r.Token(); !errors.Is(err, io.EOF) {
		return r.failure(err)
	}
	return nil
}

func (r *jsonReader) startsWith(bracket byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(r.ahead.Bytes(), " \t\r\n"), []byte{bracket})
}

// within calls read for each member of the array or object that comes next.
func (r *jsonReader) within(bracket json.Delim, read func() error) error {
	opening, err := r.token()
	if err == nil && opening != bracket {
		return r.file.errorAt(r.line, "expected %v, which --rows-at needs here", bracket)
	}
	for err == nil && r.More() {
		err = read()
	}
	if err == nil {
		_, err = r.token()
	}
	return err
}

func (r *jsonReader) under(key string, row func() error) error {
	var keys []string
	found := false
	err := r.within('{', func() error {
		name, err := r.token()
		if err != nil {
			return err
		}
		keys = append(keys, fmt.Sprint(name))
		if name == key {
			found = true
			return r.within('[', row)
		} else if rest, inside := strings.CutPrefix(key, fmt.Sprint(name, ".")); inside {
			found = true
			return r.under(rest, row)
		}
		_, _, err = r.value()
		return err
	})
	if err == nil && !found {
		return r.file.errorAt(r.line, "the document has no key %q%s", key, fault.Suggest(key, keys))
	}
	return err
}

func (t *textFile) jsonBlock(rows []string, lines []int) block {
	return block{len(rows), func(to sink) error {
		for i, row := range rows {
			if err := t.checkUTF8(row, lines[i]); err != nil {
				return err
			}
			if row[0] != '{' {
				return t.errorAt(lines[i], "a row must be a JSON object, not %.40s", strings.Join(strings.Fields(row[:min(len(row), 200)]), " "))
			}
			if err := to.object(lines[i], value{row, jsonObject}); err != nil {
				return &rowError{t.name, lines[i], err}
			}
		}
		return nil
	}}
}

// members calls visit for each of an object or an array, up to the first error.
func (v value) members(visit func(key string, member value) error) (err error) {
	gjson.Parse(v.text).ForEach(func(key, member gjson.Result) bool {
		err = visit(key.Str, fromJSON(member))
		return err == nil
	})
	return err
}

func fromJSON(member gjson.Result) value {
	switch {
	case member.Type == gjson.Null:
		return value{kind: null}
	case member.Type == gjson.String:
		return value{member.Str, jsonString}
	case member.Type == gjson.Number && strings.TrimPrefix(member.Raw, "-") == infinity:
		return value{strings.TrimSuffix(member.Raw, infinity) + "Infinity", jsonNumber}
	case member.Type == gjson.Number:
		return value{member.Raw, jsonNumber}
	case member.IsObject():
		return value{member.Raw, jsonObject}
	case member.IsArray():
		return value{member.Raw, jsonArray}
	}
	return value{member.Raw, bareCell} // true or false
}
