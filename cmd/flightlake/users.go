package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/fault"
)

// users is a list in YAML, also when it is given as a flag or a variable.
type users struct{ accounts []engine.Account }

type userEntry struct {
	Name    string      `yaml:"name"`
	Hash    string      `yaml:"hash,omitempty"`
	Role    engine.Role `yaml:"role"`
	Schemas yaml.Node   `yaml:"schemas,omitempty"`
	Spark   bool        `yaml:"spark,omitempty"`
}

var userKeys = []string{"name", "hash", "role", "schemas", "spark"}

// UnmarshalText quotes no value but a name in its errors, since one may be a password in the wrong place.
func (u *users) UnmarshalText(text []byte) error {
	var nodes []yaml.Node
	if yaml.Unmarshal(text, &nodes) != nil {
		return errors.New("expected a list, such as [{name: ada, role: reader, hash: …}]")
	}
	u.accounts = nil
	for i, node := range nodes {
		account, err := parseUser(node)
		if err != nil {
			return fmt.Errorf("entry %d: %w", i+1, err)
		}
		u.accounts = append(u.accounts, account)
	}
	return nil
}

func parseUser(node yaml.Node) (account engine.Account, err error) {
	var fields map[string]yaml.Node
	if node.Decode(&fields) != nil {
		return account, fmt.Errorf("expected the keys %s", strings.Join(userKeys, ", "))
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if key == "password" {
			return account, errors.New("a user has a hash, not a password; make one with flightlake passwd")
		} else if !slices.Contains(userKeys, key) {
			return account, fmt.Errorf("unknown key %s%s", key, fault.Suggest(key, userKeys))
		}
	}
	var entry userEntry
	if err := node.Decode(&entry); err != nil {
		return account, err
	}
	account = engine.Account{User: engine.User{Name: entry.Name, Role: entry.Role, Spark: entry.Spark}, Hash: entry.Hash}
	if _, limited := fields["schemas"]; !limited {
		return account, nil
	}
	account.Schemas = map[string]engine.Role{} // Also when the key is left empty, which must not mean all.
	var names []string
	if entry.Schemas.Decode(&names) != nil {
		if err := entry.Schemas.Decode(&account.Schemas); err != nil {
			return account, fmt.Errorf("schemas are a list of names, or a map from names to roles: %w", err)
		}
	}
	for _, name := range names {
		account.Schemas[name] = entry.Role
	}
	return account, nil
}

// MarshalYAML leaves out the hashes.
func (u users) MarshalYAML() (any, error) {
	entries := make([]userEntry, len(u.accounts))
	for i, account := range u.accounts {
		entries[i] = (userEntry{Name: account.Name, Role: account.Role, Spark: account.Spark})
		if account.Hash != "" {
			entries[i].Hash = hidden
		}
		if account.Schemas != nil {
			if err := entries[i].Schemas.Encode(account.Schemas); err != nil {
				return nil, err
			}
		}
	}
	return entries, nil
}
