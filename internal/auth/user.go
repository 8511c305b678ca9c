// Package auth says who a caller is, and what that user may do.
package auth

import (
	"slices"
	"strings"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Role is how much a user may do. Each includes those before it, and the zero value allows nothing.
type Role int

// The roles.
const (
	// Reader queries, and has temporary tables.
	Reader Role = iota + 1
	// Writer also changes rows and definitions, and reads allowed files.
	Writer
	// Admin also registers, purges, erases and expires, and sees and kills the queries of others.
	Admin
)

var roleNames = []string{"none", "reader", "writer", "admin"}

func (r Role) String() string {
	if r < Reader || r > Admin {
		r = 0
	}
	return roleNames[r]
}

// MarshalText returns the role's name.
func (r Role) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads a role's name.
func (r *Role) UnmarshalText(text []byte) error {
	i := slices.Index(roleNames, strings.ToLower(string(text)))
	if i < int(Reader) {
		return fault.Invalid.Errorf("no role %q; the roles are reader, writer and admin", text)
	}
	*r = Role(i)
	return nil
}

// User is someone whose identity has been checked.
type User struct {
	Name string
	Role Role
	// Schemas, unless nil, are the only ones that the user can see, each with the highest role that applies there.
	Schemas map[string]Role
	// Spark lets the user run Spark's SQL, to which neither Role nor Schemas apply.
	Spark bool
}

// Owner is every caller of a server that has no users.
var Owner = User{Name: "admin", Role: Admin, Spark: true}

// RoleIn returns the user's role in a schema. Like SQL, it ignores letter case.
func (u User) RoleIn(schema string) (role Role) {
	if u.Schemas == nil {
		return u.Role
	}
	for name, granted := range u.Schemas {
		if strings.EqualFold(name, schema) {
			role = max(role, min(granted, u.Role))
		}
	}
	return role
}

// RunsServer reports whether the user is an admin of everything, and not of some schemas.
func (u User) RunsServer() bool { return u.Role == Admin && u.Schemas == nil }

// Oversees reports whether the user may see and cancel the work of the named user.
func (u User) Oversees(name string) bool { return u.Name == name || u.RunsServer() }

// Require refuses an action, such as "read files", unless the user has a role.
func (u User) Require(role Role, action string) error {
	switch {
	case role == Admin && !u.RunsServer():
		return fault.Denied.Errorf("user %s may not %s: that takes an admin of all schemas", u.Name, action)
	case u.Role < role:
		return fault.Denied.Errorf("user %s may not %s: that takes the role %s", u.Name, action, role)
	}
	return nil
}

// RequireIn refuses what takes a higher role than the user has in a schema.
func (u User) RequireIn(schema string, role Role) error {
	switch own := u.RoleIn(schema); {
	case own < Reader:
		return fault.Denied.Errorf("user %s has no grant on schema %s", u.Name, schema)
	case own < role:
		return fault.Denied.Errorf("user %s is a %s in schema %s, and this takes the role %s", u.Name, own, schema, role)
	}
	return nil
}
