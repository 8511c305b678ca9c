package dml

import "github.com/flightlake/flightlake/internal/plan/source"

func (r *Runner) Target() *source.Target { return r.target }
