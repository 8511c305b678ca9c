package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/flightlake/flightlake/engine"
)

type passwdCommand struct{}

// Run asks for the password on a terminal, and otherwise reads a line. No flag takes it, since other users could see that.
func (passwdCommand) Run(std streams) error {
	password, err := readPassword(std)
	if err != nil {
		return err
	}
	hash, err := engine.HashPassword(password)
	if err == nil {
		_, err = fmt.Fprintln(std.out, hash)
	}
	return err
}

func readPassword(std streams) (string, error) {
	file, ok := std.in.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		line, err := bufio.NewReader(std.in).ReadString('\n')
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return strings.TrimRight(line, "\r\n"), err
	}
	var typed []string
	for _, prompt := range []string{"Password: ", "Again: "} {
		fmt.Fprint(std.err, prompt)
		line, err := term.ReadPassword(int(file.Fd()))
		if fmt.Fprintln(std.err); err != nil {
			return "", err
		}
		typed = append(typed, string(line))
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ")
	}
	return typed[0], nil
}
