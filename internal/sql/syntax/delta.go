package syntax

import (
	"cmp"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// DeltaOptions are those of a COPY with FORMAT delta.
type DeltaOptions struct {
	// Mode is in lower case, and not checked.
	Mode, SequenceColumn  string
	Keys, PartitionBy     []string
	EvolveSchema, InOrder bool
}

var deltaOptions = []string{"format", "mode", "keys", "partition_by", "sequence_column", "in_order", "evolve_schema"}

func isDeltaFormat(option Option) bool {
	return option.Name == "format" && strings.EqualFold(strings.Trim(option.Value, `'"`), "delta")
}

func (p *parser) deltaOptions() *DeltaOptions {
	var options DeltaOptions
	var seen []string
	p.each(func(item *parser) {
		name := strings.ToLower(item.identifier())
		if slices.Contains(seen, name) {
			item.fail(fault.Invalid.Errorf("the option %s of COPY is given twice", name))
		}
		seen = append(seen, name)
		switch name {
		case "format":
			item.word()
		case "mode":
			options.Mode = strings.ToLower(item.word())
		case "keys":
			options.Keys = item.words()
		case "partition_by":
			options.PartitionBy = item.words()
		case "sequence_column":
			options.SequenceColumn = item.word()
		case "in_order":
			options.InOrder = item.done() || item.expect("TRUE", "FALSE") == "TRUE"
		case "evolve_schema":
			options.EvolveSchema = item.done() || item.expect("TRUE", "FALSE") == "TRUE"
		default:
			item.fail(fault.Invalid.Errorf("FORMAT delta has no option %s%s", name,
				cmp.Or(fault.Suggest(name, deltaOptions), "; it takes "+strings.Join(deltaOptions[1:], ", "))))
		}
	})
	return &options
}

// words reads one word, or several in parentheses.
func (p *parser) words() (words []string) {
	if !p.at("(") {
		return []string{p.word()}
	}
	p.parenthesized().each(func(item *parser) { words = append(words, item.word()) })
	return words
}
