package tabular

import "fmt"

// Advice ends an error or a note that an option would settle. Its text names the flags, for a terminal.
// A page shows the Choices instead. Find it in an error with errors.As.
type Advice struct {
	Text    string
	Choices []Choice
}

// Choice is one answer: a value for an option, which is named as its flag is.
type Choice struct {
	Label  string `json:"label"`
	Option string `json:"option"`
	// Column is set for the option "type".
	Column string `json:"column,omitempty"`
	Value  any    `json:"value"`
}

func (a *Advice) Error() string { return a.Text }

func advise(text string, choices ...Choice) *Advice { return &Advice{text, choices} }

func choice(label, option string, value any) Choice {
	return Choice{Label: label, Option: option, Value: value}
}

var (
	dayFirst     = choice("Day, month, year", "date-order", "dmy")
	monthFirst   = choice("Month, day, year", "date-order", "mdy")
	yearFirst    = choice("Year, month, day", "date-order", "ymd")
	decimalPoint = choice("Decimal point: 1,234.5", "decimal", "point")
	decimalComma = choice("Decimal comma: 1.234,5", "decimal", "comma")
	plainQuotes  = choice("Quotes are ordinary characters", "quotes", false)

	// encodings are the commonest that the content cannot tell apart.
	encodings = []Choice{
		choice("Western European", "encoding", "windows-1252"), choice("Central European", "encoding", "windows-1250"),
		choice("Cyrillic", "encoding", "windows-1251"), choice("Japanese", "encoding", "shift_jis"),
		choice("Simplified Chinese", "encoding", "gb18030"), choice("Korean", "encoding", "euc-kr"),
	}
)

func asType(column, sqlType string) Choice {
	label := "Read it as " + sqlType
	if sqlType == "VARCHAR" {
		label = "Keep it as text"
	}
	return Choice{Label: label, Option: "type", Column: column, Value: sqlType}
}

// numberOrText advises on a column that could be either.
func numberOrText(column, numberType string) *Advice {
	return advise(fmt.Sprintf("say which with --type %s=%s or --type %[1]s=VARCHAR", column, numberType),
		asType(column, numberType), asType(column, "VARCHAR"))
}

func sheetChoices(names []string) (choices []Choice) {
	const most = 100
	for _, name := range names[:min(len(names), most)] {
		choices = append(choices, choice(name, "sheet", name))
	}
	return choices
}

// NoteAdvice has the advice of those Notes that end in one, by the note.
func (f *Files) NoteAdvice() map[string]*Advice { return f.advice }
