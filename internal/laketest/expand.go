package laketest

import (
	"regexp"
	"strconv"
	"strings"
)

var repeated = regexp.MustCompile(`\{[^{}]*#[^{}]*\}`)

// Expand makes large SQL. It replaces {n} by n, and {c# INT} by the list "c0 INT, c1 INT, …" of that length.
func Expand(sql string, n int) string {
	return repeated.ReplaceAllStringFunc(strings.ReplaceAll(sql, "{n}", strconv.Itoa(n)), func(item string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = strings.ReplaceAll(item[1:len(item)-1], "#", strconv.Itoa(i))
		}
		return strings.Join(items, ", ")
	})
}
