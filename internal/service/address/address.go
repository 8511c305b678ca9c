// Package address validates postal addresses through an HTTP service that the operator configures.
//
// A Service does what all providers need: it sends each distinct address once, keeps to a rate, and
// tries again. A provider only writes requests and reads answers. The one provider so far, Google's
// Address Validation API, is tested against a server built from its documentation, not against Google.
package address

import (
	"fmt"
	"strings"
)

// Address is a postal address. It may also lie wholly in its Lines.
type Address struct {
	Lines []string
	// Locality is the city, and AdministrativeArea the state or province.
	Locality, AdministrativeArea, PostalCode string
	// RegionCode is the country's, such as CH.
	RegionCode string
}

// Status is the verdict on an address.
type Status string

// The verdicts, from the best to the worst.
const (
	// Valid is confirmed down to the building, as it was given.
	Valid Status = "valid"
	// Corrected is confirmed likewise, once parts were respelled, replaced or added.
	Corrected Status = "corrected"
	// Unconfirmed may exist, but has parts that are missing or could not be confirmed.
	Unconfirmed Status = "unconfirmed"
	// Invalid is empty, or no place to deliver to.
	Invalid Status = "invalid"
	// Error means that the service refused to judge the address, as for a country that it does not cover.
	Error Status = "error"
)

// Result is what the service says of an address. What it does not say is left empty.
type Result struct {
	Status Status
	// Message gives the reason for any status but Valid.
	Message string
	// Formatted is the Standardized address on one line.
	Formatted    string
	Standardized Address
	// Latitude and Longitude are in degrees, and hold only if Located is set.
	Latitude, Longitude float64
	Located             bool
}

// tidy returns the address without needless spaces and empty lines.
func (a Address) tidy() Address {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	tidied := Address{
		Locality: squeeze(a.Locality), AdministrativeArea: squeeze(a.AdministrativeArea),
		PostalCode: squeeze(a.PostalCode), RegionCode: strings.ToUpper(squeeze(a.RegionCode)),
	}
	for _, line := range a.Lines {
		if line = squeeze(line); line != "" {
			tidied.Lines = append(tidied.Lines, line)
		}
	}
	return tidied
}

// identity is the same for tidy addresses that differ in letter case alone.
func (a Address) identity() string { return strings.ToLower(fmt.Sprintf("%q", a)) }

func (a Address) isEmpty() bool {
	return a.Lines == nil && a.Locality+a.AdministrativeArea+a.PostalCode == ""
}
