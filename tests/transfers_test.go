package tests

import (
	"bufio"
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/flightlake/flightlake/internal/laketest"
)

var pyicebergWriter = flag.String("pyiceberg", "", "a command that adds a PyIceberg writer to TestTransfers")

// Each bank has two accounts in each of three tables. A balance is the sum of an account's rows: one
// row that is updated in the first two tables, and a row for each transfer in the journal.
const (
	banks   = 32
	journal = 2
)

var ledgers = []string{"rewritten", "marked", "journal"}

type balances [6]int64

// transfer is an operation on one bank. A read only sees, and a blind write only adds.
type transfer struct {
	bank int
	seen map[int]int64
	adds balances
}

// bankModel is what the history of each bank must be explained by, one operation at a time.
var bankModel = porcupine.Model{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		parts := make([][]porcupine.Operation, banks)
		for _, operation := range history {
			bank := operation.Input.(transfer).bank
			parts[bank] = append(parts[bank], operation)
		}
		return parts
	},
	Init: func() any { return balances{} },
	Step: func(state, input, _ any) (bool, any) {
		now, move := state.(balances), input.(transfer)
		for account, seen := range move.seen {
			if now[account] != seen {
				return false, state
			}
		}
		for account, amount := range move.adds {
			now[account] += amount
		}
		return true, now
	},
}

// transferRun is the history of one run.
type transferRun struct {
	t                                       *testing.T
	servers                                 []*laketest.Process
	start                                   time.Time
	commits, aborts, reads, foreign, upkeep atomic.Int64

	mu      sync.Mutex
	history []porcupine.Operation
	// begun counts the operations in flight that started since expiry last waited for them.
	begun *sync.WaitGroup
}

// teller does one operation at a time. It returns no transfers if it lost a conflict.
type teller func(random *rand.Rand) ([]transfer, error)

// TestTransfers has 32 clients on two servers, and with -pyiceberg a third writer, move money while
// the tables are compacted and their snapshots expire.
func TestTransfers(t *testing.T) {
	warehouse := t.TempDir()
	r := &transferRun{t: t, start: time.Now(), begun: new(sync.WaitGroup)}
	for range 2 {
		r.servers = append(r.servers, laketest.Serve(t, "--warehouse", warehouse))
	}
	admin := laketest.Dial(t, r.servers[0].Address)
	accounts := fmt.Sprintf(" AS SELECT b AS bank, a AS account, 0::BIGINT AS amount FROM range(%d) x(b), range(2) y(a);", banks)
	admin.Rows("CREATE TABLE rewritten PARTITIONED BY (bank)" + accounts +
		"CREATE TABLE marked PARTITIONED BY (bank) WITH (" + mergeOnRead + ")" + accounts + "CREATE TABLE journal" + accounts)

	tellers := []teller{r.maintainer()}
	for i := range 32 {
		tellers = append(tellers, r.client(i))
	}
	if *pyicebergWriter != "" {
		tellers = append(tellers, r.pyiceberg(warehouse))
	}
	r.run(tellers)

	final, err := r.readAll(admin)
	require.NoError(t, err)
	r.record(0, time.Since(r.start), final)
	require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(bankModel, r.history, 10*time.Minute))
	t.Logf("%d commits (%d by PyIceberg), %d conflicts, %d reads of all tables, %d rounds of upkeep, in %v",
		r.commits.Load(), r.foreign.Load(), r.aborts.Load(), r.reads.Load(), r.upkeep.Load(), time.Since(r.start).Round(time.Second))

	for i, operation := range r.history { // The checker must notice a commit that is lost.
		if operation.Input.(transfer).adds != (balances{}) {
			require.False(t, porcupine.CheckOperations(bankModel, append(r.history[:i], r.history[i+1:]...)))
			break
		}
	}
}

func (r *transferRun) run(tellers []teller) {
	group, ctx := errgroup.WithContext(r.t.Context())
	for id, next := range tellers {
		group.Go(func() error {
			for random := rand.New(rand.NewPCG(*seed, uint64(id))); ctx.Err() == nil && !r.finished(); {
				called := time.Since(r.start)
				done, err := next(random)
				if err != nil {
					return err
				}
				r.record(id, called, done)
			}
			return nil
		})
	}
	require.NoError(r.t, group.Wait())
}

