package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/flightlake/flightlake/engine"
	"github.com/flightlake/flightlake/internal/base/parallel"
)

type passwdCommand struct{}

// Run asks for the password on a terminal, and otherwise reads a line. No flag takes it, since other users could see that.
func (passwdCommand) Run(ctx context.Context, std streams) error {
	password, err := readPassword(ctx, std)
	if err != nil {
		return err
	}
	hash, err := engine.HashPassword(password)
	if err == nil {
		_, err = fmt.Fprintln(std.out, hash)
	}
	return err
}

func readPassword(ctx context.Context, std streams) (string, error) {
	if !std.interactive() {
		line, err := bufio.NewReader(std.in).ReadString('\n')
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return strings.TrimRight(line, "\r\n"), err
	}
	var typed []string
	for _, prompt := range []string{"Password: ", "Again: "} {
		line, err := askSecret(ctx, std, prompt)
		if err != nil {
			return "", err
		}
		typed = append(typed, line)
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ")
	}
	return typed[0], nil
}

// askSecret reads a line from the terminal without showing it.
func askSecret(ctx context.Context, std streams, prompt string) (string, error) {
	terminal := int(std.in.(*os.File).Fd())
	before, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	fmt.Fprint(std.err, prompt)
	line, err := parallel.UnlessCancelled(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
	fmt.Fprintln(std.err)
	return string(line), errors.Join(err, term.Restore(terminal, before)) // After Ctrl-C it would stay silent.
}
