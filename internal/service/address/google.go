package address

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// google is the method validateAddress of Google's Address Validation API, v1.
type google struct{}

// postalAddress is google.type.PostalAddress, with the fields of Address.
type postalAddress struct {
	Lines              []string `json:"addressLines,omitempty"`
	Locality           string   `json:"locality,omitempty"`
	AdministrativeArea string   `json:"administrativeArea,omitempty"`
	PostalCode         string   `json:"postalCode,omitempty"`
	RegionCode         string   `json:"regionCode,omitempty"`
}

type googleResult struct {
	Verdict *struct {
		ValidationGranularity, PossibleNextAction string
		AddressComplete, HasUnconfirmedComponents bool
	}
	Address struct {
		FormattedAddress  string
		PostalAddress     postalAddress
		AddressComponents []struct {
			ComponentType                                  string
			Inferred, SpellCorrected, Replaced, Unexpected bool
		}
		MissingComponentTypes, UnconfirmedComponentTypes, UnresolvedTokens []string
	}
	Geocode struct {
		Location *struct{ Latitude, Longitude float64 }
	}
}

// googleError is google.rpc.Status, with the fields of an ErrorInfo among its details.
type googleError struct {
	Message, Status string
	Details         []struct {
		Reason, Domain string
		Metadata       map[string]string
	}
}

func (google) defaultURL() string { return "https://addressvalidation.googleapis.com" }

func (google) request(ctx context.Context, c Config, a Address) (*http.Request, error) {
	body, err := json.Marshal(map[string]postalAddress{"address": postalAddress(a)})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/v1:validateAddress", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Goog-Api-Key", c.Key)
	return request, nil
}

func (google) read(status int, body []byte) (Result, *failure) {
	var answer struct {
		Result googleResult
		Error  googleError
	}
	err := json.Unmarshal(body, &answer)
	if status != http.StatusOK {
		return answer.Error.read(status) // Even without JSON, as from a proxy, the status tells.
	}
	if err != nil || answer.Result.Verdict == nil {
		return Result{}, &failure{kind: fault.Invalid, cause: "its answer has no verdict"}
	}
	r := answer.Result
	result := Result{Formatted: r.Address.FormattedAddress, Standardized: Address(r.Address.PostalAddress)}
	result.Status, result.Message = r.judge()
	if at := r.Geocode.Location; at != nil {
		result.Latitude, result.Longitude, result.Located = at.Latitude, at.Longitude, true
	}
	return result, nil
}

func (e googleError) read(status int) (Result, *failure) {
	// A bad key is a 400 too, as a bad address is. Only the former comes from Google's common front end.
	aboutCaller, daily := strings.Contains(e.Message, "API key"), strings.Contains(e.Message, "per day")
	for _, detail := range e.Details {
		aboutCaller = aboutCaller || detail.Domain == "googleapis.com" && detail.Reason != ""
		daily = daily || strings.Contains(detail.Metadata["quota_limit"], "PerDay")
	}
	f := &failure{kind: fault.Invalid, cause: fmt.Sprintf("%d: %s", status, cmp.Or(e.Message, http.StatusText(status)))}
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusBadRequest && aboutCaller:
		f.kind = fault.Denied
	case status == http.StatusBadRequest && e.Status == "INVALID_ARGUMENT":
		return Result{Status: Error, Message: cmp.Or(e.Message, "the service refused the address")}, nil
	case status == http.StatusTooManyRequests:
		f.kind, f.transient = fault.Exhausted, !daily
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		f.kind, f.transient = fault.Unavailable, true
	}
	return Result{}, f
}

// judge reduces a result to a status, with the reasons for it.
func (r googleResult) judge() (Status, string) {
	var unexpected, replaced, respelled, added []string
	for _, c := range r.Address.AddressComponents {
		switch {
		case c.Unexpected:
			unexpected = append(unexpected, c.ComponentType)
		case c.Replaced:
			replaced = append(replaced, c.ComponentType)
		case c.SpellCorrected:
			respelled = append(respelled, c.ComponentType)
		case c.Inferred && c.ComponentType != "postal_code_suffix": // Hardly anyone writes the +4 of a ZIP code.
			added = append(added, c.ComponentType)
		}
	}
	var reasons []string
	note := func(what string, parts []string) {
		if len(parts) > 0 {
			reasons = append(reasons, what+": "+strings.Join(slices.Sorted(slices.Values(parts)), ", "))
		}
	}
	note("missing", r.Address.MissingComponentTypes)
	note("unconfirmed", r.Address.UnconfirmedComponentTypes)
	note("not understood", r.Address.UnresolvedTokens)
	note("unexpected", unexpected)
	note("replaced", replaced)
	note("respelled", respelled)
	note("added", added)
	message, v := strings.Join(reasons, "; "), r.Verdict

	toBuilding := v.ValidationGranularity == "PREMISE" || v.ValidationGranularity == "SUB_PREMISE"
	toStreet := slices.Contains([]string{"PREMISE_PROXIMITY", "BLOCK", "ROUTE"}, v.ValidationGranularity)
	switch {
	case !toBuilding && !toStreet, v.PossibleNextAction == "FIX":
		return Invalid, cmp.Or(message, "no such place to deliver to was found")
	case v.PossibleNextAction == "CONFIRM_ADD_SUBPREMISES":
		return Unconfirmed, cmp.Or(message, "missing: subpremise")
	case !toBuilding, !v.AddressComplete, v.HasUnconfirmedComponents:
		return Unconfirmed, cmp.Or(message, "the building could not be confirmed")
	case replaced != nil, respelled != nil, added != nil:
		return Corrected, message
	}
	return Valid, ""
}