// finished also waits until each kind of writer has had its part.
func (r *transferRun) finished() bool {
	return r.commits.Load() >= sized[int64](150, 10_000) && r.upkeep.Load() > 0 && (*pyicebergWriter == "" || r.foreign.Load() > 0)
}

func (r *transferRun) record(id int, called time.Duration, done []transfer) {
	returned := time.Since(r.start)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, move := range done {
		r.history = append(r.history, porcupine.Operation{ClientId: id, Input: move, Call: int64(called), Return: int64(returned)})
		if move.adds != (balances{}) {
			r.commits.Add(1)
		}
	}
}

// enter marks an operation as begun.
func (r *transferRun) enter() (leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begun.Add(1)
	return r.begun.Done
}

func (r *transferRun) awaitBegun() {
	r.mu.Lock()
	begun := r.begun
	r.begun = new(sync.WaitGroup)
	r.mu.Unlock()
	begun.Wait()
}

func newTransfer(random *rand.Rand, from, to int) (move transfer, amount int64) {
	move.bank, amount = random.IntN(banks), 1+random.Int64N(1_000_000)
	move.adds[from], move.adds[to] = -amount, amount
	return move, amount
}

func (r *transferRun) client(id int) teller {
	c, other := laketest.Dial(r.t, r.servers[id%2].Address), laketest.Dial(r.t, r.servers[1-id%2].Address)
	return func(random *rand.Rand) ([]transfer, error) {
		defer r.enter()()
		switch kind := random.IntN(10); {
		case kind < 4:
			table := kind % 2
			move, amount := newTransfer(random, 2*table, 2*table+1)
			return []transfer{move}, c.Err(fmt.Sprintf("UPDATE %s SET amount = amount + (2 * account - 1) * %d WHERE bank = %d", ledgers[table], amount, move.bank))
		case kind < 7:
			return r.acrossTables(c, random)
		case kind < 9:
			return r.sentTwice(random, c, other)
		}
		return r.readAll(c)
	}
}

// acrossTables reads a balance and writes the new one, so that a lost update would show.
func (r *transferRun) acrossTables(c *laketest.Client, random *rand.Rand) ([]transfer, error) {
	from := random.IntN(4)
	to := (from/2*2 + 2 + random.IntN(4)) % 6
	move, _ := newTransfer(random, from, to)
	move.seen = map[int]int64{}
	err := c.Err("BEGIN")
	for _, account := range []int{from, to} {
		table, where := ledgers[account/2], fmt.Sprintf(" WHERE bank = %d AND account = %d", move.bank, account%2)
		if account/2 == journal {
			err = cmp.Or(err, c.Err(fmt.Sprintf("INSERT INTO journal VALUES (%d, %d, %d)", move.bank, account%2, move.adds[account])))
			continue
		}
		rows, readErr := laketest.Lines(c.Query(r.t.Context(), "SELECT amount FROM "+table+where))
		if err = cmp.Or(err, readErr); err != nil {
			return nil, err
		}
		move.seen[account], err = strconv.ParseInt(strings.Join(rows, " and "), 10, 64)
		err = cmp.Or(err, c.Err(fmt.Sprint("UPDATE ", table, " SET amount = ", move.seen[account]+move.adds[account], where)))
	}
	if err != nil {
		return nil, err
	}
	if err = c.Err("COMMIT"); status.Code(err) == codes.Aborted {
		r.aborts.Add(1)
		return nil, nil
	}
	return []transfer{move}, err
}

var journalColumns = laketest.Schema("bank", arrow.PrimitiveTypes.Int64, "account", arrow.PrimitiveTypes.Int64, "amount", arrow.PrimitiveTypes.Int64)

