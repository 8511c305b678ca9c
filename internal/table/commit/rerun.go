package commit

import (
	"errors"
	"fmt"

	"github.com/flightlake/flightlake/internal/base/fault"
)

// Rerun repeats a write that loses to another writer, as long as mayRepeat allows that after so many runs. A *Repeated
// is final. The error for the last conflict ends with advice, such as "the statement can be sent again".
func Rerun(advice string, mayRepeat func(runs int) bool, run func() error) error {
	for runs := 1; ; runs++ {
		err := run()
		if _, repeated := errors.AsType[*Repeated](err); repeated || !errors.Is(err, fault.Conflict) {
			return err
		}
		if !mayRepeat(runs) {
			return fmt.Errorf("nothing was written, and %s: %w", advice, err)
		}
	}
}
