package laketest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/flightlake/flightlake/engine"
)

// AddressKey is the only key that an AddressServer takes.
const AddressKey = "test-address-key"

// AddressServer stands in for Google's Address Validation API. It is built from that API's reference,
// and its messages are its own. A request of the wrong form fails the test.
//
// It judges by the words in the lines:
//
//	Nowhere   invalid, with no location
//	Maybe     unconfirmed: street_number
//	Mian      corrected, to Main
//	any other valid
//
// It refuses with a 400 an address that has no lines, over 280 characters, or the region ZZ. It
// standardizes to upper case, takes the region US if none is given, and locates all at 37.5, -122.25.
type AddressServer struct {
	URL string
	t   testing.TB

	mu             sync.Mutex
	requests       map[string]int
	failures, code int
	quota          int
}

type object = map[string]any

type postalAddress struct {
	AddressLines       []string `json:"addressLines,omitempty"`
	Locality           string   `json:"locality,omitempty"`
	AdministrativeArea string   `json:"administrativeArea,omitempty"`
	PostalCode         string   `json:"postalCode,omitempty"`
	RegionCode         string   `json:"regionCode,omitempty"`
}

func (a postalAddress) parts() []string {
	parts := slices.Concat(a.AddressLines, []string{a.Locality, a.AdministrativeArea, a.PostalCode, a.RegionCode})
	return slices.DeleteFunc(parts, func(part string) bool { return part == "" })
}

// StartAddressServer starts a server, which stops with the test.
func StartAddressServer(t testing.TB) *AddressServer {
	s := &AddressServer{t: t, requests: map[string]int{}, quota: -1}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, body := s.answer(r, w.Header())
		w.Header().Set("Content-Type", "application/json; charset=UTF-8")
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(body) // The client may have been cancelled.
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Service returns the configuration that reaches the server, at a rate that holds up no test.
func (s *AddressServer) Service() engine.AddressService {
	return engine.AddressService{Provider: "google", URL: s.URL, Key: AddressKey, Rate: 100_000}
}

// Requests counts those so far, failed ones too, by address: its lines and other parts, joined by ", ".
func (s *AddressServer) Requests() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.requests)
}

// Fail answers the next n requests with a 429 or a 5xx. It asks for no pause, so retries are quick.
func (s *AddressServer) Fail(n, code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failures, s.code = n, code
}

// SetQuota allows n more requests before the day's quota is spent. A negative n allows any number.
func (s *AddressServer) SetQuota(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.quota = n
}

func (s *AddressServer) answer(r *http.Request, header http.Header) (int, object) {
	if r.Method != http.MethodPost || r.URL.Path != "/v1:validateAddress" {
		return refusal(http.StatusNotFound, "NOT_FOUND", "No such method.")
	}
	var body json.RawMessage
	if json.NewDecoder(r.Body).Decode(&body) != nil { // Also if the client is cancelled while it sends.
		return refusal(http.StatusBadRequest, "INVALID_ARGUMENT", "The body is not JSON.")
	}
	var request struct {
		Address postalAddress `json:"address"`
	}
	err := json.Unmarshal(body, &request)
	// Only the known fields, in their exact spelling, come out as they went in.
	if again, _ := json.Marshal(request); err != nil || !sameJSON(body, again) || r.Header.Get("Content-Type") != "application/json" {
		s.t.Errorf("the address server got a malformed request: %s", body)
		return refusal(http.StatusBadRequest, "INVALID_ARGUMENT", "The body is not a ValidateAddressRequest.")
	}
	a := request.Address

	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[strings.Join(a.parts(), ", ")]++
	switch key := cmp.Or(r.Header.Get("X-Goog-Api-Key"), r.URL.Query().Get("key")); {
	case key == "":
		return refusal(http.StatusForbidden, "PERMISSION_DENIED", "The caller has no identity.")
	case key != AddressKey: // It quotes the key, to test that the client does not.
		return refusal(http.StatusBadRequest, "INVALID_ARGUMENT", key+" is not valid.", errorInfo("API_KEY_INVALID", object{}))
	case s.failures > 0:
		s.failures--
		header.Set("Retry-After", "0")
		if s.code == http.StatusTooManyRequests {
			return overQuota("RequestsPerMinutePerProject")
		}
		return refusal(s.code, "UNAVAILABLE", "The service is unavailable.")
	case s.quota == 0:
		return overQuota("RequestsPerDayPerProject")
	}
	s.quota--
	switch {
	case len(a.AddressLines) == 0:
		return refusal(http.StatusBadRequest, "INVALID_ARGUMENT", "The address has no lines.")
	case utf8.RuneCountInString(strings.Join(a.parts(), "")) > 280:
		return refusal(http.StatusBadRequest, "INVALID_ARGUMENT", "The address is longer than 280 characters.")
	case a.RegionCode == "ZZ":
		return refusal(http.StatusBadRequest, "INVALID_ARGUMENT", "The region ZZ is not supported.")
	}
	return http.StatusOK, object{"result": validation(a), "responseId": uuid.NewString()}
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && fmt.Sprint(x) == fmt.Sprint(y)
}