// sentTwice sends one ingest to both servers at once, under one idempotency key.
func (r *transferRun) sentTwice(random *rand.Rand, clients ...*laketest.Client) ([]transfer, error) {
	move, amount := newTransfer(random, 2*journal, 2*journal+1)
	rows := fmt.Sprintf(`[{"bank": %d, "account": 0, "amount": -%d}, {"bank": %[1]d, "account": 1, "amount": %[2]d}]`, move.bank, amount)
	options := &flightsql.ExecuteIngestOpts{
		Table: "journal", Options: map[string]string{"idempotency_key": fmt.Sprint(random.Uint64())},
		TableDefinitionOptions: &flightsql.TableDefinitionOptions{IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend},
	}
	var group errgroup.Group
	for _, c := range clients {
		group.Go(func() error {
			_, err := c.ExecuteIngest(r.t.Context(), laketest.Stream(r.t, journalColumns, rows), options)
			return err
		})
	}
	return []transfer{move}, group.Wait()
}

func (r *transferRun) readAll(c *laketest.Client) ([]transfer, error) {
	rows, err := laketest.Lines(c.Query(r.t.Context(), `SELECT bank, 2 * n + account, sum(amount)
		FROM (SELECT 0 AS n, * FROM rewritten UNION ALL SELECT 1, * FROM marked UNION ALL SELECT 2, * FROM journal) GROUP BY ALL`))
	if err != nil {
		return nil, err
	}
	seen, totals := make([]transfer, banks), [banks]int64{}
	for bank := range seen {
		seen[bank] = transfer{bank: bank, seen: map[int]int64{}}
	}
	for _, row := range rows {
		var bank, account int
		var balance int64
		if _, err := fmt.Sscanf(row, "%d|%d|%d", &bank, &account, &balance); err != nil {
			return nil, err
		}
		seen[bank].seen[account], totals[bank] = balance, totals[bank]+balance
	}
	r.reads.Add(1)
	if len(rows) != banks*len(balances{}) || totals != [banks]int64{} {
		return nil, fmt.Errorf("a read found %d accounts, and the banks' totals %v", len(rows), totals)
	}
	return seen, nil
}

// maintainer expires as much as is safe between processes: all that no operation in flight can have read.
func (r *transferRun) maintainer() teller {
	clients := []*laketest.Client{laketest.Dial(r.t, r.servers[0].Address), laketest.Dial(r.t, r.servers[1].Address)}
	return func(random *rand.Rand) ([]transfer, error) {
		c := clients[random.IntN(2)]
		var expiries []string
		for _, table := range ledgers {
			newest, err := laketest.Lines(c.Query(r.t.Context(), fmt.Sprintf(
				`CALL rewrite_data_files('%s'); CALL rewrite_manifests('%[1]s'); SELECT max(committed_at)::VARCHAR FROM "%[1]s$snapshots"`, table)))
			if err != nil {
				return nil, err
			}
			expiries = append(expiries, fmt.Sprintf("CALL expire_snapshots('%s', older_than => TIMESTAMPTZ '%s')", table, newest[0]))
		}
		r.awaitBegun()
		r.upkeep.Add(1)
		return nil, c.Err(strings.Join(expiries, "; "))
	}
}

// pyiceberg appends to the journal through the catalog's own file.
func (r *transferRun) pyiceberg(warehouse string) teller {
	line := append(strings.Fields(*pyicebergWriter), warehouse)
	command := exec.CommandContext(context.WithoutCancel(r.t.Context()), line[0], line[1:]...)
	command.Stderr = os.Stderr
	requests, err := command.StdinPipe()
	require.NoError(r.t, err)
	stdout, err := command.StdoutPipe()
	require.NoError(r.t, err)
	require.NoError(r.t, command.Start())
	r.t.Cleanup(func() { require.NoError(r.t, cmp.Or(requests.Close(), command.Wait())) })
	answers := bufio.NewScanner(stdout)
	require.True(r.t, answers.Scan(), "PyIceberg did not start")
	return func(random *rand.Rand) ([]transfer, error) {
		defer r.enter()()
		move, amount := newTransfer(random, 2*journal, 2*journal+1)
		if _, err := fmt.Fprintln(requests, move.bank, amount); err != nil || !answers.Scan() {
			return nil, fmt.Errorf("PyIceberg has stopped: %w", cmp.Or(err, answers.Err(), os.ErrProcessDone))
		}
		if answers.Text() != "committed" {
			r.aborts.Add(1)
			return nil, nil
		}
		r.foreign.Add(1)
		return []transfer{move}, nil
	}
}
