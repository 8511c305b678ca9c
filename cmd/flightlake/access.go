package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/bcrypt"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/auth"
)

// accessSettings say who may connect.
type accessSettings struct {
	Login        login  `embed:""`
	Users        users  `group:"Access" placeholder:"YAML" help:"Further users, each with a name, a hash, a role and, to limit them, schemas."`
	JWTIssuer    string `group:"Access" name:"jwt-issuer" placeholder:"URL" help:"Accept the JWTs of this OpenID Connect issuer."`
	JWTAudience  string `group:"Access" name:"jwt-audience" placeholder:"NAME" help:"The audience that a JWT must be meant for."`
	JWTUserClaim string `group:"Access" name:"jwt-user-claim" default:"sub" help:"The claim with the user's name."`
	JWTRoleClaim string `group:"Access" name:"jwt-role-claim" placeholder:"CLAIM" help:"The claim with the role of someone who is not among the users."`
}

func (a accessSettings) addTo(config *engine.Config) error {
	config.Users = slices.Clone(a.Users.accounts)
	if a.JWTIssuer != "" {
		config.Issuer = &engine.Issuer{URL: a.JWTIssuer, Audience: a.JWTAudience, UserClaim: a.JWTUserClaim, RoleClaim: a.JWTRoleClaim}
	} else if a.JWTAudience != "" || a.JWTRoleClaim != "" {
		return errors.New("jwt_audience and jwt_role_claim need jwt_issuer")
	}
	if a.Login.Password == "" {
		return nil
	}
	if a.Login.Password == hidden {
		return errors.New("password: " + hidden + " is what flightlake config prints in its place; give the password itself")
	}
	hash, err := engine.HashPassword(a.Login.Password)
	config.Users = append(config.Users, a.admin(hash, a.Login.Password))
	return err
}

// admin takes the password, if that is known, since each server makes another hash of it.
func (a accessSettings) admin(hash, password string) engine.Account {
	return engine.Account{User: engine.User{Name: a.Login.User, Role: engine.Admin, Spark: true}, Hash: hash, Stamp: password}
}

// generatedHashFile, in the warehouse, has the hash of the password that a server made for itself.
const generatedHashFile = "admin_password.hash"

// addGenerated gives a server that has no users its admin. If the password is new, announce stores and prints it.
func (a accessSettings) addGenerated(config *engine.Config) (announce func(io.Writer) error, err error) {
	dir, err := config.LocalDir()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, generatedHashFile)
	password, renewal := rand.Text(), "delete "+path
	stored, err := os.ReadFile(path)
	if config.ClusterKey != "" { // So all servers make the same, and the file only tells whether it has been shown.
		password, renewal = auth.Key(config.ClusterKey).Password(), "change cluster_key"
		if bcrypt.CompareHashAndPassword(bytes.TrimSpace(stored), []byte(password)) != nil {
			err = fs.ErrNotExist
		}
	}
	hash, isNew := string(bytes.TrimSpace(stored)), errors.Is(err, fs.ErrNotExist)
	if isNew {
		hash, err = engine.HashPassword(password)
	}
	config.Users = []engine.Account{a.admin(hash, "")}
	if config.ClusterKey != "" {
		config.Users[0].Stamp = password
	}
	if !isNew {
		return nil, err
	}
	return func(out io.Writer) error {
		if err := errors.Join(os.MkdirAll(dir, 0o777), os.WriteFile(path, []byte(hash+"\n"), 0o600)); err != nil {
			return err
		}
		_, err := fmt.Fprintf(out, "Other machines can reach this server, so it has made a password for user %s. It is shown only now:\n\n  %s\n\n"+
			"For a new one, %s.\n\n", a.Login.User, password, renewal)
		return err
	}, err
}
