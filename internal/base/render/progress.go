package render

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	// progressDelay keeps quick work from flickering.
	progressDelay    = 600 * time.Millisecond
	progressInterval = 150 * time.Millisecond
	barWidth         = 24
)

// TerminalWidth returns the number of columns of a terminal, and 0 for anything else.
func TerminalWidth(stream any) int {
	file, ok := stream.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// ShowsProgress reports whether ShowProgress would draw on a stream.
func ShowsProgress(on io.Writer) bool { return TerminalWidth(on) > 0 && os.Getenv("TERM") != "dumb" }

// ShowProgress draws what ask returns, until stop wipes the line. A fraction of 0 means that it is not known.
func ShowProgress(ctx context.Context, on io.Writer, ask func(context.Context) (fraction float64, text string)) (stop func()) {
	if !ShowsProgress(on) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var drawer sync.WaitGroup
	drawer.Go(func() {
		start, wipe := time.Now(), ""
		defer func() { fmt.Fprint(on, wipe) }()
		for wait, frame := progressDelay, 0; ; wait, frame = progressInterval, frame+1 {
			select {
			case <-ctx.Done():
				return
			case <-time.After(wait):
			}
			fraction, text := ask(ctx)
			wipe = "\r\x1b[K"
			fmt.Fprint(on, "\r", Cut(fmt.Sprintf("%s %s  %s", bar(fraction, frame), time.Since(start).Truncate(time.Second), text), TerminalWidth(on)-1), "\x1b[K")
		}
	})
	return func() {
		cancel()
		drawer.Wait()
	}
}

func bar(fraction float64, frame int) string {
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	if fraction <= 0 {
		return string(spinner[frame%len(spinner)])
	}
	filled := int(min(fraction, 1) * barWidth)
	return fmt.Sprintf("%s%s %3d%%", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), int(min(fraction, 1)*100))
}

// Duration spells a time with as many digits as a person wants.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprint(max(d.Milliseconds(), 1), " ms")
	case d < time.Minute:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return d.Round(time.Second).String()
}
