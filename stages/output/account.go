package output

import (
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/skyledger/skyledger/flagging"
	"github.com/skyledger/skyledger/stages"
)

const (
	lossEvery    = 2 * time.Second  // the longest that a run of losses is kept from the ledger
	failureEvery = 10 * time.Second // between one sink's output_failed events
	summaryEvery = 30 * time.Second // between its lines in the log
)

// SinkStats is the state of one output.
type SinkStats struct {
	Name    string // unique: visibilities.arrows, visibilities.uvh5, beams/filterbank and so on
	Product string // visibilities or beams
	Output  string // the format

	Depth, Capacity int       // of its queue, in integrations or time steps; 0 in a replay
	Failing         bool      // it has lost something, and stored nothing later
	Problem         string    // why, while it is failing
	LastWrite       time.Time // by the wall clock; zero before the first
	LostWeight      int64
}

// account tells the ledger and the log what one sink loses. It is safe for concurrent use. It ignores the ledger's
// errors, which the stage meets with its next block.
type account struct {
	ledger Ledger
	log    *zap.Logger
	rate   stages.Rate

	mutex sync.Mutex
	stats SinkStats
	// Drops are ahead of failed writes by the length of the queue, so each has its own run.
	drops, failures flagging.Loss
	flusher         *time.Timer
	lostUpTo        int64 // the end of the latest sample lost

	announced        bool // output_failed awaits its output_resumed
	failedAt, logged time.Time
	unlogged         int64 // samples
}

func (a *account) snapshot() SinkStats {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.stats
}

func (a *account) dropped(e extent, why string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.lose(&a.drops, e, why)
}

func (a *account) written(e extent, lost int64, err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err != nil {
		a.lose(&a.failures, extent{e.first, e.samples, lost}, err.Error())
		return
	}
	a.stats.LastWrite = time.Now()
	if !a.stats.Failing || e.first < a.lostUpTo {
		return
	}
	a.stats.Failing, a.stats.Problem = false, ""
	a.flush()
	if a.announced {
		a.announced = false
		a.log.Info(a.event("output_resumed", fmt.Sprintf("is written again, from %v into the observation",
			a.rate.Duration(e.first).Round(time.Millisecond))))
	}
}

// close records what is pending, and the error of closing the files.
func (a *account) close(err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.logged = time.Time{}
	a.flush()
	if err != nil {
		a.stats.Failing, a.stats.Problem = true, err.Error()
		a.log.Warn(a.event("output_failed", "could not be closed, and its end may be missing: "+err.Error()))
	}
}

// The rest need the lock.
func (a *account) lose(run *flagging.Loss, e extent, why string) {
	a.stats.Failing, a.stats.Problem, a.stats.LostWeight = true, why, a.stats.LostWeight+e.weight
	a.lostUpTo = max(a.lostUpTo, e.first+e.samples)
	if !a.announced && time.Since(a.failedAt) >= failureEvery {
		a.announced, a.failedAt = true, time.Now()
		a.log.Warn(a.event("output_failed", "is losing data: "+why))
	}
	if run.First+run.Samples != e.first {
		a.record(run)
	}
	if run.Samples == 0 {
		*run = flagging.Loss{
			Time: time.Now(), Product: a.stats.Product, Output: a.stats.Output, Lane: -1, First: e.first, Message: why,
		}
	}
	run.Samples, run.Weight = run.Samples+e.samples, run.Weight+e.weight
	if a.flusher == nil {
		a.flusher = time.AfterFunc(lossEvery, func() {
			a.mutex.Lock()
			defer a.mutex.Unlock()
			a.flush()
		})
	}
}

func (a *account) record(run *flagging.Loss) {
	if run.Samples > 0 {
		_ = a.ledger.Loss(*run)
	}
	a.unlogged, *run = a.unlogged+run.Samples, flagging.Loss{}
}

func (a *account) flush() {
	if a.flusher != nil {
		a.flusher.Stop()
		a.flusher = nil
	}
	a.record(&a.failures)
	a.record(&a.drops)
	if a.unlogged > 0 && time.Since(a.logged) >= summaryEvery {
		a.log.Warn(fmt.Sprintf("%s lacks a further %v of data", a.stats.Name,
			a.rate.Duration(a.unlogged).Round(time.Microsecond)))
		a.unlogged, a.logged = 0, time.Now()
	}
}

func (a *account) event(kind, what string) (message string) {
	message = a.stats.Name + " " + what
	_ = a.ledger.Event(flagging.Event{Time: time.Now(), Kind: kind, Station: -1, Lane: -1, Message: message})
	return message
}
