package tabular

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// marks are the characters that can stand before a fraction.
var marks = [2]byte{'.', ','}

// number is a value as it was written, not yet rounded to any type.
type number struct {
	// text is as strconv takes it.
	text string
	// mantissa has the digits, if there are at most 19.
	mantissa uint64
	// digits does not count leading zeros, and scale is the number after the point.
	digits, scale                int
	negative, hasPoint, exponent bool
	// special is NaN or an infinity.
	special bool
	// code says that it is probably an identifier and not a quantity: 007, +4712345678, 10.100.200.123.
	code bool
	// weakCode says the same of 12E3, (555) and 555-, which are quantities where their column has fractions.
	weakCode bool
}

// parseNumber reads a number whose fraction follows a mark. With a mark of 0 it refuses what would need one.
func parseNumber(text string, mark byte) (n number, ok bool) {
	if n, ok = scanNumber(text); ok && (mark == '.' || !n.hasPoint) {
		return n, true
	}
	if text == "" || text[0] > '9' && !strings.HasPrefix(text, "−") || len(text) > 400 {
		return specialNumber(text)
	}
	sign, code, weakCode := "", false, false
	switch last := len(text) - 1; {
	case text[0] == '(' && text[last] == ')':
		sign, text, weakCode = "-", text[1:last], !strings.ContainsAny(text, ".,")
	case text[last] == '-':
		sign, text, weakCode = "-", text[:last], !strings.ContainsAny(text, ".,")
	case text[0] == '+':
		text, code = text[1:], len(text) > 8 && !strings.ContainsAny(text, ".,")
	case text[0] == '-', text[0] > '9':
		sign, text = "-", strings.TrimPrefix(strings.TrimPrefix(text, "-"), "−")
	}
	whole, fraction, hasMark := strings.Cut(text, string(mark))
	if mark == 0 && strings.ContainsAny(text, ".,\x00") || strings.HasPrefix(whole, "-") {
		return n, false
	}
	code = code || !hasMark && strings.Count(whole, ".") == 3
	if whole, ok = ungroup(whole); !ok {
		return specialNumber(sign + text)
	}
	if hasMark {
		whole += "." + fraction
	}
	n, ok = scanNumber(sign + whole)
	n.code, n.weakCode = n.code || code, n.weakCode || weakCode
	return n, ok
}

const thousandsSeparators = ".,'’ \u00a0\u202f"

// ungroup drops the separators of thousands, if they stand where they should. India's groups have two digits.
func ungroup(whole string) (string, bool) {
	i := strings.IndexFunc(whole, func(r rune) bool { return r < '0' || r > '9' })
	if i < 0 || whole[i]|0x20 == 'e' {
		return whole, true
	}
	separator := string([]rune(whole[i:min(i+4, len(whole))])[0])
	if !strings.Contains(thousandsSeparators, separator) || i == 0 || i > 3 || whole[0] == '0' {
		return "", false
	}
	groups := strings.Split(whole, separator)
	for k, group := range groups[1:] {
		if indian := separator == "," && i < 3 && k < len(groups)-2 && len(group) == 2; len(group) != 3 && !indian || strings.Trim(group, "0123456789") != "" {
			return "", false
		}
	}
	return strings.Join(groups, ""), true
}

func specialNumber(text string) (number, bool) {
	if len(text) > len("-infinity") {
		return number{}, false
	}
	switch strings.ToLower(text) {
	case "nan", "inf", "-inf", "infinity", "-infinity":
		return number{text: text, special: true}, true
	}
	return number{}, false
}

// parseJSONNumber reads a number that its file marks as one, and that is therefore no code.
func parseJSONNumber(text string) (number, bool) {
	n, ok := scanNumber(text)
	if !ok {
		return specialNumber(text)
	}
	n.code, n.weakCode = false, false
	return n, true
}

// scanNumber reads the form that programs write.
func scanNumber(text string) (n number, ok bool) {
	n.text, n.negative = text, text != "" && text[0] == '-'
	at, seen := 0, 0
	if n.negative {
		at++
	}
	n.code = at+1 < len(text) && text[at] == '0' && text[at+1]-'0' <= 9
	for ; at < len(text); at++ {
		if digit := text[at] - '0'; digit <= 9 {
			seen++
			if n.digits > 0 || digit > 0 {
				n.mantissa, n.digits = n.mantissa*10+uint64(digit), n.digits+1
			}
			if n.hasPoint {
				n.scale++
			}
		} else if text[at] == '.' && !n.hasPoint {
			n.hasPoint = true
		} else {
			break
		}
	}
	if at == len(text) || seen == 0 {
		return n, seen > 0
	}
	if text[at]|0x20 != 'e' {
		return n, false
	}
	power, err := strconv.Atoi(text[at+1:])
	n.exponent = true
	n.weakCode = err == nil && !n.hasPoint && text[at+1]-'0' <= 9
	return n, err == nil && -400 < power && power < 400
}

func (n *number) isInteger() bool { return !n.hasPoint && !n.exponent && !n.special }

// scaled returns the number times ten to a power, if that is whole.
func (n *number) scaled(power int) (*big.Int, bool) {
	exact, ok := new(big.Rat).SetString(n.text)
	if !ok || n.special {
		return nil, false
	}
	exact.Mul(exact, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(power)), nil)))
	return exact.Num(), exact.IsInt()
}

func (n *number) signed() int64 {
	if n.negative {
		return -int64(n.mantissa)
	}
	return int64(n.mantissa)
}

func (n *number) int64() (int64, bool) {
	if n.isInteger() && n.digits <= 18 {
		return n.signed(), true
	}
	whole, ok := n.scaled(0)
	if !ok || !whole.IsInt64() {
		return 0, false
	}
	return whole.Int64(), true
}

// decimal refuses to round.
func (n *number) decimal(precision, scale int) (decimal128.Num, bool) {
	if zeros := scale - n.scale; !n.exponent && !n.special && zeros >= 0 && n.digits+zeros <= 18 {
		return decimal128.FromI64(n.signed() * int64(math.Pow10(zeros))), n.digits+zeros <= precision || n.digits == 0
	}
	whole, ok := n.scaled(scale)
	if !ok || whole.BitLen() > 127 {
		return decimal128.Num{}, false
	}
	unscaled := decimal128.FromBigInt(whole)
	return unscaled, unscaled.FitsInPrecision(int32(precision))
}

func (n *number) float(bits int) (float64, bool) {
	if bits == 64 && !n.exponent && !n.special && n.digits <= 15 && n.scale <= 22 && n.mantissa > 0 {
		return float64(n.signed()) / math.Pow10(n.scale), true // Both are exact, so the quotient is rounded once.
	}
	f, err := strconv.ParseFloat(n.text, bits)
	return f, err == nil
}

// isDouble reports whether a DOUBLE gives all the digits back.
func (n *number) isDouble() bool {
	if n.special || n.digits <= 15 && !n.exponent && n.scale < 300 {
		return true
	}
	f, ok := n.float(64)
	if !ok || f == 0 {
		return ok && n.digits == 0
	}
	significant := func(text string) string {
		digits, _, _ := strings.Cut(strings.ToLower(text), "e")
		return strings.Trim(strings.Replace(digits, ".", "", 1), "-0")
	}
	written := significant(n.text)
	return significant(strconv.FormatFloat(f, 'e', len(written)-1, 64)) == written || significant(strconv.FormatFloat(f, 'e', -1, 64)) == written
}