func refusal(code int, status, message string, details ...object) (int, object) {
	return code, object{"error": object{"code": code, "status": status, "message": message, "details": details}}
}

func errorInfo(reason string, metadata object) object {
	metadata["service"] = "addressvalidation.googleapis.com"
	return object{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": "googleapis.com", "metadata": metadata}
}

func overQuota(limit string) (int, object) {
	return refusal(http.StatusTooManyRequests, "RESOURCE_EXHAUSTED", "The quota is exceeded.", errorInfo("RATE_LIMIT_EXCEEDED", object{"quota_limit": limit}))
}

// validation returns a ValidationResult. As in all JSON from protocol buffers, what is false is left out.
func validation(a postalAddress) object {
	lines := strings.ToUpper(strings.Join(a.AddressLines, "\n"))
	a.AddressLines = strings.Split(strings.ReplaceAll(lines, "MIAN", "MAIN"), "\n")
	a.Locality, a.AdministrativeArea, a.RegionCode = strings.ToUpper(a.Locality), strings.ToUpper(a.AdministrativeArea), cmp.Or(a.RegionCode, "US")
	component := func(kind, text string) object {
		return object{"componentType": kind, "componentName": object{"text": text}, "confirmationLevel": "CONFIRMED"}
	}
	numberText, routeText, _ := strings.Cut(a.AddressLines[0], " ")
	number, route, suffix := component("street_number", numberText), component("route", routeText), component("postal_code_suffix", "0001")
	suffix["inferred"] = true
	verdict := object{
		"inputGranularity": "PREMISE", "validationGranularity": "PREMISE", "geocodeGranularity": "PREMISE",
		"addressComplete": true, "hasInferredComponents": true, "possibleNextAction": "ACCEPT",
	}
	address := object{"formattedAddress": strings.Join(a.parts(), ", "), "postalAddress": a, "addressComponents": []object{number, route, suffix}}
	result := object{"verdict": verdict, "address": address, "geocode": object{"location": object{"latitude": 37.5, "longitude": -122.25}}}
	switch {
	case strings.Contains(lines, "NOWHERE"):
		maps.Copy(verdict, object{"validationGranularity": "OTHER", "geocodeGranularity": "OTHER", "hasUnconfirmedComponents": true, "possibleNextAction": "FIX"})
		route["confirmationLevel"], address["unconfirmedComponentTypes"] = "UNCONFIRMED_AND_SUSPICIOUS", []string{"route"}
		delete(result, "geocode")
	case strings.Contains(lines, "MAYBE"):
		maps.Copy(verdict, object{"validationGranularity": "ROUTE", "hasUnconfirmedComponents": true, "possibleNextAction": "CONFIRM"})
		number["confirmationLevel"], address["unconfirmedComponentTypes"] = "UNCONFIRMED_BUT_PLAUSIBLE", []string{"street_number"}
	case strings.Contains(lines, "MIAN"):
		verdict["hasSpellCorrectedComponents"], route["spellCorrected"] = true, true
	}
	return result
}
