package bench

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// contender is one side of a race.
type contender struct {
	name string
	// run does the work of a round, and returns the time it took and its answer.
	run    func(round int) (time.Duration, answer)
	target target
	// rounds, unless zero, is how few of the timed rounds a slow contender takes part in.
	rounds int
	// cold leaves it out of the round that warms up.
	cold bool
	// leads has flightlake go first in each round, for a baseline that needs what it leaves.
	leads bool
}

// turn first flushes what others wrote without a sync, for which this one's syncs would pay.
func (c contender) turn(round int) (time.Duration, answer) {
	syscall.Sync()
	return c.run(round)
}

// per reports the time of one of the n things that a round does.
func (c contender) per(n int) contender {
	whole := c.run
	c.run = func(round int) (time.Duration, answer) {
		took, a := whole(round)
		return took / time.Duration(n), a
	}
	return c
}

// as gives the contender a name and a target.
func (c contender) as(name string, goal target) contender {
	c.name, c.target = name, goal
	return c
}

// target is what flightlake's time should be beside another's. At most one field is set.
type target struct {
	atMost, timesFaster float64
	within              time.Duration
}

// result is flightlake's seconds beside another's, round by round.
type result struct {
	work, other  string
	ours, theirs []float64
	target       target
}

func timed(run func()) time.Duration {
	runtime.GC()
	start := time.Now()
	run()
	return time.Since(start)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// race gives each contender a turn in each round, the first of which only warms them up. All must give flightlake's answer.
func race(b *testing.B, work string, rounds int, ours contender, others ...contender) []result {
	b.Helper()
	results, rounds := make([]result, len(others)), sized(1, rounds)
	for round := range 1 + rounds {
		if round == 0 && ours.cold {
			continue
		}
		// flightlake goes first, but in every other round after the first of the others, whose time is the nearest.
		var ourTime time.Duration
		var want answer
		ourTurn := sync.OnceFunc(func() { ourTime, want = ours.turn(round) })
		if round%2 == 0 || ours.leads {
			ourTurn()
		}
		for i, other := range others {
			if round == 0 && other.cold || other.rounds > 0 && round > other.rounds {
				continue
			}
			theirTime, got := other.turn(round)
			ourTurn()
			want.require(b, got, "%s: %s", work, other.name)
			r := &results[i]
			if round > 0 {
				*r = result{work, other.name, append(r.ours, ourTime.Seconds()), append(r.theirs, theirTime.Seconds()), other.target}
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, r := range results {
		b.Log(r.row())
	}
	return results
}

// compare is a race of two whose answers the caller checks, and which is not published.
func compare(b *testing.B, rounds int, ours, baseline func() time.Duration) {
	b.Helper()
	unanswered := func(run func() time.Duration) contender {
		return contender{name: "baseline", leads: true, run: func(int) (time.Duration, answer) { return run(), nil }}
	}
	race(b, b.Name(), rounds, unanswered(ours), unanswered(baseline))
}

func (r result) pairs(combine func(ours, theirs float64) float64) []float64 {
	values := make([]float64, len(r.ours))
	for i := range values {
		values[i] = combine(r.ours[i], r.theirs[i])
	}
	return values
}

// geometricMean sums up the results of several races with the same contenders and rounds.
func geometricMean(work string, goal target, results []result) result {
	mean := result{work: work, other: results[0].other, target: goal}
	for round := range results[0].ours {
		var ours, theirs float64
		for _, r := range results {
			ours, theirs = ours+math.Log(r.ours[round]), theirs+math.Log(r.theirs[round])
		}
		n := float64(len(results))
		mean.ours, mean.theirs = append(mean.ours, math.Exp(ours/n)), append(mean.theirs, math.Exp(theirs/n))
	}
	return mean
}

// verdict spells the target, and whether the median pair meets it.
func (r result) verdict() string {
	var text string
	var met bool
	ratio := median(r.pairs(func(ours, theirs float64) float64 { return ours / theirs }))
	switch t := r.target; {
	case t.atMost > 0:
		text, met = fmt.Sprintf("at most %v", t.atMost), ratio <= t.atMost
	case t.timesFaster > 0:
		text, met = fmt.Sprintf("%v times faster", t.timesFaster), 1/ratio >= t.timesFaster
	case t.within > 0:
		gap := median(r.pairs(func(ours, theirs float64) float64 { return ours - theirs }))
		text, met = fmt.Sprintf("at most %s more (%s)", duration(t.within.Seconds()), duration(gap)), gap <= t.within.Seconds()
	default:
		return ""
	}
	return text + outcome(met)
}

func outcome(met bool) string { return map[bool]string{true: ": met", false: ": **missed**"}[met] }

// row is a line of the table in the manual.
func (r result) row() string {
	ratios, unit := r.pairs(func(ours, theirs float64) float64 { return ours / theirs }), ""
	if median(ratios) < 0.5 { // A small fraction reads better the other way up.
		ratios, unit = r.pairs(func(ours, theirs float64) float64 { return theirs / ours }), fasterUnit
	}
	text := figure(median(ratios)) + unit
	if len(ratios) > 1 {
		text += fmt.Sprintf(" (%s–%s)", figure(slices.Min(ratios)), figure(slices.Max(ratios)))
	}
	return fmt.Sprintf("| %s | %s | %s | %s | %s | %d | %s |", r.work, duration(median(r.ours)), r.other, duration(median(r.theirs)), text, len(ratios), r.verdict())
}

const fasterUnit = " times faster"

// figure keeps three digits.
func figure(x float64) string {
	return fmt.Sprintf("%.*f", 2-int(min(max(math.Floor(math.Log10(math.Abs(x))), 0), 2)), x)
}

func duration(seconds float64) string {
	if seconds < 1 {
		return figure(1000*seconds) + " ms"
	}
	return figure(seconds) + " s"
}
